"""The method's lines as boxes, with its few free numbers fitted on labelled frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lusdata.display import progress
from lusdata.geometry import Grey
from lusdata.labels.shapes import BLine
from lusdata.workspace.workspace import Workspace
from lustrain.comparison.radon.fan import Fan
from lustrain.comparison.radon.inverse import SIDE
from lustrain.comparison.radon.lines import MIN_PEAK, Candidate, find_candidates
from lustrain.data.labelled import Labelled
from lustrain.detections import MIN_SCORE, Detections
from lustrain.metrics.detection import choose_threshold, overall, tally
from lustrain.metrics.matching import overlaps

Seen = list[tuple[Fan, Candidate]]
"""A frame's candidates."""


class Extent(NamedTuple):
    """How a line becomes a box, in shares of the rectified picture."""

    width: float
    peak_widths: float
    """Times the width of the line's Radon peak, which adds to `width`."""
    below_pleura: float
    end: float


_EXTENTS = list(
    product(np.arange(1, 16, 2) / 100, (0, 0.25, 0.5, 0.75, 1), (-0.04, -0.02, 0, 0.02, 0.04), (1, 0.95, 0.9, 0.8, 0.7))
)
_RULES = list(product((0.08, 0.04, 0.02, 0.16, 1), (MIN_PEAK, 0.5, 0.75)))
"""`crossing` and `min_peak`. Where frames are too few to tell, the first is taken."""
_MOST_FRAMES_FITTED = 500
_ALONG = np.linspace(0, 1, 17)


@dataclass(frozen=True)
class RadonDetector:
    extent: Extent
    crossing: float
    min_peak: float
    threshold: float = MIN_SCORE

    @classmethod
    def fit(cls, workspace: Workspace, training: Labelled, validation: Labelled) -> Self:
        """The boxes and rules come from `training`. The threshold comes from `validation`, if that has a B-line."""
        training = training.subset(min(len(training.frames), _MOST_FRAMES_FITTED), seed=0)
        seen = _look_through(workspace, training)
        overlap = sum((_fits(own, lines) for own, lines in zip(seen, training.lines, strict=True)), start=0.0)
        extent = Extent(*map(float, _EXTENTS[np.argmax(overlap)]))
        best = max((cls(extent, *rules) for rules in _RULES), key=lambda own: own._best_f1(seen, training.lines))
        if validation.line_count:
            training, seen = validation, _look_through(workspace, validation)
        return replace(best, threshold=choose_threshold([best._select(own) for own in seen], training.lines))

    def detect(self, frames: Iterable[Grey], *, min_score: float) -> Iterator[Detections]:
        """A line's score is its persistence."""
        return (self._select(_look(frame)).at_least(min_score) for frame in frames)

    def _select(self, seen: Seen) -> Detections:
        kept = [own for own in seen if own[1].peak_share >= self.min_peak and not own[1].is_z_line(self.crossing)]
        kept.sort(key=lambda own: -own[1].persistence)
        boxes = np.reshape([_boxes(*own, [self.extent]) for own in kept], (-1, 4))
        return Detections(boxes, np.array([line.persistence for _, line in kept]))

    def _best_f1(self, seen: Sequence[Seen], lines: Sequence[Sequence[BLine]]) -> float:
        found = [self._select(own) for own in seen]
        return float(overall(tally(found, lines, choose_threshold(found, lines), [""] * len(found)))["f1"])


def _look(frame: Grey) -> Seen:
    fan = Fan.of(frame)
    return [] if fan is None else [(fan, line) for line in find_candidates(fan.rectify(frame, 2 * SIDE))]


def _look_through(workspace: Workspace, labelled: Labelled) -> list[Seen]:
    seen = []
    with progress("Fitting the model-based method", len(labelled.frames)) as advance:
        for frame in labelled.pictures(workspace):
            seen.append(_look(frame))
            advance(1)
    return seen


def _boxes(fan: Fan, line: Candidate, extents: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """For each extent, the frame's box around the line, as far as the frame shows it."""
    width, peak_widths, below_pleura, end = np.array(extents).T[..., None]
    top = line.top + below_pleura
    across, down = np.interp(_ALONG, (0, 1), line.across), top + (end - top) * _ALONG
    shown = fan.shows(fan.to_frame(across, down)) | (_ALONG == 0)
    half = (width + peak_widths * line.width) / 2
    sides = fan.to_frame(across + np.stack([-half, half]), down).clip(fan.area[:2], fan.area[2:])
    sides = np.where(shown[..., None], sides, np.nan)
    return np.hstack([np.nanmin(sides, axis=(0, 2)), np.nanmax(sides, axis=(0, 2))])


def _fits(seen: Seen, lines: Sequence[BLine]) -> NDArray[np.float64]:
    """For each of the extents, the sum over the labels of their best IoU with a candidate."""
    true = [line.box_xyxy for line in lines if not line.crowd]
    if not (seen and true):
        return np.zeros(len(_EXTENTS))
    each = [overlaps(_boxes(*own, _EXTENTS), true) for own in seen]
    return np.asarray(np.max(each, axis=0).sum(axis=1))
