"""Counts, the paper's four ratios, and COCO's average precision."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lustrain.data.labelled import Line
from lustrain.detection.detections import Detections
from lustrain.detection.overlap import xywh
from lustrain.evaluation.matching import match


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


def measure(found: Sequence[Detections], lines: Sequence[Sequence[Line]], threshold: float) -> Metrics:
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


def _average_precision(found: Sequence[Detections], lines: Sequence[Sequence[Line]]) -> list[float]:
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
