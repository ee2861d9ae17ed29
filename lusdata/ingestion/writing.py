"""Writing one clip's frames into a staging folder."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lusdata.errors import DamagedFileError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lusdata.ingestion.receipts import RAW_FRAMES, StagedFrames
from lusdata.manifests.frames import frame_path
from lusdata.preprocess.fingerprint import Fingerprinter
from lusdata.preprocess.frames import encode_png, is_blank


def write_frames(frames: Iterable[Grey], clip_id: str, folder: Path) -> StagedFrames:
    """Fill `folder`/frames/, and for a cine write the maximum over its frames as `folder`/maximum.png."""
    (folder / "frames").mkdir()
    hashes, blank = [], []
    maximum = np.zeros((FRAME_HEIGHT, FRAME_WIDTH), np.uint8)
    fingerprinter = Fingerprinter()
    for index, frame in enumerate(frames):
        png = encode_png(frame)
        (folder / "frames" / Path(frame_path(clip_id, index)).name).write_bytes(png)
        hashes.append(hashlib.sha256(png).hexdigest())
        blank.append(is_blank(frame))
        fingerprinter.add(frame, blank=blank[-1])
        np.maximum(maximum, frame, out=maximum)
    if not hashes:
        raise DamagedFileError("holds no frames")
    if len(hashes) > 1:
        (folder / "maximum.png").write_bytes(encode_png(maximum))
    return StagedFrames(tuple(hashes), tuple(blank), fingerprinter.result())


def write_raw_frames(frames: Iterable[Grey], folder: Path) -> StagedFrames:
    """One file of bare pixels, which costs next to nothing to write and read. The hashes are of the pixels."""
    hashes, blank = [], []
    with (folder / RAW_FRAMES).open("wb") as file:
        for frame in frames:
            file.write(frame.data)
            hashes.append(hashlib.sha256(frame.data).hexdigest())
            blank.append(is_blank(frame))
    return StagedFrames(tuple(hashes), tuple(blank), b"")


def read_raw_frames(folder: Path, indices: Iterable[int]) -> Iterator[Grey]:
    """Read, not mapped: mapped pages would count as the process's memory."""
    size = FRAME_HEIGHT * FRAME_WIDTH
    with (folder / RAW_FRAMES).open("rb") as file:
        for index in indices:
            file.seek(index * size)
            yield np.fromfile(file, np.uint8, size).reshape(FRAME_HEIGHT, FRAME_WIDTH)
