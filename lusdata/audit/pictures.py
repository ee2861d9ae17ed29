"""Pictures of clips as JPEG, at the frames' own size so that any text that survived can be read."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cv2
import numpy as np
import pandas as pd

from lusdata.audit.frames import THREADS, FrameFiles
from lusdata.audit.manifests import Snapshot
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.manifests.frames import maximum_path, read_frame, shared_maximum_path
from lusdata.manifests.schemas import FRAMES

_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1)


def clip_pictures(snapshot: Snapshot, files: FrameFiles, clips: pd.DataFrame) -> dict[str, bytes]:
    """The maximum over each clip's frames, by clip id. Excluded clips and those with no readable frame have none."""
    hashes = dict(clips.loc[~clips["excluded"], ["clip_id", "frames_sha256"]].to_numpy().tolist())
    frames = snapshot.read_or_empty(FRAMES)
    rows, paths = frames.groupby("clip_id").indices, frames["path"].to_numpy()

    def picture(clip_id: str) -> bytes | None:
        # A stored maximum stands for the frames only while they are unchanged.
        if clip_id in files.verified_clips:
            with suppress(LusError):
                return _jpeg(read_frame(snapshot.root / maximum_path(hashes[clip_id])))
            with suppress(LusError):
                shared = snapshot.root / shared_maximum_path(clip_id, hashes[clip_id])
                read_frame(shared)  # Raises unless the file decodes whole.
                return shared.read_bytes()
        return picture_of(snapshot, files, paths[rows.get(clip_id, [])].tolist())

    pictures = {}
    with ThreadPoolExecutor(THREADS) as pool, progress("Drawing clips", len(hashes)) as advance:
        for clip_id, jpeg in zip(hashes, pool.map(picture, hashes), strict=True):
            if jpeg:
                pictures[clip_id] = jpeg
            advance(1)
    return pictures


def picture_of(snapshot: Snapshot, files: FrameFiles, paths: Sequence[str]) -> bytes | None:
    """The maximum over those of these frames that can be read."""
    maximum = None
    for path in filter(files.is_regular.get, paths):
        with suppress(LusError):
            frame = read_frame(snapshot.root / path)
            maximum = frame if maximum is None else np.maximum(maximum, frame, out=maximum)
    return None if maximum is None else _jpeg(maximum)


def _jpeg(picture: Grey) -> bytes:
    return cv2.imencode(".jpg", picture, _JPEG_OPTIONS)[1].tobytes()
