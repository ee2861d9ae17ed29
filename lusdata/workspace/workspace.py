"""A workspace: reading its manifests, and changing them under a lock, all together or not at all."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd

from lusdata.advice import Command, Option, Placeholder
from lusdata.disk import StrPath, file_sha256, locked, restrict_to_owner, write_durably
from lusdata.errors import LusError
from lusdata.manifests.predictions import MARKER
from lusdata.manifests.schemas import CLIPS, ORIGINS, PUBLIC
from lusdata.manifests.table import Manifest
from lusdata.workspace import history, journal

_TRIES_WITHOUT_THE_LOCK = 2

Stamp = tuple[int, int, int] | None
"""Differs once a file has been replaced. None for one that is not there."""


@dataclass(frozen=True)
class Workspace:
    """The folder that holds data_manifests/, frames/, history/, runs/ and private/."""

    root: Path

    @classmethod
    def open(cls, path: StrPath = ".") -> "Workspace":
        """Open an existing workspace, finishing a change that was cut short."""
        workspace = cls(Path(path).absolute())
        workspace._finish_commit()
        if not any((workspace.root / manifest.path).exists() for manifest in PUBLIC):
            if (workspace.root / MARKER).exists():
                remedy = f"Name the workspace that knows their patients. By default it is {workspace.root}-workspace."
                raise LusError(f"{workspace.root} holds predictions, and is not a workspace.", remedy)
            if beside := sorted(workspace.root.glob(f"*-workspace/{CLIPS.path}")):
                remedy = "The patients of your predictions are in another. Name it with {}."
                raise LusError(
                    f"{workspace.root} is not a workspace.", remedy, Option("workspace", beside[0].parents[1])
                )
            raise LusError(
                f"{workspace.root} is not a workspace yet.",
                "Run {} first, or name one with {}.",
                *(Command.INGEST(Placeholder("PATH")), Option("workspace")),
            )
        return workspace

    @classmethod
    def create(cls, path: StrPath = ".") -> "Workspace":
        """Open a workspace, making an empty one if there is none."""
        workspace = cls(Path(path).absolute())
        if not (workspace.root / "data_manifests").exists():
            require_outside_predictions(workspace.root)
        workspace.folder("data_manifests")
        if workspace.private.exists():
            workspace.folder("private")  # A copy or an earlier release may have left it open to others.
        with workspace.change() as change:
            if not any((workspace.root / manifest.path).exists() for manifest in PUBLIC):
                for manifest in PUBLIC:
                    change.write(manifest, manifest.rows())
                change.commit("created the workspace")
        return workspace

    def __fspath__(self) -> str:
        return str(self.root)

    @property
    def private(self) -> Path:
        """The folder of everything that identifies a person. A shared copy has none."""
        return self.root / "private"

    @property
    def has_private(self) -> bool:
        """Whether this user can tell who is who. A shared copy may have grown a private/ of its own, for caches."""
        for path in ("private/key", ORIGINS.path):
            # On Windows, `os.access` does not heed permissions.
            with suppress(OSError), (self.root / path).open("rb"):
                return True
        return False

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    def folder(self, path: str) -> Path:
        """Make a folder, such as `runs` or `private/cache`, whose contents git ignores."""
        name = Path(path).parts[0]
        top = self.root / name
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            top.mkdir(mode=0o700 if name == "private" else 0o777, exist_ok=True)
            if name == "private":
                _restrict_once(top, top.stat().st_ctime_ns)
            if not (top / ".gitignore").exists():
                # data_manifests/ may hold a project's own documents too.
                (top / ".gitignore").write_text("/*.parquet\n/.*\n" if name == "data_manifests" else "*\n")
            (self.root / path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LusError(
                f"Cannot write to {top}: {error.strerror}.", "Use a workspace that you can write to."
            ) from error
        return self.root / path

    def read(self, manifest: Manifest, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """A manifest's rows. A private or optional table that is not there reads as empty."""
        path = self.root / manifest.path
        if (manifest.private or manifest.optional) and not path.exists():
            return manifest.rows()[list(columns or manifest.schema.names)]
        return manifest.read(path, columns)

    def at_one_version[T](self, read: Callable[[], T]) -> T:
        """Call `read` so that all it reads belongs to one version of the workspace.

        A long ingest holds the lock, and a read-only workspace has none, so reading takes no lock. If another command
        commits meanwhile, `read` runs again. The last try takes the lock.
        """
        for _ in range(_TRIES_WITHOUT_THE_LOCK):
            stamp = self.stamp(history.LOG)
            self._finish_commit()
            try:
                result = read()
            except Exception:
                if not self._changed_since(stamp):
                    raise
            else:
                if not self._changed_since(stamp):
                    return result
        with self._locked():
            return read()

    def _changed_since(self, stamp: Stamp) -> bool:
        # Every commit replaces the log while its journal is there, so the journal must be looked for first.
        return (self.root / journal.JOURNAL).exists() or self.stamp(history.LOG) != stamp

    def stamp(self, path: str) -> Stamp:
        with suppress(OSError):
            file = (self.root / path).stat()
            return file.st_ino, file.st_size, file.st_mtime_ns
        return None

    def require_clips(self) -> None:
        if self.read(CLIPS, ["clip_id"]).empty:
            raise LusError(f"{self.root} has no clips yet.", "Run {} first.", Command.INGEST(Placeholder("PATH")))

    @contextmanager
    def change(self) -> Iterator["Change"]:
        """Hold the writer's lock. Read what you will change inside the block, and end it with `commit`."""
        with self._locked():
            if (edit := _edit.get()) and not edit.replaced:
                edit.check()
            try:
                yield Change(self)
            finally:
                journal.roll_forward(self.root)

    def _finish_commit(self) -> None:
        """Wait for a commit that is under way, or finish one that was cut short."""
        if (self.root / journal.JOURNAL).exists():
            with self._locked():
                pass

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with locked(self.root / "data_manifests/.lock", self.root):
            journal.roll_forward(self.root)
            yield


