"""The landmarks of each clip when it is squashed or turned.

Finding them is most of the search's work, so they are cached. An entry is filed under the hash of the frame's file as
it is on the disk now, and so cannot be out of date.
"""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pyarrow as pa

from lusdata.curation.duplicates.clips import SearchedClip, ThumbnailReader, in_shapes
from lusdata.curation.duplicates.views import Shape, View
from lusdata.disk import THREADS, file_sha256, write_durably
from lusdata.errors import LusError
from lusdata.manifests.frames import frame_path
from lusdata.manifests.table import Column, Manifest
from lusdata.preprocess.fingerprint import LANDMARK, key_frames
from lusdata.workspace import history
from lusdata.workspace.workspace import Workspace

# Either clip of a pair may be the one that is squashed, so none needs to be narrowed.
_SHAPES = (Shape.SQUASHED, Shape.ON_ITS_SIDE)

CACHE = Manifest(
    "cache/reshaped_landmarks",
    "frame in one shape",
    ("key",),
    (
        Column("key", pa.string(), "A hash of the release, the frame's path and bytes, and the shape."),
        Column("landmarks", pa.binary(), "As in a fingerprint."),
    ),
    private=True,
)


def reshaped_clips(
    workspace: Workspace, clips: Sequence[SearchedClip], read: ThumbnailReader, *, update_cache: bool
) -> list[list[SearchedClip]]:
    """Each clip as it is, then squashed, then on its side. With `update_cache`, the cache is left with these alone."""
    stamp, release, cached = workspace.stamp(history.LOG), version("lus-toolkit"), _read_cache(workspace)
    used: dict[str, bytes] = {}

    def views_of(clip: SearchedClip) -> list[SearchedClip]:
        path = frame_path(clip.clip_id, key_frames(clip.frames, len(clip.frames), most=1)[0])
        try:
            sha256 = file_sha256(workspace.root / path)
        except OSError:
            return [clip]  # The audit names the frames that cannot be read.
        keys = {shape: hashlib.sha256(f"{release} {path} {sha256} {shape}".encode()).hexdigest() for shape in _SHAPES}
        if all(key in cached for key in keys.values()):
            views = [
                replace(clip, landmarks=np.frombuffer(cached[key], LANDMARK), view=View(shape))
                for shape, key in keys.items()
            ]
        else:
            _, *views = in_shapes(clip, _SHAPES, read, frames=1)
        used.update({keys[view.view.shape]: view.landmarks.tobytes() for view in views})
        return [clip, *views]

    with ThreadPoolExecutor(THREADS) as pool:
        found = list(pool.map(views_of, clips))
    # A patient may have been forgotten meanwhile, and must not come back with the cache.
    if update_cache and used != cached and workspace.has_private and workspace.stamp(history.LOG) == stamp:
        with suppress(OSError):
            # `workspace.folder` would also close an open private/, which the audit must report first.
            (workspace.root / CACHE.path).parent.mkdir(exist_ok=True)
            rows = CACHE.rows({"key": key, "landmarks": landmarks} for key, landmarks in used.items())
            write_durably(workspace.root / CACHE.path, CACHE.encode(rows))
    return found


def _read_cache(workspace: Workspace) -> dict[str, bytes]:
    """Empty if it is missing or damaged."""
    with suppress(LusError):
        rows = CACHE.read(workspace.root / CACHE.path).to_numpy()
        return {key: landmarks for key, landmarks in rows if len(landmarks) % LANDMARK.itemsize == 0}
    return {}
