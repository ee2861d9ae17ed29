"""Detections set against labelled B-lines: hits and misses, their ratios, average precision and the threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lusdata.boxes import MATCH_IOU, box_iou, match_greedily
from lusdata.labels.shapes import BLine
from lusdata.statistics.bootstrap import Values, divide, or_none
from lustrain.detections import DEFAULT_THRESHOLD, MIN_SCORE, Detections

STRICT_IOU = 0.75
THRESHOLDS = np.arange(round(100 * MIN_SCORE), 100) / 100
"""The confidences among which the operating threshold is chosen, and at which the precision-recall curve is drawn."""

_COCO_IOUS: list[float] = np.linspace(0.5, 0.95, 10).tolist()
_COCO_RECALLS = np.linspace(0, 1, 101)
_COCO_MOST_DETECTIONS = 100
_PLATEAU_MISTAKES = 0.6
"""Among N lines, one mistake lowers F1 by about 0.5 / N of its value. This allows one, and not two."""
_ENOUGH_LINES = 20
"""Fewer labelled lines than this are too few to be believed in full."""


class Match(NamedTuple):
    """One frame's outcome. A detection inside a crowd region is neither a hit nor a false alarm."""

    hits: NDArray[np.bool_]
    """For each detection, as is `false_alarms`."""
    false_alarms: NDArray[np.bool_]
    misses: NDArray[np.bool_]
    """For each labelled line."""


def match(found: Detections, lines: Sequence[BLine], min_iou: float = MATCH_IOU) -> Match:
    """Match one to one: by falling confidence, each detection takes the free line that it overlaps most."""
    crowd = np.array([line.crowd for line in lines], bool)
    iou = box_iou(found.boxes_xyxy, [line.box_xyxy for line in lines], crowd)
    hits, misses = np.zeros(len(iou), bool), ~crowd
    for detection, line in match_greedily(iou * ~crowd, min_iou, confidences=found.scores):
        hits[detection], misses[line] = True, False
    return Match(hits, ~hits & (iou[:, crowd] < min_iou).all(axis=1), misses)


class Counts(NamedTuple):
    """Hits, false alarms and missed lines, for each frame, threshold or resample. An undefined ratio is NaN."""

    tp: NDArray[Any]
    fp: NDArray[Any]
    fn: NDArray[Any]

    def total(self) -> "Counts":
        return Counts(*np.sum(self, axis=1))

    def ratios(self) -> dict[str, Values]:
        """By their names in `Metrics`."""
        tp, fp, fn = self
        shares = {name: divide(tp, trials) for name, trials in self.trials().items()}
        return shares | {"f1": divide(2 * tp, 2 * tp + fp + fn)}

    def trials(self) -> dict[str, Values]:
        """Three of the ratios are the share of hits among these."""
        return {"precision": self.tp + self.fp, "recall": self.tp + self.fn, "accuracy": self.tp + self.fp + self.fn}


@dataclass(frozen=True)
class Metrics:
    """The figures for a set of frames. A ratio is None where it would divide by zero."""

    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    accuracy: float | None
    """The paper's: TP / (TP + FP + FN)."""
    f1: float | None
    ap: float | None
    """COCO's average precision, over IoU 0.5 to 0.95 and all confidences."""
    ap50: float | None
    ap75: float | None


