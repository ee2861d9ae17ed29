"""Find the scan area on a screen that declares none.

Lung fades to black with depth, so the tissue that shows is only the core of the scan. The area is that core, widened
over the empty screen as far as the scanner's display items: text, banners and bars. In doubt, more is kept.

The thresholds were chosen by trial on the files of benchmarks/text_removal.py.
"""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey, Rect
from lusdata.preprocess.frames import brightest_of, commonest_share, fit, reduced
from lusdata.preprocess.rects import around, blobs, clipped, grown, scaled, whole
from lusdata.preprocess.text.strokes import CELL, cells, stroke_map

Mask = NDArray[np.bool_]

_WORKING_SIDE = 1100  # A larger screen is reduced first, for speed.
_FEWEST_CELLS = 8  # A picture with fewer cells on a side has no room for anything but the scan.
_NOISE = 2  # Compression moves a flat grey level by up to this much.
_LEAST_SURROUND = 0.25  # Unless this share of the border is one level, the scan fills the picture.
_LIGHT = 80  # A surround this light cannot be dark lung, so the area is not widened over it.
_DARKER = 12  # On a light surround, a cell this much darker is the black of the scan.
_PANEL = 32  # A flat cell this much lighter than the surround is a banner or a bar.
_INK = 12  # Strokes this strong on a flat background are print.
_LEAST_FLAT = 0.3  # The share of nearby pixels that must be flat for that.
_LEAST_SPECKLE = 0.04  # The share of nearby pixels that change both across and down in tissue.
_LEAST_BLOCKY = 0.6  # Or the share of nearby cells that do: heavy compression turns tissue into flat blocks.
_SOLID, _SPARSE = 0.9, 0.25  # The share of a cell that is lit in solid tissue, and in sparse speckle beside it.
_LARGEST_CALLIPER = 9  # In cells. Callipers and depth ticks lie inside the scan, and do not end it.
_SMALLEST_PART = 0.04  # A patch of tissue smaller than this share of the largest is a logo or a marker.
_STRIP = np.ones((5, 15), np.uint8)  # The least solid patch of a near field, in pixels.
_NARROWEST_STRIP = 0.25  # It lies over the middle of the core, or over this share of its width.
_LEAST_CHANGING, _MOST_FLAT = 0.15, 0.5  # The shares of its pixels that differ from their neighbours, and of one level.
_LEAST_MEDIAN, _SHARPEST_SPECKLE = 0.2, 45  # Its median level over that of its highlights, and its strokes' strength.
_BANNER = 0.8  # A banner crosses this share of the screen, or of the scan.
_LEAST_SCALE = 0.7  # A cropped picture is kept whole unless its scan would then be under this share of its best size.


