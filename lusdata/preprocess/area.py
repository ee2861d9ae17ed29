"""Find the scan area on a screen that declares none.

Lung fades to black with depth, so its visible part is only the core of the scan. The area is that core, opened
out over the empty screen around it as far as the furniture: text, banners and bars. In doubt, more is kept.
"""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey, Rect
from lusdata.preprocess.frames import fit, reduced
from lusdata.preprocess.rects import around, blobs, grown, scaled, whole
from lusdata.preprocess.text.strokes import CELL, stroke_map

Mask = NDArray[np.bool_]

_WORKING_SIDE = 1100
_NOISE = 2
_LIGHT = 80
_DARKER = 12
_PANEL = 32
_INK = 12
_SMALLEST_PART = 0.04
"""A patch smaller than this share of the largest is a logo or a marker."""


def find_area(frames: Iterator[Grey]) -> Rect | None:
    """The scan area, or None where nothing looks like a scan."""
    brightest = next(frames).copy()
    for frame in frames:
        np.maximum(brightest, frame, out=brightest)
    step = -(-max(brightest.shape) // _WORKING_SIDE)
    if min(brightest.shape) < 8 * CELL * step:
        return whole(brightest)
    screen = reduced(brightest, step)
    border = np.concatenate([screen[0], screen[-1], screen[:, 0], screen[:, -1]])
    surround = int(np.bincount(border).argmax())
    if np.mean(np.abs(border.astype(int) - surround) <= _NOISE) < 0.25:
        return whole(brightest)

    tissue, furniture, ink = _classify(screen, surround)
    parts = blobs(tissue)
    if not parts:
        return None
    largest = max(part.width * part.height for part in parts)
    core = around(part for part in parts if part.width * part.height >= _SMALLEST_PART * largest)
    area = grown(core, 1, 1, Rect(0, 0, tissue.shape[1], tissue.shape[0]))
    if surround < _LIGHT:
        area = _opened_out(area, core, tissue, _dilated(furniture, 5))
    ink[area.slices] = False
    area = grown(scaled(area, CELL * step), 0, 0, whole(brightest))
    # A picture with no print around the scan has been cropped already: keep it whole, unless it is mostly border.
    cropped = surround < _LIGHT and not ink.any() and fit(whole(brightest)).scale >= 0.7 * fit(area).scale
    return whole(brightest) if cropped else area


def _classify(screen: Grey, surround: int) -> tuple[Mask, Mask, Mask]:
    """Which cells hold tissue, which hold furniture, and which of those hold print."""
    padded = cv2.copyMakeBorder(
        screen, 0, 1 + -screen.shape[0] % CELL, 0, 1 + -screen.shape[1] % CELL, cv2.BORDER_REPLICATE
    )
    picture = padded[:-1, :-1]
    across, down = cv2.absdiff(padded[:-1, 1:], picture), cv2.absdiff(padded[1:, :-1], picture)
    level = _cell_means(picture)
    lit = _share(cv2.absdiff(picture, np.full_like(picture, surround)) > _NOISE)
    varies = cv2.blur(_share((across > 0) & (down > 0)), (3, 3)) > 0.04
    # Heavy compression leaves smooth tissue as flat blocks, which still differ from their neighbours.
    twist = np.abs(cv2.Sobel(level, cv2.CV_32F, 1, 1, ksize=3))
    varies |= cv2.blur((twist >= 1).astype(np.float32), (7, 7)) > 0.6
    on_flat = cv2.blur(_share((across <= 1) & (down <= 1)), (7, 7)) > 0.3
    ink = (stroke_map(screen) >= _INK) & on_flat
    # On a light surround, the black of the scan is as telling as its speckle.
    scan = varies | (level < surround - _DARKER)
    solid = _opened((lit > 0.9) & scan & ~ink, 4)
    marks = (ink | (~varies & (level > surround + _PANEL))) & ~_dilated(solid, 3)
    # Sparse speckle counts where it joins solid tissue.
    _, labels = cv2.connectedComponents((solid | _opened((lit > 0.25) & scan & ~_dilated(marks, 3), 3)).view(np.uint8))
    tissue = np.isin(labels, np.unique(labels[solid]))
    for mark in blobs(_dilated(marks, 3)):
        # Callipers and depth ticks lie inside the scan, and do not end it.
        if max(mark.width, mark.height) <= 9:
            marks[mark.slices] = False
    return tissue, marks, marks & ink


def _opened(mask: Mask, side: int) -> Mask:
    square = np.ones((side, side), np.uint8)
    return cv2.dilate(cv2.erode(mask.view(np.uint8), square, anchor=(0, 0)), square, anchor=(side - 1, side - 1)) > 0


def _dilated(mask: Mask, side: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)) > 0


def _cell_means(picture: NDArray[Any]) -> NDArray[np.float32]:
    half = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(half, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)


def _share(mask: Mask) -> NDArray[np.float32]:
    return _cell_means(mask.view(np.uint8) * np.uint8(255)) / np.float32(255)


def _opened_out(area: Rect, core: Rect, tissue: Mask, furniture: Mask) -> Rect:
    """Extend to the bottom of the screen, then to both sides of the probe, as far as the frame has room."""
    x0, y0, x1, y1 = area
    rows, columns = furniture.shape
    while y1 < rows and not furniture[y1, x0:x1].any():
        y1 += 1
    near_field = np.flatnonzero(tissue[core.y0 : core.y0 + 1 + core.height // 8, x0:x1].any(axis=0))
    middle = x0 + (near_field[0] + near_field[-1] + 1) / 2
    reach = max(middle - x0, x1 - middle, (y1 - y0) * FRAME_WIDTH / FRAME_HEIGHT / 2)
    while x0 > max(middle - reach, 0) and not furniture[y0:y1, x0 - 1].any():
        x0 -= 1
    while x1 < min(middle + reach, columns) and not furniture[y0:y1, x1].any():
        x1 += 1
    highest = max(y0 - max(2, core.height // 30), 0)
    while y0 > highest and not furniture[y0 - 1, x0:x1].any():
        y0 -= 1
    return Rect(x0, y0, x1, y1)