class Matches:
    """Many frames' detections, matched once for each IoU asked for. `found` and `lines` have an entry for each frame.

    A weaker detection never takes a line from a stronger one, so the same matches serve every threshold.
    """

    def __init__(self, found: Sequence[Detections], lines: Sequence[Sequence[BLine]]) -> None:
        self.lines = np.array([sum(not line.crowd for line in labelled) for labelled in lines], int)
        """How many each frame has."""
        confidences = np.array([confidence for frame in found for confidence in frame.scores])
        frames = np.array([number for number, frame in enumerate(found) for _ in frame.scores], int)
        # From here on, arrays have an entry for each detection, by falling confidence.
        order = np.argsort(-confidences, kind="stable")
        self._confidences, self._frames = confidences[order], frames[order]
        self._place_in_frame = order - frames.searchsorted(self._frames)

        @cache
        def outcomes(iou: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
            by_frame = [match(*frame, iou) for frame in zip(found, lines, strict=True) if len(frame[0].scores)]
            hits = np.array([hit for frame in by_frame for hit in frame.hits], bool)
            false_alarms = np.array([false_alarm for frame in by_frame for false_alarm in frame.false_alarms], bool)
            return hits[order], false_alarms[order]

        self._outcomes = outcomes

    def counts(self, threshold: ArrayLike, iou: float = MATCH_IOU) -> Counts:
        """Each frame's counts, at one threshold for all or at one for each frame."""
        kept = self._confidences >= np.broadcast_to(threshold, self.lines.shape)[self._frames]
        tp, fp = (np.bincount(self._frames[kept & kind], minlength=len(self.lines)) for kind in self._outcomes(iou))
        return Counts(tp, fp, self.lines - tp)

    def curve(self, iou: float = MATCH_IOU) -> Counts:
        """The counts over all frames, at each of `THRESHOLDS`."""
        tp, fp = ((self._confidences[kind] >= THRESHOLDS[:, None]).sum(axis=1) for kind in self._outcomes(iou))
        return Counts(tp, fp, self.lines.sum() - tp)

    def average_precision(self, weights: Values) -> Values:
        """COCO's AP, AP50 and AP75, of shape (resamples, 3), for `weights` of shape (resamples, frames).

        pycocotools gives the same figures, but cannot weigh frames, which the intervals need.
        """
        lines = weights @ self.lines
        weights = weights[:, self._frames] * (self._place_in_frame < _COCO_MOST_DETECTIONS)
        by_iou = {}
        for iou in _COCO_IOUS:
            hit, false_alarm = self._outcomes(iou)
            tp, fp = weights[:, hit].cumsum(axis=1), (weights * false_alarm).cumsum(axis=1)[:, hit]
            envelope = np.maximum.accumulate(np.nan_to_num(divide(tp, tp + fp))[:, ::-1], axis=1)[:, ::-1]
            recalls_reached = np.diff(_COCO_RECALLS.searchsorted(divide(tp, lines[:, None]), "right"), prepend=0)
            by_iou[iou] = divide((envelope * recalls_reached).sum(axis=1), len(_COCO_RECALLS) * (lines > 0))
        return np.column_stack([np.mean(list(by_iou.values()), axis=0), by_iou[MATCH_IOU], by_iou[STRICT_IOU]])

    def metrics(self, threshold: ArrayLike) -> Metrics:
        total = self.counts(threshold).total()
        figures = [*total.ratios().values(), *self.average_precision(np.ones((1, len(self.lines))))[0]]
        return Metrics(*map(int, total), *map(or_none, figures))


def measure(found: Sequence[Detections], lines: Sequence[Sequence[BLine]], threshold: float) -> Metrics:
    """The figures for these frames. The counts take detections at `threshold` or above, and AP takes all."""
    return Matches(found, lines).metrics(threshold)


def choose_threshold(
    found: Sequence[Detections], lines: Sequence[Sequence[BLine]], usual: float = DEFAULT_THRESHOLD
) -> float:
    """`best_threshold`, but a few lines cannot move it far: each allows 0.025 from `usual`, and 20 allow any."""
    count = line_count(lines)
    reach = 1.0 if count >= _ENOUGH_LINES else 0.5 * count / _ENOUGH_LINES
    allowed = THRESHOLDS[np.abs(THRESHOLDS - usual) <= reach + 1e-9]
    return float(np.clip(best_threshold(found, lines, usual), allowed[0], allowed[-1]))


def best_threshold(
    found: Sequence[Detections], lines: Sequence[Sequence[BLine]], usual: float = DEFAULT_THRESHOLD
) -> float:
    """The middle one of the thresholds whose F1 is within about one mistake of the best, or `usual` if nothing hits.

    On a few frames the very best threshold hugs one detection's confidence, and would not suit other patients.
    """
    matches = Matches(found, lines)
    if not matches.counts(-np.inf).tp.any():
        return usual
    f1 = matches.curve().ratios()["f1"]
    plateau = THRESHOLDS[f1 >= f1.max() * (1 - _PLATEAU_MISTAKES / matches.lines.sum())]
    return float(plateau[len(plateau) // 2])


def chance_margin(lines: Sequence[Sequence[BLine]]) -> float:
    """By how much one score may beat another on these few lines by luck: about one line's worth, and none from 20."""
    return max(0.0, 1 / line_count(lines) - 1 / _ENOUGH_LINES)


def line_count(lines: Iterable[Sequence[BLine]]) -> int:
    """How many B-lines these frames have, leaving out crowd regions."""
    return sum(not line.crowd for labelled in lines for line in labelled)
