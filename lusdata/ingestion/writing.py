"""Writing one clip's frames into a staging folder."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lusdata.errors import DamagedFileError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lusdata.ingestion.receipts import StagedFrames
from lusdata.manifests.frames import frame_path
from lusdata.pixels.blank import is_blank
from lusdata.pixels.fingerprint import Fingerprinter
from lusdata.pixels.png import encode_png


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
