"""Scoring whole clips."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import pandas as pd

from lusdata.display import progress
from lusdata.geometry import Grey
from lusdata.manifests.frames import read_frame
from lusdata.manifests.schemas import CLIPS, RATINGS
from lusdata.workspace.workspace import Workspace
from lustrain.data.rated import Rated
from lustrain.detections import MIN_SCORE, Detections
from lustrain.prediction.clip_score import clip_score, mean_confidence
from lustrain.prediction.detector import TrainedDetector
from lustrain.prediction.tracks import link

_ABOUT_A_CLIP = ["clip_id", "patient_id", "source", "scanner", "has_b_lines", "labeller_kind"]


class Finder(Protocol):
    def detect(self, frames: Iterable[Grey], *, min_score: float) -> Iterator[Detections]: ...


def detect_clips(
    workspace: Workspace, detector: Finder, frames: pd.DataFrame
) -> Iterator[tuple[str, list[Detections]]]:
    """Each clip's id, with what is found from MIN_SCORE up in those of its frames that are given."""
    with progress("Scoring clips", len(frames)) as advance:
        for clip_id, own in frames.groupby("clip_id"):
            pictures = map(read_frame, (workspace.root / path for path in own["path"]), own["sha256"])
            yield str(clip_id), list(detector.detect(pictures, min_score=MIN_SCORE))
            advance(len(own))


def score_clips(workspace: Workspace, detector: Finder, rated: Rated, *, frames_per_clip: int) -> pd.DataFrame:
    """A row for each rated clip, with a `b_line_score` from the detections alone, in so many evenly spaced frames."""
    frames = rated.thinned(frames_per_clip).frames
    scores = {clip_id: mean_confidence(found) for clip_id, found in detect_clips(workspace, detector, frames)}
    return _table(frames, b_line_score=scores)


def score_and_count(
    workspace: Workspace, detector: TrainedDetector, rated: Rated, ratings: pd.DataFrame
) -> pd.DataFrame:
    """A row for each rated clip, with the score and count that `lus predict` gives and the mean `rated_count`."""
    rates_hz = workspace.read(CLIPS, ["clip_id", "frame_rate_hz"]).dropna().set_index("clip_id")["frame_rate_hz"]
    scores, counts = {}, {}
    for clip_id, found in detect_clips(workspace, detector, rated.frames):
        boxes = [own.at_least(detector.threshold).boxes_xyxy for own in found]
        rate_hz = rates_hz.get(clip_id)
        scores[clip_id], counts[clip_id] = clip_score(found, rate_hz), link(boxes, rate_hz).count
    rated_counts = ratings.groupby("clip_id")["b_line_count"].mean().dropna().to_dict()
    return _table(rated.frames, b_line_score=scores, b_line_count=counts, rated_count=rated_counts)


def deciding_ratings(workspace: Workspace, rated: Rated) -> pd.DataFrame:
    """The rows of `ratings` that the clips' verdicts came from."""
    ratings = workspace.read(RATINGS).dropna(subset=["has_b_lines", "b_line_count"], how="all")
    return ratings.merge(rated.frames[["clip_id", "labeller_kind"]].drop_duplicates())


def _table(frames: pd.DataFrame, **by_clip: Mapping[Any, float]) -> pd.DataFrame:
    clips = frames.drop_duplicates("clip_id", ignore_index=True)[_ABOUT_A_CLIP]
    return clips.assign(**{name: clips["clip_id"].map(values).astype(float) for name, values in by_clip.items()})
