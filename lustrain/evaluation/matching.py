"""Which detections are hits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lustrain.data.labelled import Line
from lustrain.detection.detections import Detections
from lustrain.detection.overlap import overlaps

MATCH_IOU = 0.5


@dataclass(frozen=True)
class Match:
    hits: NDArray[np.bool_]
    """For each detection."""
    false_alarms: NDArray[np.bool_]
    """For each detection. One inside a crowd region is neither a hit nor this."""
    misses: NDArray[np.bool_]
    """For each line."""


def match(found: Detections, lines: Sequence[Line], min_iou: float = MATCH_IOU) -> Match:
    """One to one: by falling score, each detection takes the free line that it overlaps most, if by `min_iou`."""
    crowd = np.array([line.crowd for line in lines], bool)
    hits, false_alarms, free = np.zeros(len(found.scores), bool), np.ones(len(found.scores), bool), ~crowd
    if lines:
        iou = overlaps(found.boxes_xyxy, [line.box_xyxy for line in lines], crowd)
        for row in np.argsort(-found.scores, kind="stable"):
            best = np.argmax(iou[row] * free)
            if free[best] and iou[row, best] >= min_iou:
                hits[row], free[best] = True, False
            false_alarms[row] = not hits[row] and not (iou[row, crowd] >= min_iou).any()
    return Match(hits, false_alarms, free)
