"""From one clip's frames to its count of B-lines. Prediction and evaluation both use this."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from lusdata.geometry import Grey
from lusdata.preprocess.frames import is_blank
from lustrain.detections import Detections
from lustrain.prediction.clip_score import Thumbnail, clip_probability, thumbnail
from lustrain.prediction.detector import TrainedDetector
from lustrain.prediction.shapes import Shape, shape_of
from lustrain.prediction.tracks import Tracks, link

SCORING_VERSION = 1
"""Goes up whenever the same weights give another count or probability, so that no folder mixes the two."""


@dataclass(frozen=True)
class FrameResult:
    found: Detections
    """At or above the operating threshold."""
    shapes: list[Shape]
    thumbnail: Thumbnail
    blank: bool


@dataclass(frozen=True)
class ClipResult:
    frames: list[FrameResult]
    tracks: Tracks
    probability: float
    """That the clip has any B-lines."""

    @property
    def count(self) -> int:
        """The most persistent lines in any one frame."""
        return self.tracks.count

    @property
    def key_frame_index(self) -> int:
        """Of the frames that reach the count, the one whose persistent lines are clearest."""
        persistent = (self.tracks.persistent[ids] for ids in self.tracks.ids)
        clearness = [frame.found.scores[kept].sum() for frame, kept in zip(self.frames, persistent, strict=True)]
        return int(np.where(self.tracks.visible == self.count, clearness, -1).argmax())

    @property
    def confluent(self) -> bool:
        """Whether a persistent line is confluent in most of its frames."""
        votes = [1 if shape.confluent else -1 for frame in self.frames for shape in frame.shapes]
        return bool((self.tracks.persistent & (np.bincount(np.concatenate(self.tracks.ids), votes) > 0)).any())


def count_lines(
    detector: TrainedDetector, frames: Iterable[Grey], *, frame_rate_hz: float | None, scan_width_px: float
) -> ClipResult:
    """Detect the lines in each frame, follow them through the clip, and count them.

    A frame that repeats, as in a frozen or looped video, goes through the network once.
    """
    hashes: list[bytes] = []
    waiting: deque[tuple[bytes, Grey]] = deque()

    def distinct_frames() -> Iterator[Grey]:
        seen = set()
        for frame in frames:
            hashes.append(pixels := hashlib.sha256(frame.data).digest())
            if pixels not in seen:
                seen.add(pixels)
                waiting.append((pixels, frame))
                yield frame

    by_hash = {}
    for found in detector.detect(distinct_frames(), masks=True):
        pixels, frame = waiting.popleft()
        shapes = [
            shape_of(box, None if found.masks is None else found.masks[row], frame, scan_width_px)
            for row, box in enumerate(found.boxes_xyxy)
        ]
        by_hash[pixels] = FrameResult(replace(found, masks=None), shapes, thumbnail(frame), is_blank(frame))
    results = [by_hash[pixels] for pixels in hashes]
    detections, thumbnails = [result.found for result in results], [result.thumbnail for result in results]
    tracks = link([found.boxes_xyxy for found in detections], frame_rate_hz)
    return ClipResult(results, tracks, clip_probability(detections, thumbnails, frame_rate_hz))
