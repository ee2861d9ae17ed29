"""Whether two clips show the same tissue: align their landmarks, then correlate the speckle of their frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey
from lusdata.preprocess.fingerprint import Landmarks, Picture, distances, find_landmarks, tissue_mask

SAME_RECORDING = 0.5
"""The least similarity that links two clips."""

_MAX_DISTANCE_BITS = 19
_MAX_MATCHES = 160
_TOLERANCE_PIXELS = 2.5
_MAX_ZOOM = 2.2
_MAX_STRETCH = 1.5
_MAX_SHEAR = 0.15
_MIN_PLACES = 9
_BLOCK_PIXELS = 12
_MIN_BLOCKS = 32
_LANDMARKS_PER_FRAME = 256


@dataclass(frozen=True)
class Alignment:
    matrix: NDArray[np.float64]
    """The 2x3 affine map from one clip's thumbnail pixels to the other's."""
    frames: tuple[int, int]
    """The frame of each clip that most of the agreeing landmarks come from."""
    places: int
    """At how many places landmarks agree."""


def align(landmarks: Landmarks, others: Landmarks) -> Alignment | None:
    """The scale and shift that most matching landmarks agree on, if more agree than would by chance."""
    table = distances(landmarks, others).ravel()
    close = np.flatnonzero(table <= _MAX_DISTANCE_BITS)
    if len(close) < _MIN_PLACES:
        return None
    one, other = np.divmod(close[np.argsort(table[close], kind="stable")[:_MAX_MATCHES]], len(others))
    landmarks, others = landmarks[one], others[other]
    here, there = (np.column_stack([side["x"], side["y"]]).astype(np.float32) for side in (landmarks, others))
    # PROSAC tries the closest matches first, from a fixed seed. Plain RANSAC misses some altered copies.
    matrix, inliers = cv2.estimateAffine2D(here, there, None, cv2.USAC_PROSAC, _TOLERANCE_PIXELS)
    if matrix is None or not _is_plausible(matrix):
        return None
    agree = inliers.ravel() > 0
    landmarks, others, centre = landmarks[agree], others[agree], here[agree].mean(axis=0)
    # A copy is never sheared, so that part of the fit is noise, which grows away from the landmarks.
    scale = matrix.diagonal()
    upright = np.column_stack([np.diag(scale), matrix @ [*centre, 1] - scale * centre])
    # One blob, seen in several frames or at several levels, is one piece of evidence.
    if (places := len(set(zip(landmarks["x"] // 4, landmarks["y"] // 4, strict=True)))) < _MIN_PLACES:
        return None
    frames, counts = np.unique(landmarks["frame"].astype(int) << 32 | others["frame"], return_counts=True)
    return Alignment(upright, divmod(int(frames[counts.argmax()]), 2**32), places)


def similarity(thumbnail: Grey, other: Grey, alignment: Alignment) -> float:
    """The median, over blocks where both thumbnails have tissue, of the correlation of their speckle.

    What unrelated scans share, such as the probe's own echoes or a caption, fills too few blocks to move the median.
    """

    def aligned(picture: Picture) -> Picture:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(picture, alignment.matrix, thumbnail.shape[::-1], flags=flags), np.float32)

    both = tissue_mask(thumbnail) * (aligned(tissue_mask(other)) > 0.99)
    one = _speckle(np.sqrt(thumbnail, dtype=np.float32)) * both
    two = _speckle(aligned(np.sqrt(other, dtype=np.float32))) * both
    block, centres = (_BLOCK_PIXELS, _BLOCK_PIXELS), slice(_BLOCK_PIXELS // 2, None, _BLOCK_PIXELS // 2)
    cover, product, power, other_power = (
        cv2.blur(values, block)[centres, centres] for values in (both, one * two, one * one, two * two)
    )
    correlations = (product / np.sqrt(np.abs(power * other_power) + 1e-6))[cover > 0.6]
    return float(np.median(correlations)) if len(correlations) >= _MIN_BLOCKS else 0.0


def search_frames(
    thumbnail: Grey, read: Callable[[int], Grey], frames: Sequence[int], alignment: Alignment, first: float
) -> list[float]:
    """The similarity of a thumbnail to a few more of another clip's `frames`. `first` is that to the aligned frame.

    Landmarks come from a few frames only, and the frame that was copied may lie between them.
    """
    scores = {frames.index(alignment.frames[1]): first}
    landmarks = None
    while len(scores) < min(len(frames), _frames_worth_trying(max(scores.values()), alignment.places)):
        # Halve the untried stretch that is longest and has the best ends.
        gaps = [(low, high) for low, high in pairwise([-1, *sorted(scores), len(frames)]) if high - low > 1]
        low, high = max(gaps, key=lambda gap: (gap[1] - gap[0]) * max(0.04, *(scores.get(end, 0) for end in gap)) ** 3)
        other = read(frames[(low + high) // 2])
        # The tissue has moved since the aligned frame, so this frame's own landmarks may fit better.
        landmarks = find_landmarks(thumbnail, _LANDMARKS_PER_FRAME) if landmarks is None else landmarks
        fits = filter(None, (alignment, align(landmarks, find_landmarks(other, _LANDMARKS_PER_FRAME))))
        scores[(low + high) // 2] = max(similarity(thumbnail, other, fit) for fit in fits)
    return list(scores.values())[1:]


def _is_plausible(matrix: cv2.typing.MatLike) -> bool:
    """Whether cropping and resizing a picture could give this map."""
    least, most = sorted(matrix.diagonal())
    unsheared = max(abs(matrix[0, 1]), abs(matrix[1, 0])) <= _MAX_SHEAR
    return bool(unsheared and least > 1 / _MAX_ZOOM and most < min(_MAX_ZOOM, least * _MAX_STRETCH))


def _frames_worth_trying(best: float, places: int) -> int:
    """Unrelated clips seldom reach a similarity of 0.09 or agree at 14 places."""
    if best >= SAME_RECORDING:
        return 0
    if best >= 0.15 or places >= 25:
        return 24
    return 8 if best >= 0.09 or places >= 14 else 0


def _speckle(picture: Picture) -> Picture:
    """The speckle alone, at even contrast.

    Differentiating along both axes removes A-lines, B-lines and shadows, which can line up in two people.
    """
    detail = cv2.Sobel(cv2.GaussianBlur(picture, (11, 11), 1.3), -1, 2, 2)
    return np.asarray(detail / (cv2.blur(np.abs(detail), (5, 5)) + 0.02), np.float32)
