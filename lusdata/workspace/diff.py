"""What differs between two versions or copies of a workspace, row by row."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.manifests.schemas import ANNOTATIONS, PUBLIC
from lusdata.manifests.table import Manifest
from lusdata.wording import count
from lusdata.workspace.history import FORGETTING, Version, object_path, read_log
from lusdata.workspace.workspace import Workspace

Key = dict[str, object]
"""The columns that identify a row, and their values."""

_Values = tuple[object, ...]

# An annotation's id is only its number in one workspace, so annotations are matched by who drew which box where.
_ANNOTATION_KEY = ("image_id", "labeller", "bbox")


@dataclass(frozen=True)
class ChangedRow:
    key: Key
    before: dict[str, object]
    """The columns that differ. Bytes are given as their SHA-256."""
    after: dict[str, object]


@dataclass(frozen=True)
class ManifestDiff:
    added: tuple[Key, ...]
    removed: tuple[Key, ...]
    changed: tuple[ChangedRow, ...]


@dataclass(frozen=True)
class Diff:
    before: str
    after: str
    manifests: dict[str, ManifestDiff]
    """Only those that differ."""
    forgettings: tuple[int, ...] = ()
    """The versions that erased patients from a version compared here. No difference can show those patients."""


@dataclass(frozen=True)
class _State:
    name: str
    files: dict[str, Path]
    """By manifest. One that is left out has no rows."""


def diff_versions(
    before: int | StrPath | None = None, after: int | StrPath | None = None, *, workspace: StrPath = "."
) -> Diff:
    """Compare the public manifests of two states: versions of `workspace` by number, or folders by path.

    `after` defaults to `workspace` as it is now, and `before` to the version before its latest. Version 0 is empty.
    """
    if before is None:
        versions = list_versions(workspace=workspace)
        if not versions:
            raise LusError("This workspace has no log of versions. Name a copy to compare with: `lus diff DIR`.")
        before = versions[-1].number - 1
    old, new = _state(before, workspace), _state(workspace if after is None else after, workspace)
    diffs = {}
    for manifest in PUBLIC:
        paths = old.files.get(manifest.name), new.files.get(manifest.name)
        if len({path and path.read_bytes() for path in paths}) > 1:
            diff = _compare(manifest, *paths)
            if diff.added or diff.removed or diff.changed:
                diffs[manifest.name] = diff
    numbers = [which for which in (before, after) if isinstance(which, int)]
    later = list_versions(workspace=workspace)[min(numbers) :] if numbers else ()
    return Diff(old.name, new.name, diffs, tuple(one.number for one in later if one.summary.startswith(FORGETTING)))


def _state(which: int | StrPath, workspace: StrPath) -> _State:
    if not isinstance(which, int):
        if not any(Path(which, manifest.path).exists() for manifest in PUBLIC):
            raise LusError(
                f"{Path(which).absolute()} holds no data_manifests/. "
                "Name the folder of a workspace or shared copy, or a version number from `lus log`."
            )
        root = Workspace.open(which).root
        state = _State(os.fspath(root), {manifest.name: root / manifest.path for manifest in PUBLIC})
    else:
        stored = {version.number: version.manifests for version in list_versions(workspace=workspace)}
        stored[0] = {}
        if which not in stored:
            known = f"the latest is {max(stored)}: see `lus log`" if max(stored) else "this workspace has no log"
            raise LusError(f"There is no version {which}; {known}. For a folder of that name, write ./{which}.")
        files = {name: Path(workspace, object_path(sha256)) for name, sha256 in stored[which].items()}
        state = _State(f"version {which}", files)
    if missing := [path for path in state.files.values() if not path.is_file()]:
        raise LusError(f"Cannot compare {state.name}: {missing[0]} is missing. Restore it from a copy.")
    return state


def _compare(manifest: Manifest, before: Path | None, after: Path | None) -> ManifestDiff:
    key = _ANNOTATION_KEY if manifest is ANNOTATIONS else manifest.key
    others = [name for name in manifest.schema.names if name not in key + manifest.key]
    old, new = (_rows(manifest, path, key, others) for path in (before, after))

    def named(identity: _Values) -> Key:
        return dict(zip(key, identity, strict=False))

    changed = []
    for identity, now in new.items():
        if (was := old.get(identity, now)) != now:
            differing = [(name, a, b) for name, a, b in zip(others, was, now, strict=True) if a != b]
            changed.append(
                ChangedRow(named(identity), {n: a for n, a, _ in differing}, {n: b for n, _, b in differing})
            )
    return ManifestDiff(
        added=tuple(named(identity) for identity in new if identity not in old),
        removed=tuple(named(identity) for identity in old if identity not in new),
        changed=tuple(changed),
    )


def _rows(manifest: Manifest, path: Path | None, key: tuple[str, ...], others: list[str]) -> dict[_Values, _Values]:
    """Each row's other values, by its key and the number of times that this key has occurred."""
    if path is None:
        return {}
    table = manifest.read(path)
    columns = {name: _plain(pa.array(table[name], from_pandas=True)) for name in (*key, *others)}
    rows, seen = {}, Counter[_Values]()
    for values in zip(*columns.values(), strict=True):
        identity = values[: len(key)]
        seen[identity] += 1
        rows[*identity, seen[identity]] = values[len(key) :]
    return rows


