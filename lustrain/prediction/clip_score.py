"""The probability that a clip has B-lines, from its detections and from how its brightness changes along the beams.

A B-line slides with the pleura, so a whole beam brightens and dims at once. Speckle, tissue and A-lines change at
each depth separately. That shows faint lines in a clip where no single frame shows them clearly.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lustrain.detections import Detections

Thumbnail = NDArray[np.uint16]
"""(12, 154): a frame's brightness at twelve depths below the chest wall."""
Floats = NDArray[np.float32]

USUAL_FRAME_RATE_HZ = 25.0
"""Assumed where a file gives none."""
_FASTEST_HZ = 100.0
"""Bounds the work, which grows with the number of frames in a second."""

# A logistic regression on experts' ratings of clips that the detector had not seen: docs/results.md.
_BIAS, _CONFIDENCE_WEIGHT, _COHERENCE_WEIGHT = 1.8, 2.3, 1.5
_COHERENCE_RANGE = (0.1, 0.8)
"""Bounds the coherence's weight, so that a line which is clear in every frame always gives more than a half."""
_STILL_COHERENCE = 0.123
"""Stands in where nothing moves. It puts a still's probability at a half where its best detection's confidence is."""

_TOP, _BOTTOM = 0.3, 0.9
"""In frame heights, as are the apexes."""
_APEXES = (0.2, 0.6, 2.0, 100.0)
"""How far above the frame the beams meet, from a phased to a linear probe. The one that fits best is used."""
_DEPTHS, _ROWS_SUMMED, _COLUMNS = 12, 6, FRAME_WIDTH // 4
_BEAMS, _EDGE_BEAMS, _BEAM_SPACING = 96, 8, 1.25
_NARROW_BEAMS, _WIDE_BEAMS = 1.5, 4.0
_FAST_S, _SLOW_S = 0.12, 0.6
_FRAMES_AT_ONCE = 256
_LEAST_ENERGY = 1e-3
"""Below this a frame is frozen."""


def working_rate_hz(frame_rate_hz: float | None) -> float:
    """The rate by which seconds are turned into frames."""
    return min(frame_rate_hz or USUAL_FRAME_RATE_HZ, _FASTEST_HZ)


def mean_confidence(found: Sequence[Detections]) -> float:
    """The mean, over frames, of the best detection's confidence."""
    return float(np.mean([frame.scores.max(initial=frame.best_confidence) for frame in found]))


def clip_probability(
    found: Sequence[Detections], thumbnails: Sequence[Thumbnail], frame_rate_hz: float | None
) -> float:
    """From 0 to 1. `found` and `thumbnails` have an entry for every frame of the clip, in order."""
    coherence = float(np.clip(beam_coherence(thumbnails, frame_rate_hz) or _STILL_COHERENCE, *_COHERENCE_RANGE))
    log_odds = math.log(coherence / (1 - coherence))
    return 1 / (1 + math.exp(-(_BIAS + _CONFIDENCE_WEIGHT * mean_confidence(found) + _COHERENCE_WEIGHT * log_odds)))


def thumbnail(frame: Grey) -> Thumbnail:
    lung = frame[round(_TOP * FRAME_HEIGHT) : round(_BOTTOM * FRAME_HEIGHT)]
    small = cv2.resize(lung, (_COLUMNS, _DEPTHS * _ROWS_SUMMED), interpolation=cv2.INTER_AREA)
    return np.asarray(small.reshape(_DEPTHS, _ROWS_SUMMED, _COLUMNS).sum(axis=1, dtype=np.uint16))


def beam_coherence(thumbnails: Sequence[Thumbnail], frame_rate_hz: float | None) -> float | None:
    """The share of the change in brightness that all depths of a beam have in common, or None where nothing moves.

    It is about 1/12 for noise and 1 for a sliding line, whatever the gain. The clip is taken as a loop, so repeating
    it changes nothing.
    """
    along, energy = np.concatenate([_energies(part) for part in _changes(thumbnails, frame_rate_hz)], axis=-1)
    moving = energy.min(axis=0) > _LEAST_ENERGY
    return float((along[:, moving] / energy[:, moving]).mean(axis=1).max()) if moving.any() else None


def _changes(thumbnails: Sequence[Thumbnail], frame_rate_hz: float | None) -> Iterator[Floats]:
    """(depths, frames, columns), some frames at a time: what changes within about half a second."""
    brightness = np.array([small.mean() for small in thumbnails])
    # A black frame would make every still column seem to change.
    lit = np.flatnonzero(brightness >= np.median(brightness) / 2)
    fast, slow = (round(seconds * working_rate_hz(frame_rate_hz)) | 1 for seconds in (_FAST_S, _SLOW_S))
    for first in range(0, len(lit), _FRAMES_AT_ONCE):
        rows = lit.take(np.arange(first - slow, min(first + _FRAMES_AT_ONCE, len(lit)) + slow), mode="wrap")
        clip = np.stack([thumbnails[row].ravel() for row in rows], dtype=np.float32)
        change = np.subtract(cv2.blur(clip, (1, fast)), cv2.blur(clip, (1, slow)), dtype=np.float32)[slow:-slow]
        yield change.reshape(-1, _DEPTHS, _COLUMNS).swapaxes(0, 1)


def _energies(changes: Floats) -> Floats:
    """(2, apexes, frames): the energy that a beam's depths share, and all of it."""
    streaks = np.stack([changes @ _beam_filter(apex) for apex in _APEXES])
    return np.stack([np.square(streaks.mean(axis=1)).mean(axis=-1), np.square(streaks).mean(axis=(1, 3))])


@cache
def _beam_filter(apex: float) -> Floats:
    """(depths, columns, beams): straightens a fan, and keeps what is as wide as a B-line."""
    depths = _TOP + (_BOTTOM - _TOP) * (np.arange(_DEPTHS) + 0.5) / _DEPTHS
    spacing = _BEAM_SPACING * (depths + apex) / (0.75 + apex)
    places = (_COLUMNS - 1) / 2 + np.outer(spacing, np.arange(_BEAMS) - (_BEAMS - 1) / 2)
    straighten = np.maximum(0, 1 - np.abs(np.arange(_COLUMNS)[:, None] - places[:, None])).reshape(-1, _BEAMS)
    narrow, wide = (
        cv2.GaussianBlur(straighten, (0, 1), sigma, borderType=cv2.BORDER_REFLECT)
        for sigma in (_NARROW_BEAMS, _WIDE_BEAMS)
    )
    band = np.subtract(narrow, wide).reshape(_DEPTHS, _COLUMNS, _BEAMS)
    return np.asarray(band[..., _EDGE_BEAMS:-_EDGE_BEAMS], np.float32)
