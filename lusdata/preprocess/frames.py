"""Make the 616x480 frames: scale the scan area into one, erase rectangles, tell a blank one, and encode it."""

import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from lusdata.geometry import FRAME, FRAME_HEIGHT, FRAME_WIDTH, Grey, Placement, Rect

_NOISE_LEVELS = 2  # Compression moves a flat grey level by up to this much.
_LEAST_DETAIL = 0.005  # A frame with detail at a smaller share of its points is blank.
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_SUB_FILTER = 1


def fit(area: Rect, pixel_aspect: float | None = None) -> Placement:
    """The largest centred placement that shows all of `area`, its top left corner on a whole frame pixel."""
    scale = min(FRAME_WIDTH / area.width, FRAME_HEIGHT / (area.height * (pixel_aspect or 1)))
    scale_y = scale * (pixel_aspect or 1)
    left = (FRAME_WIDTH - round(area.width * scale)) // 2
    top = (FRAME_HEIGHT - round(area.height * scale_y)) // 2
    return Placement(scale, left - area.x0 * scale, top - area.y0 * scale_y, pixel_aspect)


def place(source: Grey, area: Rect, placement: Placement) -> Grey:
    """A new frame that shows `area` of `source`, and nothing from outside it."""
    frame = np.zeros((FRAME_HEIGHT, FRAME_WIDTH), np.uint8)
    scale_x, scale_y = placement.scale_xy
    if min(area.width * scale_x, area.height * scale_y) <= 0.5:
        return frame
    # Down to half size, bilinear sampling still reads every source pixel, at a third of the cost of averaging.
    method = cv2.INTER_LINEAR if min(scale_x, scale_y) >= 0.5 else cv2.INTER_AREA
    # Given factors and no size, OpenCV samples at exactly that scale on both axes.
    scaled = cv2.resize(source[area.slices], None, fx=scale_x, fy=scale_y, interpolation=method)
    left, top = round(area.x0 * scale_x + placement.offset_x), round(area.y0 * scale_y + placement.offset_y)
    frame[top : top + scaled.shape[0], left : left + scaled.shape[1]] = scaled
    return frame


def footprint(rect: Rect, placement: Placement) -> Rect | None:
    """The frame pixels whose values depend on the source pixels in `rect`, or None if there are none."""
    (x0, y0), (x1, y1) = placement.to_frame([rect[:2], rect[2:]])
    reach = 0 if placement.scale_xy == (1, 1) else max(placement.scale_xy) / 2
    return FRAME.intersect(
        Rect(math.floor(x0 - reach), math.floor(y0 - reach), math.ceil(x1 + reach), math.ceil(y1 + reach))
    )


def erased(frames: Iterable[Grey], masks: Sequence[Rect]) -> Iterator[Grey]:
    """Yield each frame with these rectangles set to black, in place."""
    for frame in frames:
        for mask in masks:
            frame[mask.slices] = 0
        yield frame


def reduced(picture: Grey, step: int) -> Grey:
    """The picture `step` times smaller, by averaging."""
    if step == 1:
        return picture
    return np.asarray(cv2.resize(picture, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA), np.uint8)


def brightest_of(frames: Iterable[Grey]) -> Grey:
    """The highest level that each pixel reaches in any of these frames, of which there is at least one."""
    others = iter(frames)
    brightest = next(others).copy()
    for frame in others:
        np.maximum(brightest, frame, out=brightest)
    return brightest


def commonest_share(levels: Grey, span: int) -> float:
    """The largest share of these pixels that lies within `span` neighbouring grey levels."""
    return float(np.convolve(np.bincount(levels, minlength=1), np.ones(span)).max() / max(levels.size, 1))


def is_blank(frame: Grey) -> bool:
    """Whether a frame is one flat level, padding and erased rectangles aside.

    Detail decides, not brightness: a nearly black lung has speckle, and a grey or white screen has none.
    """
    grid = np.ascontiguousarray(frame[4::8, 4::8])
    if min(grid.shape) < 2:
        return True
    # A mixed second difference is zero on flat fills and along their straight borders.
    across = cv2.absdiff(grid[:, 1:], grid[:, :-1])
    detail = cv2.absdiff(across[1:], across[:-1])
    return bool(np.count_nonzero(detail > _NOISE_LEVELS) < _LEAST_DETAIL * detail.size)


def encode_png(picture: Grey) -> bytes:
    """A grey PNG file. One fixed row filter and libdeflate make this twice as fast as libpng or OpenCV.

    Runs, sign-offs and the audit know a frame by its file's hash, so the same picture must give the same bytes. That
    rules out ISA-L, whose output differs between processes at every level that is both fast and compact.
    """
    import imagecodecs

    height, width = picture.shape
    rows = np.empty((height, 1 + width), np.uint8)
    rows[:, 0], rows[:, 1] = _PNG_SUB_FILTER, picture[:, 0]
    np.subtract(picture[:, 1:], picture[:, :-1], out=rows[:, 2:])
    header = struct.pack(">IIBxxxx", width, height, 8)  # The zeros mean grey, deflate, row filters, no interlace.
    data = bytes(imagecodecs.deflate_encode(rows.ravel().data, level=1))
    return b"".join((_PNG_SIGNATURE, _chunk(b"IHDR" + header), _chunk(b"IDAT" + data), _chunk(b"IEND")))


def _chunk(named: bytes) -> bytes:
    return struct.pack(">I", len(named) - 4) + named + struct.pack(">I", zlib.crc32(named))
