"""Counts, the paper's four ratios, and COCO's average precision."""

import contextlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lusdata.labels.shapes import BLine
from lustrain.detections import MIN_SCORE, Detections
from lustrain.metrics.bootstrap import Values, divide
from lustrain.metrics.matching import MATCH_IOU, match, xywh


@dataclass(frozen=True)
class Metrics:
    """A ratio is None where it would divide by zero."""

    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    accuracy: float | None
    """The paper's: TP / (TP + FP + FN)."""
    f1: float | None
    ap: float | None
    """COCO's, over IoU 0.5 to 0.95 and all scores."""
    ap50: float | None
    ap75: float | None


def measure(found: Sequence[Detections], lines: Sequence[Sequence[BLine]], threshold: float) -> Metrics:
    """`found` and `lines` have one entry for each frame. The counts take scores at `threshold` or above."""
    matches = [match(own.at_least(threshold), true) for own, true in zip(found, lines, strict=True)]
    tp = sum(int(one.hits.sum()) for one in matches)
    fp = sum(int(one.false_alarms.sum()) for one in matches)
    fn = sum(int(one.misses.sum()) for one in matches)
    ap, ap50, ap75 = _average_precision(found, lines) if tp + fn else (None, None, None)
    return Metrics(
        tp,
        fp,
        fn,
        precision=_ratio(tp, tp + fp),
        recall=_ratio(tp, tp + fn),
        accuracy=_ratio(tp, tp + fp + fn),
        f1=_ratio(2 * tp, 2 * tp + fp + fn),
        ap=ap,
        ap50=ap50,
        ap75=ap75,
    )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _average_precision(found: Sequence[Detections], lines: Sequence[Sequence[BLine]]) -> list[float]:
    true = [
        {"image_id": frame, "bbox": xywh(line.box_xyxy)[0].tolist(), "iscrowd": int(line.crowd)}
        for frame, own in enumerate(lines)
        for line in own
    ]
    detected = [
        {"image_id": frame, "bbox": box.tolist(), "score": score}
        for frame, own in enumerate(found)
        for box, score in zip(xywh(own.boxes_xyxy), own.scores, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        judge = COCOeval(_coco(len(lines), true), _coco(len(lines), detected), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    return [float(value) for value in judge.stats[:3]]


def _coco(frames: int, boxes: list[dict[str, Any]]) -> COCO:
    """Built directly, since `loadRes` fails on no results. Ids start at 1: pycocotools takes 0 for "unmatched"."""
    coco = COCO()
    coco.dataset = {
        "images": [{"id": frame} for frame in range(frames)],
        "categories": [{"id": 1}],
        "annotations": [
            box | {"id": number, "category_id": 1, "area": box["bbox"][2] * box["bbox"][3]}
            for number, box in enumerate(boxes, 1)
        ],
    }
    coco.createIndex()
    return coco


STRICT_IOU = 0.75


def tally(
    found: Sequence[Detections], lines: Sequence[Sequence[BLine]], threshold: float, patient_ids: Iterable[str]
) -> pd.DataFrame:
    """Each patient's sums, indexed by patient. All but `threshold` have one entry for each frame.

    Columns: `frames`; `tp`, `fp` and `fn` at IoU 0.5; `tp75`, `fp75` and `fn75` at IoU 0.75; and `miscounted`, the
    absolute difference between a frame's numbers of detections and of lines.
    """
    rows = []
    for own, true in zip(found, lines, strict=True):
        matches = [match(own.at_least(threshold), true, iou) for iou in (MATCH_IOU, STRICT_IOU)]
        rows.append([int(part.sum()) for one in matches for part in (one.hits, one.false_alarms, one.misses)])
    table = pd.DataFrame(rows, pd.Index(patient_ids, name="patient_id"), ["tp", "fp", "fn", "tp75", "fp75", "fn75"])
    return table.assign(frames=1, miscounted=(table["fp"] - table["fn"]).abs()).groupby("patient_id").sum()


def ratios(totals: pd.DataFrame) -> pd.DataFrame:
    """For each row of summed tallies. NaN where a ratio would divide by zero."""
    tp, fp, fn, tp75, fp75, fn75 = (totals[name] for name in ("tp", "fp", "fn", "tp75", "fp75", "fn75"))
    columns = {
        "precision": divide(tp, tp + fp),
        "recall": divide(tp, tp + fn),
        "accuracy": divide(tp, tp + fp + fn),
        "f1": divide(2 * tp, 2 * tp + fp + fn),
        "f1_75": divide(2 * tp75, 2 * tp75 + fp75 + fn75),
        "count_error": divide(totals["miscounted"], totals["frames"]),
        "count_bias": divide(fp - fn, totals["frames"]),
    }
    return pd.DataFrame(columns, totals.index)


def overall(tallies: pd.DataFrame) -> "pd.Series[float]":
    """The ratios over all patients."""
    return ratios(tallies.sum().to_frame().T).iloc[0]


_COCO_IOUS = np.arange(50, 100, 5) / 100
_COCO_RECALLS = np.linspace(0, 1, 101)
_THRESHOLDS = np.arange(round(100 * MIN_SCORE), 100) / 100


def rank(found: Sequence[Detections], lines: Sequence[Sequence[BLine]]) -> pd.DataFrame:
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


DEFAULT_THRESHOLD = 0.5
_GRID = np.arange(5, 100) / 100


def choose_threshold(found: Sequence[Detections], lines: Sequence[Sequence[BLine]]) -> float:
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
