"""Running the detector over one staged clip."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from lusdata.ingestion.receipts import Written
from lusdata.ingestion.writing import read_raw_frames
from lusdata.manifests.table import Record
from lustrain.detections import MIN_SCORE, Detections
from lustrain.prediction.clip_score import clip_score
from lustrain.prediction.detector import TrainedDetector
from lustrain.prediction.shapes import Shape, shape_of
from lustrain.prediction.tracks import Tracks, link

_CHUNK_FRAMES = 28
_MOST_THREADS = 8
"""More would only wait for Python's lock."""


@dataclass(frozen=True)
class Reading:
    """What was found in a clip. The lists have an entry for each frame."""

    lines: list[Detections]
    """At or above the operating threshold."""
    shapes: list[list[Shape]]
    tracks: Tracks
    score: float

    @property
    def key_frame(self) -> int:
        """Of the frames that reach the count, the one whose lasting lines are clearest."""
        lasting = [self.tracks.persistent[ids] for ids in self.tracks.ids]
        clearness = np.array([own.scores[kept].sum() for own, kept in zip(self.lines, lasting, strict=True)])
        return int(np.where(self.tracks.visible == self.tracks.count, clearness, -1).argmax())

    def columns(self) -> Record:
        """The clip's results, as `clips` has them."""
        ids = np.concatenate(self.tracks.ids)
        votes = np.bincount(ids, [1 if shape.confluent else -1 for own in self.shapes for shape in own])
        return {
            "b_line_count": self.tracks.count,
            "b_line_score": self.score,
            "confluent": bool((self.tracks.persistent & (votes > 0)).any()),
            "key_frame_index": self.key_frame,
        }


@contextmanager
def network_threads(detector: TrainedDetector) -> Iterator[tuple[Executor, int]]:
    """Threads that each take their own frames through the network, and how many there are.

    That beats PyTorch's threads within each small layer, which all wait whenever a decoder has one's core. On a GPU,
    some threads resize and trace outlines while another's frames are on the device.
    """
    cores, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    threads = min(cores, _MOST_THREADS)
    if next(detector.model.parameters()).is_cuda:
        threads = max(threads, 2)
    executor = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(max(1, cores // threads),))
    cv2.setNumThreads(1)
    try:
        yield executor, threads
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
        cv2.setNumThreads(opencv_threads)


def read_clip(
    detector: TrainedDetector, threads: Executor, folder: Path, written: Written, frame_rate_hz: float | None
) -> Reading:
    """A frame that repeats, as in a frozen or looped video, goes through the network once."""
    hashes = written.frames.hashes
    first: dict[str, int] = {}
    for index, pixels in enumerate(hashes):
        first.setdefault(pixels, index)
    distinct = list(first.values())
    chunks = (distinct[start : start + _CHUNK_FRAMES] for start in range(0, len(distinct), _CHUNK_FRAMES))
    work = partial(_read_frames, detector, folder, written.area.width * written.placement.scale)
    results = dict(zip(first, (result for chunk in threads.map(work, chunks) for result in chunk), strict=True))
    found = [results[pixels][0] for pixels in hashes]
    lines = [own.at_least(detector.threshold) for own in found]
    tracks = link([own.boxes_xyxy for own in lines], frame_rate_hz)
    score = clip_score(found, frame_rate_hz)
    return Reading(lines, [results[pixels][1] for pixels in hashes], tracks, score)


def _read_frames(
    detector: TrainedDetector, folder: Path, scan_width: float, indices: Sequence[int]
) -> list[tuple[Detections, list[Shape]]]:
    frames = list(read_raw_frames(folder, indices))
    everything = detector.detect(frames, min_score=MIN_SCORE, masks=True)
    results = []
    for frame, found in zip(frames, everything, strict=True):
        lines = found.at_least(detector.threshold)
        shapes = [
            shape_of(box, None if lines.masks is None else lines.masks[row], frame, scan_width)
            for row, box in enumerate(lines.boxes_xyxy)
        ]
        results.append((replace(found, masks=None), shapes))
    return results
