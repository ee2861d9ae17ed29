"""Which detections are hits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask

from lustrain.data.labelled import Line
from lustrain.detection.detections import Detections

MATCH_IOU = 0.5


@dataclass(frozen=True)
class Match:
    hits: NDArray[np.bool_]
    """For each detection."""
    false_alarms: NDArray[np.bool_]
    """For each detection. One inside a crowd region is neither a hit nor this."""
    misses: NDArray[np.bool_]
    """For each line."""


def xywh(boxes_xyxy: ArrayLike) -> NDArray[np.float64]:
    boxes = np.asarray(boxes_xyxy, np.float64).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def match(found: Detections, lines: Sequence[Line], min_iou: float = MATCH_IOU) -> Match:
    """One to one: by falling score, each detection takes the free line that it overlaps most, if by `min_iou`."""
    crowd = np.array([line.crowd for line in lines], bool)
    hits, false_alarms, free = np.zeros(len(found.scores), bool), np.ones(len(found.scores), bool), ~crowd
    if lines and len(found.scores):
        overlaps = mask.iou(xywh(found.boxes_xyxy), xywh([line.box_xyxy for line in lines]), crowd.astype(np.uint8))
        for row in np.argsort(-found.scores, kind="stable"):
            best = np.argmax(overlaps[row] * free)
            if free[best] and overlaps[row, best] >= min_iou:
                hits[row], free[best] = True, False
            false_alarms[row] = not hits[row] and not (overlaps[row, crowd] >= min_iou).any()
    return Match(hits, false_alarms, free)
