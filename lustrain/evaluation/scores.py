"""Every figure for a set of labelled frames and rated clips, with its interval."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lustrain.data.labelled import Labelled
from lustrain.detections import Detections
from lustrain.metrics.bootstrap import FEWEST_PATIENTS, Bootstrap, Interval, Values, auc
from lustrain.metrics.detection import STRICT_IOU, Metrics, average_precision, measure, overall, ratios, tally
from lustrain.metrics.matching import MATCH_IOU

_NOT_RECORDED = "not recorded"
_SHARES = {
    "precision": ["tp", "fp"],
    "recall": ["tp", "fn"],
    "accuracy": ["tp", "fp", "fn"],
    "accuracy_75": ["tp75", "fp75", "fn75"],
}
"""Each is the share that its first count has in all of them."""


@dataclass(frozen=True)
class Scores(Metrics):
    """A figure is None where nothing measures it."""

    f1_75: float | None
    count_error: float | None
    """The mean absolute difference between a frame's numbers of detections and of lines."""
    count_bias: float | None
    """The mean signed difference: above 0, the detector counts too many."""
    frames: int
    patients: int
    """Those with labelled frames."""
    clip_auc: float | None
    clip_count_error: float | None
    clip_count_bias: float | None
    rated_clips: int
    positive_clips: int
    counted_clips: int
    """Rated clips whose rating gives a count."""
    rated_patients: int
    intervals: dict[str, Interval]
    """95%, by the figure's name. It lacks those that the patients are too few, or too alike, to give."""


@dataclass(frozen=True)
class Findings:
    """What a detector found, beside what it should have."""

    labelled: Labelled
    found: list[Detections]
    ranked: pd.DataFrame
    threshold: float
    clips: pd.DataFrame
    links: pd.DataFrame

    def scores(self) -> Scores:
        return self._scores(np.arange(len(self.found)), self.clips)

    def scores_by(self, column: str) -> dict[str, Scores]:
        of_frames, of_clips = (table[column].fillna(_NOT_RECORDED) for table in (self.labelled.frames, self.clips))
        return {
            name: self._scores(np.flatnonzero(of_frames == name), self.clips[of_clips == name])
            for name in sorted({*of_frames, *of_clips})
        }

    def _scores(self, rows: np.ndarray[Any, Any], clips: pd.DataFrame) -> Scores:
        found, lines = [self.found[row] for row in rows], [self.labelled.lines[row] for row in rows]
        patient_ids = self.labelled.frames["patient_id"].to_numpy()
        tallies = tally(found, lines, self.threshold, patient_ids[rows])
        excess = (clips["b_line_count"] - clips["rated_count"]).dropna()
        figures: dict[Any, Any] = overall(tallies)[["f1_75", "count_error", "count_bias"]].to_dict() | {
            "clip_auc": auc(clips["b_line_score"], clips["has_b_lines"]),
            "clip_count_error": excess.abs().mean(),
            "clip_count_bias": excess.mean(),
        }
        intervals: dict[str, Interval | None] = {}
        if len(rows):
            bootstrap, ranked = Bootstrap(tallies.index, self.links), self.ranked[self.ranked["frame"].isin(rows)]
            intervals |= _tally_intervals(bootstrap, tallies)
            intervals |= _ap_intervals(bootstrap, ranked.assign(patient_id=patient_ids[ranked["frame"]]))
        if len(clips):
            intervals["clip_auc"] = _auc_interval(Bootstrap(clips["patient_id"], self.links), clips)
        if len(excess):
            sums = pd.DataFrame({"clip_count_error": excess.abs(), "clip_count_bias": excess, "clips": 1})
            bootstrap = Bootstrap(clips["patient_id"][excess.index], self.links)
            totals = bootstrap.totals(sums.groupby(clips["patient_id"]).sum())
            intervals |= {name: bootstrap.interval(totals[name] / totals["clips"]) for name in sums.columns[:2]}
        return Scores(
            **asdict(measure(found, lines, self.threshold)),
            **{name: None if np.isnan(value) else float(value) for name, value in figures.items()},  # type: ignore[arg-type]
            frames=len(rows),
            patients=len(tallies),
            rated_clips=len(clips),
            positive_clips=int(clips["has_b_lines"].sum()),
            counted_clips=len(excess),
            rated_patients=clips["patient_id"].nunique(),
            intervals={name: interval for name, interval in intervals.items() if interval},
        )


def _tally_intervals(bootstrap: Bootstrap, tallies: pd.DataFrame) -> dict[str, Interval | None]:
    totals = bootstrap.totals(tallies)
    resampled = ratios(totals)
    intervals = {name: bootstrap.interval(resampled[name]) for name in ("count_error", "count_bias")}
    for name, counts in _SHARES.items():
        trials = tallies[counts].sum(axis="columns")
        intervals[name] = bootstrap.share_interval(
            tallies[counts[0]].sum() / max(1, trials.sum()),
            totals[counts[0]] / totals[counts].sum(axis="columns"),
            trials=trials.sum(),
            patients=bootstrap.count(trials.index[trials > 0]),
        )
    # F1 is 2 a / (1 + a) of the accuracy a, so it takes its interval from there.
    for name, ends in (("f1", intervals["accuracy"]), ("f1_75", intervals.pop("accuracy_75"))):
        intervals[name] = ends and (2 * ends[0] / (1 + ends[0]), 2 * ends[1] / (1 + ends[1]))
    return intervals


def _ap_intervals(bootstrap: Bootstrap, ranked: pd.DataFrame) -> dict[str, Interval | None]:
    if bootstrap.count(ranked.loc[ranked["outcome"] != "false alarm", "patient_id"]) < FEWEST_PATIENTS:
        return {}
    by_iou: dict[object, Values] = {
        iou: bootstrap.resample(partial(average_precision, own), own["patient_id"])
        for iou, own in ranked.groupby("iou")
    }
    resampled = {"ap": np.mean(list(by_iou.values()), axis=0), "ap50": by_iou[MATCH_IOU], "ap75": by_iou[STRICT_IOU]}
    return {name: bootstrap.interval(values) for name, values in resampled.items()}


def _auc_interval(bootstrap: Bootstrap, clips: pd.DataFrame) -> Interval | None:
    """An AUC varies no more than a share of as many trials as the rarer class has patients (Birnbaum and Klose)."""
    area, positive = partial(auc, clips["b_line_score"], clips["has_b_lines"]), clips["has_b_lines"]
    return bootstrap.share_interval(
        float(area()),
        bootstrap.resample(area, clips["patient_id"]),
        trials=positive.sum() * (~positive).sum(),
        patients=min(bootstrap.count(clips.loc[side, "patient_id"]) for side in (positive, ~positive)),
    )
