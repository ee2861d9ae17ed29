"""Tell the bit depth of samples whose file does not say it, such as 12-bit values in 16-bit words."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lusdata.sources.clip import GreyOrRgb

_DEPTHS = (8, 10, 12, 14, 16)
_FULL_WHITE = 2**16 - 1


def black_and_white(frames: Iterable[NDArray[Any]]) -> tuple[float, float]:
    """The values for black and white: those of the smallest usual depth that holds the whole clip.

    >>> black_and_white([np.array([0, 300]), np.array([0, 3000])])
    (0.0, 4095.0)
    """
    low = high = 0.0
    fractions, widened = False, True
    for stored in frames:
        # Text and markers are drawn in the word's full white, whatever depth the picture has.
        frame = np.where(stored == _FULL_WHITE, 0, stored) if stored.dtype == np.uint16 else stored
        low, high, fractions = min(low, float(frame.min())), max(high, float(frame.max())), frame.dtype.kind == "f"
        # Eight bits become sixteen by a factor of 256 or 257, however dim the picture is.
        widened = widened and frame.dtype.itemsize == 2 and not ((frame % 256).any() and (frame % 257).any())
    depths = (16,) if widened else (1, *_DEPTHS) if fractions else _DEPTHS
    return low, next((low + 2**bits - 1 for bits in depths if high - low < 2**bits - 0.5), high)


def to_eight_bits(samples: NDArray[Any], black: float, white: float) -> GreyOrRgb:
    if samples.dtype != np.uint8:
        samples = np.rint((samples.astype(np.float64) - black) * (255 / (white - black))).clip(0, 255)
    return samples.astype(np.uint8, order="C")
