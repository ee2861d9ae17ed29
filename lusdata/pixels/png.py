"""Grey PNG by way of libdeflate, which takes about half the time of OpenCV's writer."""

import struct
import zlib

import imagecodecs
import numpy as np

from lusdata.geometry import Grey

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SUB_FILTER = 1


def encode_png(picture: Grey) -> bytes:
    height, width = picture.shape
    rows = np.empty((height, 1 + width), np.uint8)
    rows[:, 0], rows[:, 1] = _SUB_FILTER, picture[:, 0]
    np.subtract(picture[:, 1:], picture[:, :-1], out=rows[:, 2:])
    header = struct.pack(">IIBxxxx", width, height, 8)  # The zeros mean grey, deflate, row filters, no interlace.
    data = bytes(imagecodecs.deflate_encode(rows.tobytes(), level=1))
    return b"".join((_SIGNATURE, _chunk(b"IHDR" + header), _chunk(b"IDAT" + data), _chunk(b"IEND")))


def _chunk(named: bytes) -> bytes:
    return struct.pack(">I", len(named) - 4) + named + struct.pack(">I", zlib.crc32(named))