@dataclass
class Edit:
    """One action of a person's, which may take several calls of the library. See `editing`."""

    person: str
    check: Callable[[], None]
    """Raises if the workspace is no longer as the person saw it."""
    replaced: dict[str, tuple[bytes | None, bytes]] = field(default_factory=dict)
    """By its path, each file that the action has written: what it held before, and what it holds now."""


_edit = ContextVar[Edit | None]("edit", default=None)


@contextmanager
def editing(edit: Edit) -> Iterator[None]:
    """Changes in this block start with the edit's check, under the lock. They are logged under its person's name."""
    token = _edit.set(edit)
    try:
        yield
    finally:
        _edit.reset(token)


@lru_cache(maxsize=64)
def _sha256(path: Path, _stamp: Stamp) -> str:
    return file_sha256(path)


@cache
def _restrict_once(folder: Path, _ctime_ns: int) -> None:
    """Cached, since on Windows it starts a program.

    The ctime renews the cache: on Windows when the folder is made anew, and elsewhere after a chmod too.
    """
    restrict_to_owner(folder)


def require_outside_predictions(folder: Path) -> None:
    """Raise if `folder` is inside a folder of predictions, which may be handed on whole and so must name nobody."""
    folder = folder.resolve()
    if outer := next((place for place in (folder, *folder.parents) if os.path.exists(place / MARKER)), None):  # noqa: PTH110
        raise LusError(
            f"{outer} is a folder of predictions, which may be handed on, and patients' identities would lie in it.",
            "Choose a folder outside it.",
        )


