"""Frames that show nothing."""

import cv2
import numpy as np

from lusdata.geometry import Grey

_NOISE_LEVELS = 2
_LEAST_DETAIL = 0.005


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
