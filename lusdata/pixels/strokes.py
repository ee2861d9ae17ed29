"""A cheap measure of where a picture has upright strokes.

Ultrasound resolves depth far better than width, so speckle, pleura and A-lines are flat streaks and B-lines
have soft sides. Letters have sharp upright edges, rising and falling close together, whether light or dark.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect

CELL = 4
"""A stroke map has one value for each square of this many pixels."""
BRIGHT = 190
"""Above this level, white print has little contrast left."""
_CELL_ROW = np.ones((1, CELL), np.uint8)


def stroke_map(picture: Grey) -> Grey:
    """The strength of upright strokes in each cell, in grey levels: about half the contrast of a word there."""
    height, width = picture.shape
    padded = cv2.copyMakeBorder(picture, 1, -height % CELL, 1, 1 + -width % CELL, cv2.BORDER_REPLICATE)
    left, right = padded[:, :-2], padded[:, 2:]
    return np.minimum(_upright(cv2.subtract(right, left)), _upright(cv2.subtract(left, right)))


def _upright(edges: NDArray[np.uint8]) -> Grey:
    """Keep edges that last three rows, and average the strongest of each cell with its neighbours'."""
    lasting = cv2.min(cv2.min(edges[:-2:2], edges[1:-1:2]), edges[2::2])
    strongest = cv2.dilate(cv2.max(lasting[::2], lasting[1::2]), _CELL_ROW, anchor=(0, 0))[:, ::CELL]
    return np.asarray(cv2.blur(np.ascontiguousarray(strongest), (3, 2)), np.uint8)


def cells(rect: Rect) -> Rect:
    """The cells that a rectangle touches."""
    return Rect(rect.x0 // CELL, rect.y0 // CELL, -(-rect.x1 // CELL), -(-rect.y1 // CELL))
