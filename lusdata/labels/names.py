"""Finding the clip, and perhaps the frame, that a name in a label file means. Another tool's ids are never used."""

import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from lusdata.advice import Advice
from lusdata.disk import file_sha256
from lusdata.labels.files import without_suffix
from lusdata.manifests.frames import FRAME_STEM
from lusdata.manifests.schemas import CLIPS, FILES, ORIGINS, SUBJECTS, FileStatus
from lusdata.spreadsheets import column_name
from lusdata.workspace.workspace import Workspace

_FOREIGN_FRAME = "is a frame of a clip that is not in this workspace"


class UnmatchedError(Exception):
    """A name means no clip. `reason` completes a sentence that starts with the name."""

    def __init__(self, reason: str | Advice, to_ingest: Path | None = None) -> None:
        super().__init__(reason)
        self.reason, self.to_ingest = reason, to_ingest


@dataclass(frozen=True)
class FoundClip:
    clip_id: str
    frame_index: int | None = None
    """Set if the name is that of one of our frames."""
    origin: str = ""
    """The ingested file that the name was taken for."""
    depth: int = 0
    """How many parts of the name, from its end, agree with `origin`."""
    partial: bool = False
    """The name has folders that `origin` has not."""


class ClipFinder:
    """Looks names up in a workspace. `label_files` are never taken for pictures, even if they were ingested."""

    def __init__(self, workspace: Workspace, label_files: Collection[str] = ()) -> None:
        self._clip_of: dict[str, str] = dict(workspace.read(CLIPS, ["source_sha256", "clip_id"]).to_numpy())
        self._clip_ids = set(self._clip_of.values())
        files = workspace.read(FILES, ["source_sha256", "status"]).fillna("")
        # A file that was only predicted has not been ingested, and neither have its copies.
        only_predicted = set(files.loc[files["status"] == FileStatus.PREDICTED, "source_sha256"])
        self._status: dict[str, str] = dict(files[~files["source_sha256"].isin(only_predicted)].to_numpy())
        self._workspace, self._has_origins = workspace, workspace.has_private
        self._found: dict[tuple[tuple[str, ...], Path | None], FoundClip] = {}
        not_pictures = {tuple(_parts(name)) for name in label_files}
        # For each ending of a path, the files whose path ends so, by their hash.
        self._by_ending: dict[tuple[str, ...], dict[str, str]] = {}
        for path, member, sha256 in workspace.read(ORIGINS, ["path", "member", "source_sha256"]).fillna("").to_numpy():
            origin = f"{path}/{member}" if member else path
            *folders, name = _parts(origin)
            if (*folders, name) not in not_pictures and sha256 not in only_predicted:
                for last in {name, without_suffix(name)}:
                    for depth in range(len(folders) + 1):
                        self._by_ending.setdefault((*folders[depth:], last), {}).setdefault(sha256, origin)

    def find(self, names: Sequence[str], file: Path | None = None) -> FoundClip:
        """The clip that one of `names` means, or raise `UnmatchedError`. `file` is the named file, if it is at hand."""
        if (key := (tuple(names), file)) not in self._found:
            self._found[key] = self._by_id(names[0]) or (self._by_bytes(file) if file else self._by_path(names))
        return self._found[key]

    def find_renamed(self, original_name: str) -> FoundClip | None:
        """The ingested file of this name, if any. Tools that rename a picture also respell its punctuation."""
        for last in (original_name, without_suffix(original_name)):
            if found := self._by_ending.get((_parts(last)[-1],)) or self._by_loose_name.get(column_name(last)):
                sha256, origin = _only_one(found)
                return FoundClip(self._clip_id(sha256), origin=origin, depth=1)
        return None

    def find_uid(self, uid: str) -> FoundClip | None:
        """The one ingested clip whose header has this UID, if there is one."""
        clip_ids = self._by_identifier.get(uid, ())
        return FoundClip(clip_ids[0]) if len(clip_ids) == 1 else None

    @cached_property
    def _by_identifier(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        if self._has_origins:
            for clip_id, identifiers in self._workspace.read(SUBJECTS, ["clip_id", "other_identifiers"]).to_numpy():
                for identifier in set(identifiers) if clip_id in self._clip_ids else ():
                    found.setdefault(identifier, []).append(clip_id)
        return found

    @cached_property
    def _by_loose_name(self) -> dict[str, dict[str, str]]:
        loose: dict[str, dict[str, str]] = {}
        for (name, *rest), files in self._by_ending.items():
            if not rest:
                loose.setdefault(column_name(name), {}).update(files)
        return loose

    def _by_id(self, name: str) -> FoundClip | None:
        """For the name of one of our frames, a clip id, or a source file's hash."""
        last = _parts(name)[-1]
        if (frame := FRAME_STEM.search(last)) and frame["clip_id"].capitalize() in self._clip_ids:
            return FoundClip(frame["clip_id"].capitalize(), int(frame["index"]))
        clip_id = self._clip_of.get(last, last.capitalize())
        return FoundClip(clip_id) if clip_id in self._clip_ids else None

    def _by_bytes(self, path: Path) -> FoundClip:
        """A picture that lies with its labels is not mistaken for another of the same name."""
        sha256 = file_sha256(path)
        if sha256 in self._status:
            return FoundClip(self._clip_id(sha256), origin=str(path))
        if FRAME_STEM.search(path.name):
            raise UnmatchedError(_FOREIGN_FRAME)
        raise UnmatchedError("has not been ingested", to_ingest=path)

    def _by_path(self, names: Sequence[str]) -> FoundClip:
        """The ingested file whose path ends with the most of one of `names`."""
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
            raise UnmatchedError(_FOREIGN_FRAME)
        if not best:
            reason = "" if self._has_origins else "; without private/, only frames and clip ids can be matched"
            raise UnmatchedError(f"matches no ingested file{reason}")
        sha256, origin = _only_one(best)
        partial = best_depth < len(_parts(best_name))
        # `b/1.png` is not `a/1.png` if the folder b lies next to a, with a 1.png of its own.
        ending = re.split(r"[/\\]", best_name)[-best_depth - 1 :]
        # Joined as text, since Windows would start a new path at a part such as `C:`.
        sibling = Path("/".join([str(Path(*Path(origin).parts[: -best_depth - 1])), *ending]))
        if partial and os.path.isfile(sibling):  # noqa: PTH113
            return self._by_bytes(sibling)
        return FoundClip(self._clip_id(sha256), None, origin, best_depth, partial)

    def _clip_id(self, sha256: str) -> str:
        if sha256 not in self._clip_of:
            status = self._status.get(sha256, FileStatus.FAILED)
            raise UnmatchedError(f"has no frames: its status after ingest is `{status}`")
        return self._clip_of[sha256]


def weaker_matches(clips: Collection[FoundClip]) -> dict[FoundClip, UnmatchedError]:
    """Those whose file another name fits better: `val/1.png` is not `train/1.png` if that is labelled too."""
    deepest: dict[str, int] = {}
    for clip in clips:
        deepest[clip.origin] = max(clip.depth, deepest.get(clip.origin, 0))
    weaker = (clip for clip in clips if clip.partial and clip.depth < deepest[clip.origin])
    return {clip: UnmatchedError(f"is not {clip.origin}, which another name fits") for clip in weaker}


def _only_one(files: dict[str, str]) -> tuple[str, str]:
    """The hash and the path of the one file that a name fits."""
    if len(files) > 1:
        listed, more = ", ".join(islice(files.values(), 5)), f" and {len(files) - 5:,} more" if len(files) > 5 else ""
        raise UnmatchedError(f"could be any of {listed}{more}; add its folder to the name")
    return next(iter(files.items()))


def _parts(name: str) -> list[str]:
    """A path's folders and file name, without regard to slashes, case or the spelling of accents."""
    parts: list[str] = []
    for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name).strip().casefold()):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return parts or [""]
