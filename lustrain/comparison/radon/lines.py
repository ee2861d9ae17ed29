"""The method's six steps, on a square picture whose beams are vertical. Places are shares of its side."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from lustrain.comparison.radon.inverse import HORIZONTAL, SIDE, VERTICAL, Floats, offset, radon, restore

_PLEURAL_ANGLES = tuple(range(75, 106, 3))
_DEPTH_PREFERENCE = 0.25
"""A pleural candidate's brightness is weighed by this power of its depth."""
_FADE = 0.15
_MAX_TILT_DEGREES = 8
MIN_PEAK = 0.25
_MARGIN = 0.08
_A_LINE_TOLERANCE = 0.25
"""In pleural depths."""
_NOISE = 0.005
_FLANK = 10
"""Columns on each side of a line in which its background is sought."""
_ROWS = np.arange(SIDE)


@dataclass(frozen=True)
class Candidate:
    """A vertical line from the pleura to the bottom. Brightness is a share of the lung space's greatest."""

    top: float
    across: tuple[float, float]
    """At its top and at the bottom."""
    width: float
    """Of its Radon peak, half way up."""
    strength: float
    """That peak's height above its surroundings."""
    peak_share: float
    """That peak as a share of the frame's highest."""
    persistence: float
    """How much brighter than both its flanks it is, in the worse of the lower two thirds."""
    a_lines: tuple[tuple[float, float], ...]
    """For each of the frame's A-lines, how brightly it shows on this line, and its own strength."""

    def is_z_line(self, crossing: float) -> bool:
        """Step 6: a B-line erases A-lines. One that still shows by more than `crossing` is crossed."""
        crossed = [strength for shows, strength in self.a_lines if shows > crossing]
        return len(crossed) > 1 or any(self.strength < strength for strength in crossed)


def find_candidates(picture: Floats) -> list[Candidate]:
    """Steps 1 to 5: the near-vertical lines below the pleura, each with the A-lines that cross it."""
    depth, slope = pleural_line(picture)
    y = _lung_space(picture, depth)
    vertical, horizontal = restore(y)
    a_lines = _a_lines(horizontal, depth)

    upright = np.abs(VERTICAL) <= _MAX_TILT_DEGREES
    smooth = ndimage.gaussian_filter(vertical, 1, mode="nearest")[upright]
    best, angles = smooth.max(axis=0), np.array(VERTICAL)[upright][smooth.argmax(axis=0)]
    peaks, about = signal.find_peaks(best, MIN_PEAK * best.max(), prominence=_NOISE, width=0, wlen=SIDE // 2 + 1)
    blurred, found = ndimage.gaussian_filter1d(y, 1), []
    for peak, strength, width in zip(peaks, about["prominences"], about["widths"], strict=True):
        if not _MARGIN < peak / SIDE < 1 - _MARGIN:
            continue
        columns = (peak - offset(angles[peak], _ROWS, 0)) / np.cos(np.radians(angles[peak]))
        places = np.broadcast_arrays(_ROWS[:, None], columns[:, None] + np.arange(-_FLANK, _FLANK + 1))
        strip = ndimage.map_coordinates(blurred, places, order=1, mode="nearest")
        ridges = strip[:, _FLANK] - ndimage.median_filter(strip[:, _FLANK], 9, mode="nearest")
        crossings = tuple(
            (float(ridges[np.abs(offset(angle, _ROWS, columns) - row) <= 1.5].max(initial=0)), a_strength)
            for angle, row, a_strength in a_lines
        )
        first, last = (columns[[0, -1]] + 0.5) / SIDE
        top = max(0, depth + slope * (first - 0.5))
        share = best[peak] / best.max()
        found.append(Candidate(top, (first, last), width / SIDE, strength, share, _persistence(strip), crossings))
    return found


def pleural_line(picture: Floats) -> tuple[float, float]:
    """Step 1: its depth at the middle and its slope, from the Radon transform of the upper half."""
    upper = cv2.resize(picture[: len(picture) // 2], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    r = radon(_PLEURAL_ANGLES)
    means = (r @ upper.ravel() / np.maximum(r.sum(axis=1), SIDE / 2)).reshape(-1, SIDE)
    means = ndimage.gaussian_filter(means, 0.7, mode="nearest")
    peaks = (means * (means == ndimage.maximum_filter(means, 3)) * (_ROWS + 0.5) ** _DEPTH_PREFERENCE)[:, :-2]
    index, row = np.unravel_index(peaks.argmax(), peaks.shape)
    angle = np.radians(_PLEURAL_ANGLES[index])
    return max(0, 0.5 + (row - (SIDE - 1) / 2) / np.sin(angle) / SIDE) / 2, -1 / np.tan(angle) / 2


def _lung_space(picture: Floats, depth: float) -> Floats:
    """Step 2: the rows below the pleura as an N x N picture, with its top faded in and a maximum of 1."""
    below = cv2.resize(picture[round(depth * len(picture)) :], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    y = below * np.minimum(1, (_ROWS[:, None] + 0.5) / (_FADE * SIDE))
    return np.asarray(y / max(y.max(), 1e-6), np.float32)


def _persistence(strip: NDArray[np.float32]) -> float:
    thirds = (rows.mean(axis=0) for rows in np.array_split(strip, 3)[1:])
    return float(min(third[_FLANK] - max(third[:_FLANK].min(), third[_FLANK + 1 :].min()) for third in thirds))


def _a_lines(horizontal: Floats, depth: float) -> list[tuple[int, int, float]]:
    """Step 5: each one's angle, row and strength."""
    rows, about = signal.find_peaks(horizontal.max(axis=0), prominence=_NOISE, wlen=9)
    multiples = 1 + (rows + 0.5) / SIDE * (1 - depth) / max(depth, 1 / SIDE)
    near = (multiples > 1.5) & (np.abs(multiples - multiples.round()) < _A_LINE_TOLERANCE)
    return [
        (HORIZONTAL[horizontal[:, row].argmax()], row, strength)
        for row, strength in zip(rows[near], about["prominences"][near], strict=True)
    ]
