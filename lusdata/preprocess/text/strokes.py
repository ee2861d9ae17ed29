"""Measure cheaply where a picture has upright strokes, as print does.

Ultrasound resolves depth far better than width, so speckle, pleura and A-lines are flat streaks and B-lines
have soft sides. Letters have sharp upright edges, rising and falling close together, whether light or dark.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect

CELL = 4  # A stroke map has one value for each square of this many pixels.
PLAIN = 36  # The strength of plainly visible print, which is examined however many other places are.
BRIGHT = 190  # On tissue above this grey level, white print has little contrast left.
_CELL_ROW = np.ones((1, CELL), np.uint8)


def stroke_map(picture: Grey) -> Grey:
    """The strength of upright strokes in each cell, in grey levels: about half the contrast of a word there."""
    strokes: Grey = stroke_maps([picture])[0]
    return strokes


def stroke_maps(pictures: Sequence[Grey]) -> NDArray[np.uint8]:
    """The stroke maps of pictures of one size, stacked."""
    height, width = pictures[0].shape
    rows, columns = -(-height // CELL), -(-width // CELL)
    maps = np.empty((len(pictures), rows, columns), np.uint8)
    # This runs on every frame, and fresh memory would cost more than the arithmetic.
    edges = np.zeros((rows * CELL + 1, columns * CELL), np.uint8)
    tall_edges = np.empty((rows * 2, columns * CELL), np.uint8)
    either, widened = np.empty((2, rows, columns * CELL), np.uint8)

    def upright(brighter: Grey, darker: Grey) -> Grey:
        """Keep the edges that are three rows high, and average the strongest of each cell with its neighbours'."""
        cv2.subtract(brighter, darker, edges[1 : height + 1, 1 : width - 1])
        cv2.min(cv2.min(edges[:-2:2], edges[1:-1:2], tall_edges), edges[2::2], tall_edges)
        cv2.dilate(cv2.max(tall_edges[::2], tall_edges[1::2], either), _CELL_ROW, widened, anchor=(0, 0))
        return np.asarray(cv2.blur(np.ascontiguousarray(widened[:, ::CELL]), (3, 2)), np.uint8)

    if width < 3:
        return np.zeros_like(maps)
    for picture, strokes in zip(pictures, maps, strict=True):
        left, right = picture[:, :-2], picture[:, 2:]
        np.minimum(upright(right, left), upright(left, right), out=strokes)
    return maps


def cells(rect: Rect) -> Rect:
    """The cells that a rectangle touches."""
    return Rect(rect.x0 // CELL, rect.y0 // CELL, -(-rect.x1 // CELL), -(-rect.y1 // CELL))