def find_area(frames: Iterator[Grey]) -> Rect | None:
    """The scan area in the pixels of these frames, or None where nothing looks like a scan."""
    brightest = brightest_of(frames)
    step = -(-max(brightest.shape) // _WORKING_SIDE)
    if min(brightest.shape) < _FEWEST_CELLS * CELL * step:
        return whole(brightest)
    screen = reduced(brightest, step)
    border = _border(screen)
    surround = int(np.bincount(border).argmax())
    if np.mean(np.abs(border.astype(int) - surround) <= _NOISE) < _LEAST_SURROUND:
        return whole(brightest)

    tissue, items, ink = _classify(screen, surround)
    parts = blobs(tissue)
    if not parts:
        return None
    largest = max(part.width * part.height for part in parts)
    core = around(part for part in parts if part.width * part.height >= _SMALLEST_PART * largest)
    if surround < _LIGHT and (near_field := _near_field(screen, surround, core, items)):
        tissue[near_field.slices], items[near_field.slices], ink[near_field.slices] = True, False, False
        core = around([core, near_field])
    area = grown(core, 1, 1, Rect(0, 0, tissue.shape[1], tissue.shape[0]))
    if surround < _LIGHT:
        area = _widened(area, core, tissue, _dilated(items, 5))
    ink[area.slices] = False
    area = clipped(scaled(area, CELL * step), whole(brightest))
    # A picture with no print around the scan has been cropped already: keep it whole, unless it is mostly border.
    cropped = surround < _LIGHT and not ink.any() and fit(whole(brightest)).scale >= _LEAST_SCALE * fit(area).scale
    return whole(brightest) if cropped else area


def tissue_on_dark_screen(screen: Grey) -> Mask:
    """The pixels that are tissue. There are none on a light page, which no scanner shows while it scans."""
    surround = int(np.bincount(_border(screen)).argmax())
    tissue = _classify(screen, surround)[0] & (surround < _LIGHT)
    return tissue.repeat(CELL, axis=0).repeat(CELL, axis=1)[whole(screen).slices]


def _border(screen: Grey) -> Grey:
    return np.concatenate([screen[0], screen[-1], screen[:, 0], screen[:, -1]])


def _classify(screen: Grey, surround: int) -> tuple[Mask, Mask, Mask]:
    """Which cells hold tissue, which hold display items, and which of those hold print."""
    padded = cv2.copyMakeBorder(
        screen, 0, 1 + -screen.shape[0] % CELL, 0, 1 + -screen.shape[1] % CELL, cv2.BORDER_REPLICATE
    )
    picture = padded[:-1, :-1]
    across, down = cv2.absdiff(padded[:-1, 1:], picture), cv2.absdiff(padded[1:, :-1], picture)
    level = _cell_means(picture)
    lit = _share(cv2.absdiff(picture, np.full_like(picture, surround)) > _NOISE)
    varies = cv2.blur(_share((across > 0) & (down > 0)), (3, 3)) > _LEAST_SPECKLE
    twist = np.abs(cv2.Sobel(level, cv2.CV_32F, 1, 1, ksize=3))
    varies |= cv2.blur((twist >= 1).astype(np.float32), (7, 7)) > _LEAST_BLOCKY
    on_flat = cv2.blur(_share((across <= 1) & (down <= 1)), (7, 7)) > _LEAST_FLAT
    ink = (stroke_map(screen) >= _INK) & on_flat
    scan = varies | (level < surround - _DARKER)
    solid = _opened((lit > _SOLID) & scan & ~ink, 4)
    items = (ink | (~varies & (level > surround + _PANEL))) & ~_dilated(solid, 3)
    # Sparse speckle counts where it joins solid tissue.
    sparse = _opened((lit > _SPARSE) & scan & ~_dilated(items, 3), 3)
    count, labels = cv2.connectedComponents((solid | sparse).view(np.uint8))
    tissue = (np.bincount(labels[solid].astype(np.intp), minlength=count) > 0).take(labels.astype(np.intp))
    for item in blobs(_dilated(items, 3)):
        if max(item.width, item.height) <= _LARGEST_CALLIPER:
            items[item.slices] = False
    return tissue, items, items & ink


def _near_field(screen: Grey, surround: int, core: Rect, items: Mask) -> Rect | None:
    """The cells of the strips of tissue that dark fluid parts from the core below them, however thin or small."""
    above = screen[: core.y0 * CELL]
    if len(above) < len(_STRIP):
        return None
    lit = cv2.morphologyEx((above > surround + _NOISE).view(np.uint8), cv2.MORPH_OPEN, _STRIP) > 0
    strips = []
    for strip in blobs(lit):
        place = cells(strip)
        shared = min(place.x1, core.x1) - max(place.x0, core.x0)
        over_core = shared >= _NARROWEST_STRIP * core.width or place.x0 <= (core.x0 + core.x1) / 2 <= place.x1
        banner = place.width > max(_BANNER * items.shape[1], core.width + 2)
        banner_below = (items[place.y1 + 1 : core.y0, core.x0 : core.x1].mean(axis=1) > _BANNER).any()
        if (
            over_core
            and not banner
            and not banner_below
            and _is_speckle(above[strip.slices], lit[strip.slices], surround)
        ):
            strips.append(place)
    return around(strips) if strips else None


def _is_speckle(strip: Grey, lit: Mask, surround: int) -> bool:
    """Whether the lit pixels are tissue: not print in the haze that compression leaves round it, and not a panel."""
    levels = strip[lit]
    middle, highlights = np.quantile(levels, [0.5, 0.98]) - surround
    printed = middle < _LEAST_MEDIAN * highlights or np.quantile(stroke_map(strip), 0.8) >= _SHARPEST_SPECKLE
    changes = (strip[1:, 1:] != strip[1:, :-1]) & (strip[1:, 1:] != strip[:-1, 1:])
    flat = (
        commonest_share(levels, 2 * _NOISE + 1 + int(highlights - middle) // 8) > _MOST_FLAT
        or changes[lit[1:, 1:]].mean() < _LEAST_CHANGING
    )
    return not (printed or flat)


def _opened(mask: Mask, side: int) -> Mask:
    square = np.ones((side, side), np.uint8)
    return cv2.dilate(cv2.erode(mask.view(np.uint8), square, anchor=(0, 0)), square, anchor=(side - 1, side - 1)) > 0


def _dilated(mask: Mask, side: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)) > 0


def _cell_means(picture: NDArray[Any]) -> NDArray[np.float32]:
    half = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(half, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)


def _share(mask: Mask) -> NDArray[np.float32]:
    """The share of each cell's pixels that are in the mask."""
    return _cell_means(mask.view(np.uint8) * np.uint8(255)) / np.float32(255)


def _widened(area: Rect, core: Rect, tissue: Mask, items: Mask) -> Rect:
    """Widen the area, in cells: down, then to both sides as far as a frame has room, then a little way up."""
    x0, y0, x1, y1 = area
    rows, columns = items.shape
    while y1 < rows and not items[y1, x0:x1].any():
        y1 += 1
    near_field = np.flatnonzero(tissue[core.y0 : core.y0 + 1 + core.height // 8, x0:x1].any(axis=0))
    middle = x0 + (near_field[0] + near_field[-1] + 1) / 2
    reach = max(middle - x0, x1 - middle, (y1 - y0) * FRAME_WIDTH / FRAME_HEIGHT / 2)
    while x0 > max(middle - reach, 0) and not items[y0:y1, x0 - 1].any():
        x0 -= 1
    while x1 < min(middle + reach, columns) and not items[y0:y1, x1].any():
        x1 += 1
    highest = max(y0 - max(2, core.height // 30), 0)
    while y0 > highest and not items[y0 - 1, x0:x1].any():
        y0 -= 1
    return Rect(x0, y0, x1, y1)
