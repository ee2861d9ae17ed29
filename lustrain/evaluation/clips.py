"""Scoring whole clips."""

from collections.abc import Iterator

import pandas as pd

from lusdata.manifests.frames import read_frame
from lusdata.manifests.workspace import Workspace
from lusdata.progress import progress
from lustrain.data.rated import Rated
from lustrain.detection.trained import MIN_SCORE, Detections, TrainedDetector

_ABOUT_A_CLIP = ["clip_id", "patient_id", "source", "scanner", "has_b_lines", "labeller_kind"]


def detect_clips(
    workspace: Workspace, detector: TrainedDetector, frames: pd.DataFrame
) -> Iterator[tuple[str, list[Detections]]]:
    """Each clip's id, with what is found from MIN_SCORE up in those of its frames that are given."""
    with progress("Scoring clips", len(frames)) as advance:
        for clip_id, own in frames.groupby("clip_id"):
            pictures = map(read_frame, (workspace.root / path for path in own["path"]), own["sha256"])
            yield str(clip_id), list(detector.detect(pictures, min_score=MIN_SCORE))
            advance(len(own))


def score_clips(
    workspace: Workspace, detector: TrainedDetector, rated: Rated, *, frames_per_clip: int | None = None
) -> pd.DataFrame:
    """A row for each rated clip, with its `b_line_score` from every frame, or from so many evenly spaced ones."""
    frames = (rated if frames_per_clip is None else rated.thinned(frames_per_clip)).frames
    scores = {clip_id: detector.clip_score(found) for clip_id, found in detect_clips(workspace, detector, frames)}
    clips = frames.drop_duplicates("clip_id", ignore_index=True)[_ABOUT_A_CLIP]
    return clips.assign(b_line_score=clips["clip_id"].map(scores).astype(float))
