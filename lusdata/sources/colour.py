"""From colour to grey, and telling colour Doppler from tinted B-mode."""

from collections.abc import Iterable
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.sources.clip import Mode

Picture = NDArray[np.uint8]
"""Grey of shape (rows, columns), or RGB of shape (rows, columns, 3)."""


def to_grey(picture: Picture) -> Grey:
    """BT.601 luma, which is the Y of YBR and of JPEG."""
    return picture if picture.ndim == 2 else cast(Grey, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))


def mode_from_colour(pictures: Iterable[Picture], region: Rect | None = None) -> Mode:
    return Mode.B_MODE
