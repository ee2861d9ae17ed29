"""Whether two aligned clips show the same tissue in some pair of their frames."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import cv2
import numpy as np

from lusdata.curation.duplicates.align import Alignment, align
from lusdata.geometry import Grey
from lusdata.preprocess.fingerprint import Picture, find_landmarks, tissue_mask

SAME_RECORDING = 0.5
"""The least similarity that links two clips."""

_BLOCK = 12
_LEAST_BLOCKS = 32
_LANDMARKS = 256


def similarity(small: Grey, other: Grey, alignment: Alignment) -> float:
    """The median, over blocks where both thumbnails have tissue, of the correlation of their grain.

    What strangers share, such as the probe's own echoes or a label, fills few blocks and leaves the median alone.
    """

    def aligned(picture: Picture) -> Picture:
        matrix = np.column_stack([np.diag(alignment.scale_xy), alignment.shift_xy])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(picture, matrix, small.shape[::-1], flags=flags), np.float32)

    both = tissue_mask(small) * (aligned(tissue_mask(other)) > 0.99)
    one = _grain(np.sqrt(small, dtype=np.float32)) * both
    two = _grain(aligned(np.sqrt(other, dtype=np.float32))) * both
    centres = slice(_BLOCK // 2, None, _BLOCK // 2)
    cover, product, power, other_power = (
        cv2.blur(values, (_BLOCK, _BLOCK))[centres, centres] for values in (both, one * two, one * one, two * two)
    )
    correlations = (product / np.sqrt(np.abs(power * other_power) + 1e-6))[cover > 0.6]
    return float(np.median(correlations)) if len(correlations) >= _LEAST_BLOCKS else 0.0


def search_frames(
    held: Grey, read: Callable[[int], Grey], frames: Sequence[int], alignment: Alignment, first: float
) -> list[float]:
    """The similarity of one thumbnail to a few more of another clip's `frames`, given that to the aligned one.

    Landmarks come from a few frames only, and the frame that was copied may lie between them.
    """
    scores = {frames.index(alignment.frames[1]): first}
    marks = None
    while len(scores) < min(len(frames), _frames_worth_trying(max(scores.values()), alignment.places)):
        # Halve the untried stretch that is longest and has the best ends.
        gaps = [(low, high) for low, high in pairwise([-1, *sorted(scores), len(frames)]) if high - low > 1]
        low, high = max(gaps, key=lambda gap: (gap[1] - gap[0]) * max(0.04, *(scores.get(end, 0) for end in gap)) ** 3)
        other = read(frames[(low + high) // 2])
        # The tissue has moved since the aligned frame, so this frame's own landmarks may fit better.
        marks = find_landmarks(held, _LANDMARKS) if marks is None else marks
        fits = filter(None, (alignment, align(marks, find_landmarks(other, _LANDMARKS))))
        scores[(low + high) // 2] = max(similarity(held, other, fit) for fit in fits)
    return list(scores.values())[1:]


def _frames_worth_trying(best: float, places: int) -> int:
    """Strangers seldom reach a similarity of 0.09 or agree at 14 places."""
    if best >= SAME_RECORDING:
        return 0
    if best >= 0.15 or places >= 25:
        return 24
    return 8 if best >= 0.09 or places >= 14 else 0


def _grain(picture: Picture) -> Picture:
    """Speckle at even contrast.

    Differentiating along both axes removes A-lines, B-lines and shadows, which can line up in two people.
    """
    detail = cv2.Sobel(cv2.GaussianBlur(picture, (11, 11), 1.3), -1, 2, 2)
    return np.asarray(detail / (cv2.blur(np.abs(detail), (5, 5)) + 0.02), np.float32)
