"""Frames, decoded and resized once, in one memory-mapped uint8 array that need not fit in memory."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock
from numpy.typing import NDArray

from lusdata.advice import Option, Placeholder
from lusdata.disk import write_durably
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.manifests.frames import read_frame
from lusdata.workspace.workspace import Workspace
from lustrain.prediction.detector import resize

Pixels = NDArray[np.uint8]
"""Pictures of shape (N, rows, columns)."""

_CACHES_KEPT = 6
_CHUNK = 256


def cached_frames(workspace: Workspace, frames: pd.DataFrame, width: int, height: int) -> Pixels:
    """The pictures of `frames`, in order. The file is named by a hash of its contents, so it is never stale."""
    shape = (len(frames), height, width)
    if frames.empty:
        return np.empty(shape, np.uint8)
    if not workspace.private.is_dir():
        # A shared copy stays without private/: its cache is a file with no name, gone when the run ends.
        with tempfile.TemporaryFile(dir=workspace.folder("runs")) as file:
            file.writelines(_decode(workspace, frames, shape, workspace.runs))
            file.flush()
            return np.memmap(file, np.uint8, "r", shape=shape)
    folder = workspace.folder("private/cache/training")
    path = folder / f"{hashlib.sha256(''.join([str(shape), *frames['sha256']]).encode()).hexdigest()[:32]}.u8"
    with FileLock(folder / ".lock"):
        if not path.exists() or path.stat().st_size != np.prod(shape):
            for old in sorted(folder.glob("*.u8"), key=os.path.getmtime, reverse=True)[_CACHES_KEPT - 1 :]:
                with suppress(PermissionError):  # On Windows, while another run has it mapped.
                    old.unlink()
            for abandoned in folder.glob(".*partial"):
                abandoned.unlink()
            write_durably(path, _decode(workspace, frames, shape, folder))
        path.touch()
        return np.memmap(path, np.uint8, "r", shape=shape)


def _decode(workspace: Workspace, frames: pd.DataFrame, shape: tuple[int, int, int], folder: Path) -> Iterator[bytes]:
    """Each frame's resized pixels, once it is clear that they all fit on the disk of `folder`."""
    count, height, width = shape
    if (needed := count * height * width) > shutil.disk_usage(folder).free:
        raise LusError(
            f"The frame cache needs {needed / 1e9:.1f} GB in {folder}, which has less.",
            "Make room, or pretrain on fewer frames with {}.",
            Option("settings", {"frames_per_clip": Placeholder("N")}),
        )

    def load(path: str, sha256: str) -> bytes:
        return resize(read_frame(workspace.root / path, sha256), width, height).tobytes()

    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool, progress("Decoding frames", count) as advance:
        for first in range(0, count, _CHUNK):
            chunk = frames.iloc[first : first + _CHUNK]
            yield from pool.map(load, chunk["path"], chunk["sha256"])
            advance(len(chunk))
