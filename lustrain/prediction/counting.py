"""From one clip's frames to its count of B-lines. Prediction and evaluation both use this."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lusdata.geometry import FRAME, FRAME_WIDTH, Grey, Rect
from lusdata.manifests.predictions import NotAssessable
from lusdata.sources.clip import ProbeShape
from lustrain.prediction.built_in.model import BeamMaps, built_in_model
from lustrain.prediction.built_in.network_input import BEAMS, Floats
from lustrain.prediction.detected_lines import DetectedLines, Line, detect_lines
from lustrain.prediction.detector import TrainedDetector
from lustrain.prediction.marks import Mark, Moment, find_marks, shows_a_clear_line
from lustrain.prediction.moments import DistinctFrames, MomentReader, Moments
from lustrain.prediction.probability import clip_probability
from lustrain.prediction.shapes import shape_under, span_of
from lustrain.prediction.tracks import link

_LEAST_PLEURA = 0.08
"""The share of the scan's width in which a moment must show pleura to be counted."""
_LEAST_MOMENTS = 0.3
"""The share of a clip's moments that must be so, and show some of it as a clear line."""
_LEAST_SUPPORT = 0.1
"""A detector's line is left out where the built-in network gives its beams a lower probability than this."""
_STEADY_S = 0.3
"""The count is the highest that holds for most of some stretch this long, and of at least three moments."""


@dataclass(frozen=True)
class ClipResult:
    n_frames: int
    source: Moments | None
    """None for a blank clip."""
    moments: list[Moment]
    key_moment: int | None
    """Where the count is taken. None if the clip cannot be assessed."""
    probability: float
    """That the clip has any B-lines."""
    detected: DetectedLines | None = None
    """If a trained detector was used too."""

    @property
    def not_assessable(self) -> NotAssessable | None:
        if self.key_moment is not None:
            return None
        return NotAssessable.NO_PLEURA if self.source else NotAssessable.BLANK

    @property
    def counted(self) -> Moment | None:
        return None if self.key_moment is None else self.moments[self.key_moment]

    @property
    def count(self) -> int | None:
        return None if self.counted is None else self.counted.count

    @property
    def key_frame_index(self) -> int:
        if self.source is None:
            return 0
        return int(self.source.frame_indices[len(self.moments) // 2 if self.key_moment is None else self.key_moment])

    def moment_of(self, frame_index: int) -> Moment | None:
        """None for a blank or odd frame."""
        number = self.source.of_frame[frame_index] if self.source else -1
        return self.moments[number] if number >= 0 else None

    def marked_lines(self, frame_index: int) -> list[Line]:
        """The lines of this frame, the most confident first. Those that are not persistent are not counted."""
        if not (self.source and (moment := self.moment_of(frame_index))):
            return []
        marks = sorted(moment.marks, key=lambda mark: -mark.confidence)
        shapes = (shape_under(self.source.fan, moment, mark.span) for mark in marks)
        return [
            Line(shape.box_xyxy, mark.confidence, shape, mark.confluent, mark.track, mark.persistent)
            for mark, shape in zip(marks, shapes, strict=True)
        ]


def count_lines(
    frames: Iterable[Grey],
    *,
    frame_rate_hz: float | None,
    area: Rect = FRAME,
    probe: ProbeShape | None = None,
    detector: TrainedDetector | None = None,
) -> ClipResult:
    """Find the pleura and the B-lines with the built-in model, add those that `detector` finds, and count them."""
    distinct, reader = DistinctFrames(frames), MomentReader(area, probe)
    pictures = map(reader.add, distinct)
    detected = detect_lines(detector, pictures, distinct.order, frame_rate_hz) if detector else None
    deque(pictures, maxlen=0)  # Without a detector, nothing has gone through them yet.
    if (source := reader.moments(distinct.order, frame_rate_hz)) is None:
        return ClipResult(len(distinct.order), None, [], None, 0.0, detected)
    return count_moments(source, built_in_model().read(source.pictures), detected)


def count_moments(source: Moments, maps: BeamMaps, detected: DetectedLines | None = None) -> ClipResult:
    moments = find_marks(maps)
    probability = clip_probability(maps, source.pictures, detected.mean_confidence if detected else None)
    if detected:
        moments = [
            moment.including(_as_marks(source, detected.by_frame[index], covered))
            for moment, index, covered in zip(moments, source.frame_indices, maps.covered, strict=True)
        ]
    seen = [sum(space.width for space in moment.rib_spaces) >= _LEAST_PLEURA for moment in moments]
    assessable = np.mean(seen & shows_a_clear_line(maps)) >= _LEAST_MOMENTS
    moments = [moment if assessable and shows else Moment() for moment, shows in zip(moments, seen, strict=True)]
    moments = _tracked(moments, source.rate_hz)
    key_moment = _key_moment(moments, source.rate_hz) if assessable else None
    return ClipResult(len(source.of_frame), source, moments, key_moment, probability, detected)


def _as_marks(source: Moments, lines: Iterable[Line], covered: Floats) -> list[Mark]:
    marks = (
        Mark(span_of(source.fan, line.shape), line.confluent, line.confidence) for line in lines if line.persistent
    )
    beams = (np.arange(BEAMS) + 0.5) / BEAMS
    return [
        mark
        for mark in marks
        if (covered[abs(beams - mark.span.middle) <= mark.span.width / 2 + 1 / BEAMS] > _LEAST_SUPPORT).any()
    ]


def _tracked(moments: Sequence[Moment], rate_hz: float) -> list[Moment]:
    boxes = [np.array([(m.span.start, 0, m.span.end, 1) for m in moment.marks]).reshape(-1, 4) for moment in moments]
    tracks = link([box * FRAME_WIDTH for box in boxes], rate_hz)
    return [
        replace(
            moment,
            marks=tuple(
                replace(mark, track=track, persistent=bool(tracks.persistent[track]))
                for mark, track in zip(moment.marks, ids.tolist(), strict=True)
            ),
        )
        for moment, ids in zip(moments, tracks.ids, strict=True)
    ]


def _key_moment(moments: Sequence[Moment], rate_hz: float) -> int:
    """The clearest of the moments that show the highest steady count."""
    counts = np.array([moment.count for moment in moments])
    length = min(len(counts), max(3, round(_STEADY_S * rate_hz) | 1))
    stretches = np.lib.stride_tricks.sliding_window_view(np.pad(counts, (0, length - 1), mode="wrap"), length)
    steady = np.sort(stretches, axis=1)[:, (length - 1) // 2].max()
    clearness = [
        sum(mark.confidence for mark in moment.marks if mark.persistent) + sum(s.width for s in moment.rib_spaces)
        for moment in moments
    ]
    return int(np.where(counts == steady, clearness, -1).argmax())
