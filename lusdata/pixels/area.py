"""Find the scan area on a screen that declares none."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.pixels.rects import whole

Mask = NDArray[np.bool_]


def find_area(frames: Iterator[Grey]) -> Rect:
    return whole(next(frames))
