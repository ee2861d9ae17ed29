"""Fixing the operating threshold on validation frames."""

from collections.abc import Sequence

import numpy as np

from lustrain.data.labelled import Line
from lustrain.detection.detections import Detections
from lustrain.evaluation.matching import match

DEFAULT_THRESHOLD = 0.5
_GRID = np.arange(5, 100) / 100


def choose_threshold(found: Sequence[Detections], lines: Sequence[Sequence[Line]]) -> float:
    """The middle one of the thresholds whose F1 is within about one mistake of the best.

    On a few frames the very best threshold hugs one detection's score, and would not carry over to other patients.
    """
    matches = [match(own, true) for own, true in zip(found, lines, strict=True)]
    scores = np.concatenate([own.scores for own in found])
    hits = np.sort(scores[np.concatenate([one.hits for one in matches])])
    false_alarms = np.sort(scores[np.concatenate([one.false_alarms for one in matches])])
    if not len(hits):
        return DEFAULT_THRESHOLD
    true = len(hits) + sum(int(one.misses.sum()) for one in matches)
    tp, fp = (len(part) - part.searchsorted(_GRID) for part in (hits, false_alarms))
    f1 = 2 * tp / (true + tp + fp)
    plateau = _GRID[f1 >= f1.max() * (1 - 0.6 / true)]
    return float(plateau[len(plateau) // 2])
