"""A clip's score for "it has B-lines", from its detections and from how it flickers."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from lustrain.detection.detections import Detections
from lustrain.detection.flicker import beam_coherence

# A logistic regression on experts' ratings of clips that the detector had not seen: docs/results.md.
_BIAS, _CONFIDENCE_WEIGHT, _COHERENCE_WEIGHT = 1.8, 2.3, 1.5
_COHERENCE_RANGE = (0.1, 0.8)
"""Bounds the flicker's say, so that a line which is clear in every frame always scores above a half."""
_STILL_COHERENCE = 0.123
"""Stands in where nothing moves. It puts a still's score at a half where its best detection's is."""


def mean_confidence(found: Sequence[Detections]) -> float:
    """The mean, over frames, of the best detection's score."""
    return float(np.mean([own.scores.max(initial=0) for own in found]))


def clip_score(found: Sequence[Detections], frame_rate_hz: float | None) -> float:
    """From 0 to 1. `found` has an entry for every frame of the clip, in order."""
    thumbnails = [own.thumbnail for own in found if own.thumbnail is not None]
    coherence = np.clip(beam_coherence(thumbnails, frame_rate_hz) or _STILL_COHERENCE, *_COHERENCE_RANGE)
    return float(expit(_BIAS + _CONFIDENCE_WEIGHT * mean_confidence(found) + _COHERENCE_WEIGHT * logit(coherence)))
