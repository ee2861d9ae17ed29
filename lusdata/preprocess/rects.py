"""Rectangles in pictures: arithmetic on them, and finding them in a mask."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect


def whole(picture: Grey) -> Rect:
    return Rect(0, 0, picture.shape[1], picture.shape[0])


def grown(rect: Rect, by_x: int, by_y: int, within: Rect) -> Rect:
    """The rectangle with so many pixels added on each side, as far as `within` allows."""
    return Rect(
        max(rect.x0 - by_x, within.x0),
        max(rect.y0 - by_y, within.y0),
        min(rect.x1 + by_x, within.x1),
        min(rect.y1 + by_y, within.y1),
    )


def clipped(rect: Rect, within: Rect) -> Rect:
    return grown(rect, 0, 0, within)


def scaled(rect: Rect, factor: int) -> Rect:
    return Rect(*(end * factor for end in rect))


def shrunk(rect: Rect, factor: int) -> Rect:
    return Rect(*(end // factor for end in rect))


def shifted(rect: Rect, x: int, y: int) -> Rect:
    return Rect(rect.x0 + x, rect.y0 + y, rect.x1 + x, rect.y1 + y)


def around(rects: Iterable[Rect]) -> Rect:
    """The smallest rectangle that holds them all."""
    x0, y0, x1, y1 = zip(*rects, strict=True)
    return Rect(min(x0), min(y0), max(x1), max(y1))


def blobs(mask: NDArray[np.bool_]) -> list[Rect]:
    """The rectangle around each connected part of a mask."""
    _, _, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return [Rect(x, y, x + width, y + height) for x, y, width, height, _ in stats[1:].tolist()]
