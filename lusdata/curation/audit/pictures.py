"""The page's pictures, at the frames' own size so that any text that survived can be read."""

import base64
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cv2
import numpy as np
from markupsafe import Markup

from lusdata.curation.audit.frames import THREADS, FrameFiles
from lusdata.curation.audit.manifests import Snapshot
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.manifests.frames import maximum_path, read_frame
from lusdata.manifests.schemas import CLIPS, FRAMES
from lusdata.progress import progress

_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1)


def clip_pictures(snapshot: Snapshot, files: FrameFiles) -> dict[str, Markup]:
    """The maximum over each clip's frames as they are on the disk, as a data URI; nothing if none can be read."""
    clips = snapshot.read_or_empty(CLIPS)
    hashes = dict(clips.loc[~clips["excluded"], ["clip_id", "frames_sha256"]].to_numpy().tolist())
    paths = {clip_id: own.tolist() for clip_id, own in snapshot.read_or_empty(FRAMES).groupby("clip_id")["path"]}

    def picture(clip_id: str) -> Markup | None:
        if clip_id in files.verified_clips:
            with suppress(LusError):
                return _data_uri(read_frame(snapshot.root / maximum_path(hashes[clip_id])))
        return picture_of(snapshot, files.plain, paths.get(clip_id, []))

    pictures = {}
    with ThreadPoolExecutor(THREADS) as pool, progress("Drawing clips", len(hashes)) as advance:
        for clip_id, uri in zip(hashes, pool.map(picture, hashes), strict=True):
            if uri:
                pictures[clip_id] = uri
            advance(1)
    return pictures


def picture_of(snapshot: Snapshot, plain: Mapping[str, bool], paths: Sequence[str]) -> Markup | None:
    """The maximum over those of these frames that can be read."""
    maximum = None
    for path in filter(plain.get, paths):
        with suppress(LusError):
            frame = read_frame(snapshot.root / path)
            maximum = frame if maximum is None else np.maximum(maximum, frame, out=maximum)
    return None if maximum is None else _data_uri(maximum)


def _data_uri(picture: Grey) -> Markup:
    data = cv2.imencode(".jpg", picture, _JPEG_OPTIONS)[1].tobytes()
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(data).decode()}")
