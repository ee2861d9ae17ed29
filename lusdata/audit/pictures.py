"""What a steward reviews: each clip's overview as JPEG, at the frames' own size so that text can be read."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from lusdata.advice import Command
from lusdata.audit.frames import FrameFiles
from lusdata.audit.manifests import Snapshot
from lusdata.disk import THREADS, StrPath, write_durably
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lusdata.manifests.frames import OVERVIEWS, overview_path, read_frame, shared_overview_path
from lusdata.manifests.schemas import CLIPS, FRAMES, SIGNOFFS
from lusdata.preprocess.overview import Overview
from lusdata.workspace.workspace import Workspace

_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1)


@dataclass(frozen=True)
class ClipOverview:
    clip_id: str
    frames_sha256: str
    """Stands for the frames that the pictures show. `sign_clips` takes it."""
    pictures: tuple[bytes, ...] = field(repr=False)
    """616x480 JPEG files, one for each scene. The steward must see them all."""
    stewards: tuple[str, ...]
    """Those who have signed these frames."""


@dataclass(frozen=True)
class OverviewFile:
    """A clip's scenes in one PNG file, one above the other."""

    png: bytes

    @cached_property
    def scenes(self) -> list[Grey]:
        """Empty if the file is empty or damaged."""
        stack = cv2.imdecode(np.frombuffer(self.png, np.uint8), cv2.IMREAD_GRAYSCALE) if self.png else None
        if stack is None or stack.shape[1] != FRAME_WIDTH or len(stack) % FRAME_HEIGHT:
            return []
        return list(np.asarray(stack, np.uint8).reshape(-1, FRAME_HEIGHT, FRAME_WIDTH))

    def as_jpegs(self) -> tuple[bytes, ...]:
        return tuple(map(_jpeg, self.scenes))


def clip_overview(clip_id: str, *, workspace: StrPath = ".") -> ClipOverview:
    """The pictures in which a steward can read what any frame of this clip shows.

    >>> clip = lusdata.clip_overview(min(Path("study/frames").glob("C*")).name, workspace="study")
    >>> Path("clip.jpg").write_bytes(clip.pictures[0]) > 0, clip.stewards
    (True, ())
    """
    opened = Workspace.open(workspace)
    return opened.at_one_version(lambda: _clip_overview(opened, clip_id))


def _clip_overview(workspace: Workspace, clip_id: str) -> ClipOverview:
    clips = workspace.read(CLIPS, ["clip_id", "frames_sha256", "excluded"]).set_index("clip_id")
    if clip_id not in clips.index or clips.loc[clip_id, "excluded"]:
        raise LusError(f"{clip_id} is excluded, or is not an ingested clip's id.", "See {}.", Command.STATUS)
    sha256 = str(clips.loc[clip_id, "frames_sha256"])
    signed = workspace.read(SIGNOFFS)
    stewards = signed.loc[(signed["clip_id"] == clip_id) & (signed["frames_sha256"] == sha256), "steward"]
    return ClipOverview(clip_id, sha256, read_overview(workspace, clip_id, sha256).as_jpegs(), tuple(stewards))


def read_overview(workspace: Workspace, clip_id: str, frames_sha256: str) -> OverviewFile:
    """The stored overview, or else one that is made from the frames."""
    if stored := _stored_overview(workspace, clip_id, frames_sha256):
        return stored
    frames = workspace.read(FRAMES, ["clip_id", "path", "sha256"])
    rows = frames.loc[frames["clip_id"] == clip_id, ["path", "sha256"]].to_numpy()
    return _overview_of(read_frame(workspace.root / path, sha256) for path, sha256 in rows)


def clip_overviews[T](
    snapshot: Snapshot, files: FrameFiles, clips: pd.DataFrame, use: Callable[[OverviewFile], T]
) -> dict[str, T]:
    """By clip id, what `use` makes of its overview. Excluded clips and those with no readable frame have none."""
    hashes = dict(clips.loc[~clips["excluded"], ["clip_id", "frames_sha256"]].to_numpy().tolist())
    frames = snapshot.read_or_empty(FRAMES)
    rows, paths = frames.groupby("clip_id").indices, frames["path"].to_numpy()

    def overview(clip_id: str) -> OverviewFile:
        # A stored overview stands for the frames only while they are unchanged.
        verified = clip_id in files.verified_clips
        if verified and (stored := _stored_overview(snapshot, clip_id, hashes[clip_id])):
            return stored
        theirs = paths[rows.get(clip_id, [])]
        made = _overview_of(frame for path in theirs if (frame := _readable(snapshot, files, path)) is not None)
        if verified and len(theirs) > 1 and snapshot.has_private:
            with suppress(OSError, LusError):
                snapshot.folder(OVERVIEWS)
                write_durably(snapshot.root / overview_path(hashes[clip_id]), made.png)
        return made

    overviews = {}
    with ThreadPoolExecutor(THREADS) as pool, progress("Drawing clips", len(hashes)) as advance:
        used = pool.map(lambda clip_id: use(found) if (found := overview(clip_id)).png else None, hashes)
        for clip_id, result in zip(hashes, used, strict=True):
            if result is not None:
                overviews[clip_id] = result
            advance(1)
    return overviews


def frame_picture(snapshot: Snapshot, files: FrameFiles, path: str) -> bytes | None:
    return None if (frame := _readable(snapshot, files, path)) is None else _jpeg(frame)


def _readable(snapshot: Snapshot, files: FrameFiles, path: str) -> Grey | None:
    with suppress(LusError):
        return read_frame(snapshot.root / path) if files.is_regular.get(path) else None
    return None


def _overview_of(frames: Iterable[Grey]) -> OverviewFile:
    overview = Overview()
    for frame in frames:
        overview.add(frame)
    return OverviewFile(overview.png() if overview.pictures else b"")


def _stored_overview(workspace: Workspace, clip_id: str, frames_sha256: str) -> OverviewFile | None:
    for path in (overview_path(frames_sha256), shared_overview_path(clip_id, frames_sha256)):
        with suppress(OSError):
            if (stored := OverviewFile(Path(workspace.root, path).read_bytes())).scenes:
                return stored
    return None


def _jpeg(picture: Grey) -> bytes:
    return cv2.imencode(".jpg", picture, _JPEG_OPTIONS)[1].tobytes()
