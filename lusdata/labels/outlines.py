"""Turning masks into outlines: exactly for a labeller's mask, and with few corners for a detector's.

Prediction's workers import this module, so it must not import pandas or pyarrow.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

Corners = NDArray[np.int32]
"""A polygon of shape (N, 2), as x and y."""


def exact_outlines(mask: NDArray[np.bool_]) -> list[Corners]:
    """The outer edge of each connected patch, along the borders of its pixels. Holes are filled.

    >>> exact_outlines(np.array([[False, True, True]]))[0].tolist()
    [[1, 0], [1, 1], [3, 1], [3, 0]]
    """
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, np.uint8))
    if not width:
        return []
    # Contours run through pixel centres. At twice the size, those round to the pixels' corners.
    doubled = mask[y : y + height, x : x + width].repeat(2, axis=0).repeat(2, axis=1)
    outlines = ((contour[:, 0] + 1) // 2 + np.array([x, y], np.int32) for contour in _contours(doubled))
    return [corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)] for corners in outlines]


def main_outline(probabilities: NDArray[np.float32], grid_size: tuple[int, int], tolerance: float) -> Corners:
    """A simplified outline of the largest patch that a detector's mask puts above one half.

    Args:
        probabilities: For each part of a box, the chance that it belongs to the object. Any size will do.
        grid_size: The width and height to which the mask is stretched before it is traced.
        tolerance: How far the outline may stray from the patch, in cells of that grid.

    Returns:
        The column and row of the cell at each corner. An empty mask gives no corners, and a sliver fewer than three.
    """
    if not (contours := _contours(cv2.resize(probabilities, grid_size) > 0.5)):
        return np.empty((0, 2), np.int32)
    return np.asarray(cv2.approxPolyDP(max(contours, key=cv2.contourArea), tolerance, closed=True)[:, 0], np.int32)


def _contours(mask: NDArray[np.bool_]) -> Sequence[cv2.typing.MatLike]:
    return cv2.findContours(np.ascontiguousarray(mask, np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
