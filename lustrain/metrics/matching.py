"""Which detections are hits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask

from lusdata.labels.shapes import BLine
from lustrain.detections import Detections

MATCH_IOU = 0.5


@dataclass(frozen=True)
class Match:
    hits: NDArray[np.bool_]
    """For each detection."""
    false_alarms: NDArray[np.bool_]
    """For each detection. One inside a crowd region is neither a hit nor this."""
    misses: NDArray[np.bool_]
    """For each line."""


def match(found: Detections, lines: Sequence[BLine], min_iou: float = MATCH_IOU) -> Match:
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


def xywh(boxes_xyxy: ArrayLike) -> NDArray[np.float64]:
    boxes = np.asarray(boxes_xyxy, np.float64).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def overlaps(found_xyxy: ArrayLike, true_xyxy: ArrayLike, crowd: ArrayLike = False) -> NDArray[np.float64]:
    """(found, true). For a `crowd` region it is the share of the found box that lies inside."""
    found, true = xywh(found_xyxy), xywh(true_xyxy)
    return np.reshape(mask.iou(found, true, np.full(len(true), crowd, np.uint8)), (len(found), len(true)))
