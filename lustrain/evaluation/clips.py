"""Running a detector over labelled frames and rated clips."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import pandas as pd

from lusdata.display import progress
from lusdata.geometry import Grey
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import Rated
from lustrain.data.roles import evenly_spaced, read_pictures
from lustrain.detections import MIN_SCORE, Detections
from lustrain.prediction.clip_score import mean_confidence
from lustrain.prediction.counting import count_lines
from lustrain.prediction.detector import TrainedDetector


class Finder(Protocol):
    """A trained detector, or the model-based method."""

    def detect(self, frames: Iterable[Grey], *, min_score: float) -> Iterator[Detections]: ...


def pictures_by_clip(workspace: Workspace, frames: pd.DataFrame, task: str) -> Iterator[Iterator[Grey]]:
    """The pictures of these frames, which must be in clip order, a clip at a time and under a progress bar."""
    with progress(task, len(frames)) as advance:
        for _, rows in frames.groupby("clip_id", sort=False):
            yield read_pictures(workspace, rows)
            advance(len(rows))


def count_clips(workspace: Workspace, detector: TrainedDetector, rated: Rated) -> pd.DataFrame:
    """A row for each rated clip, with the `b_line_score` and `b_line_count` that prediction gives it."""
    clips = rated.clips.merge(workspace.read(CLIPS, ["clip_id", "frame_rate_hz", "area_xyxy", "scale"]))
    results = []
    for pictures, clip in zip(
        pictures_by_clip(workspace, rated.frames, "Scoring clips"), clips.to_dict("records"), strict=True
    ):
        rate_hz = None if pd.isna(clip["frame_rate_hz"]) else clip["frame_rate_hz"]
        width_px = (clip["area_xyxy"][2] - clip["area_xyxy"][0]) * clip["scale"]
        result = count_lines(detector, pictures, frame_rate_hz=rate_hz, scan_width_px=width_px)
        results.append((result.probability, result.count))
    return clips.join(pd.DataFrame(results, columns=["b_line_score", "b_line_count"], dtype=float))


def mean_confidences(workspace: Workspace, detector: Finder, rated: Rated, *, frames_per_clip: int) -> pd.DataFrame:
    """A row for each rated clip, whose `b_line_score` is the mean confidence in so many evenly spaced frames."""
    clips = pictures_by_clip(workspace, evenly_spaced(rated.frames, frames_per_clip), "Scoring clips")
    confidences = [mean_confidence(list(detector.detect(pictures, min_score=MIN_SCORE))) for pictures in clips]
    return rated.clips.assign(b_line_score=confidences)