def _plain(column: pa.Array) -> list[object]:
    """Values that can be hashed and written as JSON."""
    values: list[object] = column.to_pylist()
    if pa.types.is_list(column.type):
        return [tuple(value) if isinstance(value, list) else value for value in values]
    if pa.types.is_binary(column.type):
        return [hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else value for value in values]
    return values


def list_versions(*, workspace: StrPath = ".") -> tuple[Version, ...]:
    """Oldest first. A copy without history/ has none."""
    return tuple(read_log(Workspace.open(workspace).root))


_MAX_NAMED = 3

# For each manifest: what a row is called, and the key columns that say which one.
_ROWS = {
    "files": ("input file", "file_id"),
    "patients": ("patient", "patient_id"),
    "clips": ("clip", "clip_id"),
    "frames": ("frame", "clip_id"),
    "annotations": ("B-line", "labeller"),
    "reviews": ("labelled frame", "labeller"),
    "guesses": ("guessed B-line", "frame_id"),
    "ratings": ("clip rating", "labeller"),
    "splits": ("patient", "patient_id"),
    "links": ("link", "reason"),
    "fingerprints": ("fingerprint", "clip_id"),
    "signoffs": ("sign-off", "clip_id"),
}
_NAMED_AFTER = {"labeller": "by ", "reason": "for "}

_CHANGES = {
    ("files", "status"): "went from {before} to {after}",
    ("patients", "identity"): "went from identified by {before} to by {after}",
    ("clips", "patient_id"): "moved to another patient",
    ("clips", "frames_sha256"): "got new frames",
    ("clips", "masks_xyxy"): "got other masks",
    ("frames", "sha256"): "replaced",
    ("annotations", "segmentation"): "redrawn",
    ("splits", "split"): "moved from {before} to {after}",
    ("splits", "fold"): "moved to another fold",
    ("fingerprints", "fingerprint"): "recomputed",
    ("fingerprints", "distinct_from"): "with other dismissed look-alikes",
    ("signoffs", "frames_sha256"): "renewed",
}


def describe_diff(diff: Diff) -> Iterator[tuple[str, str]]:
    """Each kind of change, as its manifest's name and a line such as `2 patients moved from val to test: P1, P2`."""
    for name, rows in diff.manifests.items():
        noun, naming = _ROWS[name]
        keys: defaultdict[str, list[Key]] = defaultdict(list, added=list(rows.added), removed=list(rows.removed))
        for row in rows.changed:
            for column in row.before:
                keys[_change(name, column, row)].append(row.key)
        for change, members in keys.items():
            if members:
                names = list(dict.fromkeys(str(key[naming]) for key in members))
                more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
                which = ("in " if name == "frames" else _NAMED_AFTER.get(naming, "")) + ", ".join(names[:_MAX_NAMED])
                yield name, f"{count(len(members), noun)} {change}: {which}{more}"


def _change(manifest: str, column: str, row: ChangedRow) -> str:
    if (manifest, column) == ("clips", "excluded"):
        return "excluded" if row.after[column] else "no longer excluded"
    wording = _CHANGES.get((manifest, column), f"changed in {column}")
    return wording.format(before=row.before[column], after=row.after[column])
