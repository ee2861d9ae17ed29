"""Find the small, faint things that stand alone on the empty screen.

Beside the scan's speckle, a dim name on a plain background has too few strokes to be noticed, though it can be read.
"""

import cv2
import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.frames import commonest_share
from lusdata.preprocess.rects import blobs, clipped, grown, scaled, whole
from lusdata.preprocess.text.strokes import CELL

_BUSY = 8  # The range of grey levels in a cell that is not empty.
_LEAST_CONTRAST, _MOST_CONTRAST = 12, 110  # Fainter print is lost in compression, and stronger print has strokes.
_LEAST_ACROSS, _LEAST_UPRIGHT = 1.5, 0.6  # Print's mean change along a row: in levels, and over that down a column.
_SHORTEST, _LOWEST, _HIGHEST = 3, 2, 24  # In cells: from two small letters to a few lines.
_FLAT, _LEAST_FLAT = 2, 0.75  # Around an island, this share of the pixels is within so many levels of one grey.


def islands(picture: Grey) -> list[Rect]:
    """The rectangle of each, the widest first."""
    ranges = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((CELL + 1, CELL + 1), np.uint8), anchor=(0, 0))
    # The side of the scan or of a panel is taken away, since a name may nearly touch it.
    busy = (ranges[::CELL, ::CELL] >= _BUSY).view(np.uint8)
    found = []
    for cells in blobs(cv2.morphologyEx(busy, cv2.MORPH_TOPHAT, np.ones((_HIGHEST + 1, 1), np.uint8)) > 0):
        if cells.width >= max(_SHORTEST, cells.height / 2) and _LOWEST <= cells.height <= _HIGHEST:
            island = clipped(scaled(cells, CELL), whole(picture))
            if _may_be_faint_print(picture[island.slices]) and _has_flat_rim(picture, island):
                found.append(island)
    return sorted(found, key=lambda island: -island.width)


def _may_be_faint_print(crop: Grey) -> bool:
    darkest, brightest, _, _ = cv2.minMaxLoc(crop)
    if min(crop.shape) < 2 or not _LEAST_CONTRAST <= brightest - darkest <= _MOST_CONTRAST:
        return False
    across, down = _mean_difference(crop[:, 1:], crop[:, :-1]), _mean_difference(crop[1:], crop[:-1])
    return across >= max(_LEAST_ACROSS, _LEAST_UPRIGHT * down)


def _mean_difference(one: Grey, other: Grey) -> float:
    return cv2.norm(one, other, cv2.NORM_L1) / one.size


def _has_flat_rim(picture: Grey, island: Rect) -> bool:
    crop = picture[grown(island, CELL, CELL, whole(picture)).slices]
    rim = np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]])
    return commonest_share(rim, 2 * _FLAT + 1) >= _LEAST_FLAT
