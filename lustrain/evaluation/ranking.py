"""Detections ranked by score: the precision-recall curve, and average precision under resampling."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lustrain.data.labelled import Line
from lustrain.detection.detections import MIN_SCORE, Detections
from lustrain.evaluation.bootstrap import Values, divide
from lustrain.evaluation.matching import MATCH_IOU, match
from lustrain.evaluation.tallies import STRICT_IOU

_COCO_IOUS = np.arange(50, 100, 5) / 100
_COCO_RECALLS = np.linspace(0, 1, 101)
_THRESHOLDS = np.arange(round(100 * MIN_SCORE), 100) / 100


def rank(found: Sequence[Detections], lines: Sequence[Sequence[Line]]) -> pd.DataFrame:
    """At each of COCO's IoUs, a row for each hit and false alarm by falling score, then one for each missed line."""
    rows = []
    for frame, (own, true) in enumerate(zip(found, lines, strict=True)):
        for iou in _COCO_IOUS:
            one = match(own, true, iou)
            rows += [(iou, frame, score, "hit") for score in own.scores[one.hits]]
            rows += [(iou, frame, score, "false alarm") for score in own.scores[one.false_alarms]]
            rows += [(iou, frame, -1.0, "miss")] * int(one.misses.sum())
    ranked = pd.DataFrame(rows, columns=["iou", "frame", "score", "outcome"])
    return ranked.astype({"frame": int, "score": float}).sort_values("score", ascending=False, kind="stable")


def average_precision(ranked: pd.DataFrame, weights: Values) -> Values:
    """COCO's, from the rows of one IoU, for each row of `weights`. pycocotools cannot weigh frames."""
    hit, false_alarm = ((ranked["outcome"] == outcome).to_numpy() for outcome in ("hit", "false alarm"))
    lines = weights[:, ~false_alarm].sum(axis=1)
    tp, fp = weights[:, hit].cumsum(axis=1), (weights * false_alarm).cumsum(axis=1)[:, hit]
    precision = np.maximum.accumulate(np.nan_to_num(divide(tp, tp + fp))[:, ::-1], axis=1)[:, ::-1]
    recalls_reached = np.diff(_COCO_RECALLS.searchsorted(divide(tp, lines[:, None]), "right"), prepend=0)
    return divide((precision * recalls_reached).sum(axis=1), len(_COCO_RECALLS) * (lines > 0))


def curve(ranked: pd.DataFrame) -> pd.DataFrame:
    """Counts, precision and recall at each threshold in steps of 0.01, for IoU 0.5 and 0.75."""
    parts = []
    for iou in (MATCH_IOU, STRICT_IOU):
        own = ranked[ranked["iou"] == iou]
        hits, false_alarms = (np.sort(own.loc[own["outcome"] == kind, "score"]) for kind in ("hit", "false alarm"))
        tp, fp = (len(scores) - scores.searchsorted(_THRESHOLDS) for scores in (hits, false_alarms))
        lines = len(own) - len(false_alarms)
        counts = {"iou": iou, "threshold": _THRESHOLDS, "tp": tp, "fp": fp, "fn": lines - tp}
        parts.append(pd.DataFrame(counts | {"precision": divide(tp, tp + fp), "recall": divide(tp, lines)}))
    return pd.concat(parts, ignore_index=True)
