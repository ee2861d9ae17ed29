"""Running a detector over labelled frames and rated clips."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import pandas as pd

from lusdata.display import progress
from lusdata.geometry import Grey
from lusdata.ingestion.tasks import PreparedClip
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import Rated
from lustrain.data.roles import evenly_spaced, read_pictures
from lustrain.detections import MIN_SCORE, Detections
from lustrain.prediction.counting import count_lines
from lustrain.prediction.detected_lines import mean_confidence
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
    clips = rated.clips.reset_index(drop=True)
    stored = {clip["clip_id"]: clip for clip in CLIPS.records(workspace.read(CLIPS))}
    results = []
    for pictures, clip_id in zip(
        pictures_by_clip(workspace, rated.frames, "Counting clips"), clips["clip_id"], strict=True
    ):
        clip = PreparedClip.of_row(stored[clip_id])
        area = clip.placement.area_on_frame(clip.area)
        result = count_lines(pictures, frame_rate_hz=clip.frame_rate_hz, area=area, probe=clip.probe, detector=detector)
        results.append((result.probability, result.count))
    return clips.join(pd.DataFrame(results, columns=["b_line_score", "b_line_count"], dtype=float))


def mean_confidences(workspace: Workspace, detector: Finder, rated: Rated, *, frames_per_clip: int) -> pd.DataFrame:
    """A row for each rated clip, whose `b_line_score` is the mean confidence in so many evenly spaced frames."""
    clips = pictures_by_clip(workspace, evenly_spaced(rated.frames, frames_per_clip), "Counting clips")
    confidences = [mean_confidence(list(detector.detect(pictures, min_score=MIN_SCORE))) for pictures in clips]
    return rated.clips.assign(b_line_score=confidences)
