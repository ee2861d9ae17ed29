"""From the name in a label file to a clip and a frame. Another tool's ids are never used."""

import hashlib
import os
import re
import shlex
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from lusdata.labels.files import without_suffix
from lusdata.manifests.frames import FRAME_STEM
from lusdata.manifests.schemas import CLIPS, FILES, ORIGINS
from lusdata.workspace.workspace import Workspace


class UnmatchedError(Exception):
    """The message completes a sentence that starts with the name."""

    def __init__(self, message: str, to_ingest: Path | None = None) -> None:
        super().__init__(message)
        self.to_ingest = to_ingest


@dataclass(frozen=True)
class Match:
    clip_id: str
    frame_index: int | None = None
    """Set where the name is that of one of our frames."""
    origin: str = ""
    """The ingested file that the name was taken for."""
    depth: int = 0
    """How many parts of the name, from its end, agree with `origin`."""
    partial: bool = False
    """The name has folders that `origin` has not."""


class Matcher:
    """`label_paths` are never taken for pictures, even if they were ingested with them."""

    def __init__(self, workspace: Workspace, label_paths: Collection[str] = ()) -> None:
        clips = workspace.read(CLIPS, ["clip_id", "source_sha256"])
        self._clip_of: dict[str, str] = dict(zip(clips["source_sha256"], clips["clip_id"], strict=True))
        self._clip_ids = set(self._clip_of.values())
        files = workspace.read(FILES, ["source_sha256", "status"]).fillna("")
        self._status: dict[str, str] = dict(zip(files["source_sha256"], files["status"], strict=True))
        self._has_origins = workspace.has_private
        self._by_ending: dict[tuple[str, ...], dict[str, str]] = {}
        self._found: dict[tuple[tuple[str, ...], Path | None], Match] = {}
        origins = workspace.read(ORIGINS, ["path", "member", "source_sha256"]).fillna("")
        for path, member, sha256 in origins.itertuples(index=False):
            origin = f"{path}/{member}" if member else path
            if origin not in label_paths:
                *folders, name = _parts(origin)
                for last in {name, without_suffix(name)}:
                    for depth in range(len(folders) + 1):
                        self._by_ending.setdefault((*folders[depth:], last), {}).setdefault(sha256, origin)

    def match(self, names: Sequence[str], beside: Path | None = None) -> Match:
        """The clip that one of `names` means. `beside` is the named file itself, if it is at hand."""
        key = (tuple(names), beside)
        if key not in self._found:
            self._found[key] = self._own_name(names[0]) or (self._by_bytes(beside) if beside else self._by_path(names))
        return self._found[key]

    def _own_name(self, name: str) -> Match | None:
        last = _parts(name)[-1]
        if (frame := FRAME_STEM.search(last)) and frame["clip_id"].capitalize() in self._clip_ids:
            return Match(frame["clip_id"].capitalize(), int(frame["index"]))
        clip_id = self._clip_of.get(last, last.capitalize())
        return Match(clip_id) if clip_id in self._clip_ids else None

    def _by_bytes(self, path: Path) -> Match:
        """A picture that lies with its labels is not mistaken for another of the same name."""
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if sha256 in self._status:
            return Match(self._ingested(sha256), origin=str(path))
        if FRAME_STEM.search(path.name):
            raise UnmatchedError("is a frame of a clip that is not in this workspace")
        raise UnmatchedError("has not been ingested", to_ingest=path)

    def _by_path(self, names: Sequence[str]) -> Match:
        best: dict[str, str] = {}
        best_depth, best_name = 0, ""
        for given in names:
            *folders, name = _parts(given)
            for last in dict.fromkeys((name, without_suffix(name))):
                for depth in range(best_depth + 1, len(folders) + 2):
                    if not (found := self._by_ending.get((*folders[len(folders) + 1 - depth :], last))):
                        break
                    best, best_depth, best_name = found, depth, given
        if not best and FRAME_STEM.search(_parts(names[0])[-1]):
            raise UnmatchedError("is a frame of a clip that is not in this workspace")
        if not best:
            reason = "" if self._has_origins else "; without private/, only frames and clip ids can be matched"
            raise UnmatchedError(f"matches no ingested file{reason}")
        if len(best) > 1:
            listed = ", ".join(origin for origin, _ in zip(best.values(), range(5), strict=False))
            more = f" and {len(best) - 5:,} more" if len(best) > 5 else ""
            raise UnmatchedError(f"could be any of {listed}{more}; add its folder to the name")
        ((sha256, origin),) = best.items()
        partial = best_depth < len(_parts(best_name))
        # `b/1.png` is not `a/1.png` if the folder b lies next to a, with a 1.png of its own.
        sibling = Path(*Path(origin).parts[: -best_depth - 1], *re.split(r"[/\\]", best_name)[-best_depth - 1 :])
        if partial and os.path.isfile(sibling):  # noqa: PTH113
            return self._by_bytes(sibling)
        return Match(self._ingested(sha256), None, origin, best_depth, partial)

    def _ingested(self, sha256: str) -> str:
        if sha256 not in self._clip_of:
            raise UnmatchedError(f"has no frames: its status after ingest is `{self._status.get(sha256, 'failed')}`")
        return self._clip_of[sha256]


def outmatched(matches: Collection[Match]) -> set[Match]:
    """Matches to a file that another name fits better: `val/1.png` is not `train/1.png` if that is labelled too."""
    deepest: dict[str, int] = {}
    for match in matches:
        deepest[match.origin] = max(match.depth, deepest.get(match.origin, 0))
    return {match for match in matches if match.partial and match.depth < deepest[match.origin]}


def ingest_command(paths: Collection[Path], workspace: Workspace) -> str:
    folders = sorted({str(path.resolve().parent) for path in paths})
    where = [] if workspace.root == Path.cwd() else ["--workspace", str(workspace.root)]
    return shlex.join(["lus", "ingest", *(folders if len(folders) <= 5 else [os.path.commonpath(folders)]), *where])


def _parts(name: str) -> list[str]:
    """Without regard to slashes, case or the spelling of accents."""
    parts: list[str] = []
    for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name).strip().casefold()):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return parts or [""]