@dataclass
class Change:
    """Collects new manifests, files and deletions. Nothing shows in the workspace before `commit`."""

    workspace: Workspace
    _files: dict[str, bytes] = field(default_factory=dict)
    _moves: list[tuple[str, str]] = field(default_factory=list)
    _deletions: list[str] = field(default_factory=list)

    def read(self, manifest: Manifest) -> pd.DataFrame:
        """A manifest's rows, as this change has left them so far."""
        if manifest.path in self._files:
            return manifest.decode(self._files[manifest.path])
        return self.workspace.read(manifest)

    def write(self, manifest: Manifest, rows: pd.DataFrame) -> None:
        """Replace all of a manifest's rows."""
        self.write_file(manifest.path, manifest.encode(rows))

    def put(self, manifest: Manifest, records: Iterable[Mapping[str, object]]) -> None:
        """Add rows, each in the place of the row with its key, if there is one."""
        if len(new := manifest.rows(records)):
            rows = pd.concat([self.read(manifest), new])
            self.write(manifest, rows.drop_duplicates(list(manifest.key), keep="last"))

    def write_file(self, path: str, data: bytes) -> None:
        """Replace a file; `path` is from the workspace, as for `move` and `delete`."""
        self._files[path] = data

    def move(self, source: str, target: str) -> None:
        """Put a prepared file or folder in the place of `target`."""
        self._moves.append((source, target))

    def delete(self, path: str) -> None:
        """Delete a file or folder, after everything else is in place."""
        self._deletions.append(path)

    def commit(self, summary: str, kind: history.VersionKind = history.VersionKind.EDIT) -> bool:
        """Carry the change out, and say whether anything differed.

        `summary` goes into the log, outside private/: counts and pseudonyms only.
        """
        files = {path: data for path, data in self._files.items() if self._stored(path) != data}
        moves, deletions = self._moves, self._deletions
        if not (files or moves or deletions):
            return False
        if edit := _edit.get():
            for path, data in files.items():
                edit.replaced[path] = edit.replaced[path][0] if path in edit.replaced else self._stored(path), data
        files |= self._next_version(summary, kind, edit)
        for top in {Path(path).parts[0] for path in [*files, *(target for _, target in moves)]}:
            self.workspace.folder(top)
        for number, (path, data) in enumerate(files.items()):
            # A private table waits under private/, never beside the public ones.
            folder = "private" if path.startswith("private/") else journal.PENDING
            pending = f"{folder}/.pending-{number}"
            self.workspace.folder(folder)
            write_durably(self.workspace.root / pending, data)
            moves.append((pending, path))
        self._files, self._moves, self._deletions = {}, [], []
        journal.commit(self.workspace.root, moves, deletions)
        return True

    def _next_version(self, summary: str, kind: history.VersionKind, edit: Edit | None) -> dict[str, bytes]:
        """The log with this change in it, and the manifests that history/ does not hold yet."""
        log = history.decode_log(self._current(history.LOG) or b"")
        hashes = {manifest.name: sha256 for manifest in PUBLIC if (sha256 := self._sha256(manifest.path, edit))}
        if edit and not (self._moves or self._deletions):
            earlier, log = log[-1:], history.with_save(log, hashes, edit.person)
            used = {sha256 for version in log for sha256 in version.manifests.values()}
            self._deletions += [history.object_path(s) for v in earlier for s in v.manifests.values() if s not in used]
        else:
            log = history.with_version(log, summary, hashes, kind, (edit.person,) if edit else ())
        objects = {history.object_path(hashes[m.name]): m.path for m in PUBLIC if m.name in hashes}
        self._deletions[:] = [path for path in self._deletions if path not in objects]
        new = (path for path in objects if not (self.workspace.root / path).exists())
        return {path: self._current(objects[path]) or b"" for path in new} | {history.LOG: history.encode_log(log)}

    def _sha256(self, path: str, edit: Edit | None) -> str | None:
        # A person waits for each save, and the large manifests are seldom among those that it changes.
        if edit and path not in self._files and (stamp := self.workspace.stamp(path)):
            return _sha256(self.workspace.root / path, stamp)
        return hashlib.sha256(data).hexdigest() if (data := self._current(path)) else None

    def _current(self, path: str) -> bytes | None:
        return self._files[path] if path in self._files else self._stored(path)

    def _stored(self, path: str) -> bytes | None:
        file = self.workspace.root / path
        return file.read_bytes() if file.exists() else None
