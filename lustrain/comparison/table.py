"""From the cells' detections to means over seeds and paired intervals."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lustrain.comparison.arms import Arm, contrasts
from lustrain.comparison.cells import Cell, Scores
from lustrain.comparison.cohort import Cohort
from lustrain.comparison.folder import FORMAT_VERSION
from lustrain.comparison.settings import Shared
from lustrain.data.labelled import by_labeller_kind
from lustrain.metrics.bootstrap import Bootstrap, auc
from lustrain.metrics.detection import measure, overall, ratios, tally

_RATIOS = ["precision", "recall", "accuracy", "f1", "f1_75"]
_METRICS = ["tp", "fp", "fn", *_RATIOS, "ap", "clip_auc"]


@dataclass(frozen=True, eq=False)
class Comparison:
    """In the tables, `labels` is the number of labelled training frames, 0 for all, and NaN is an undefined value."""

    folder: Path
    table: pd.DataFrame
    """For each `labels` and `arm`, each metric's mean over the seeds, and as METRIC_sd its standard deviation."""
    differences: pd.DataFrame
    """For each `labels`, `question`, `arm`, `against` and `metric`: `difference`, and its 95% `low` and `high`."""
    by_seed: pd.DataFrame
    """The metrics for each `labels`, `arm` and `seed`."""
    settings: dict[str, dict[str, Any]]
    """By stage."""
    seeds: int
    folds: int
    """0 where the split's test patients were used."""
    patients: int
    frames: int
    lines: int
    frame_labels: dict[str, int]
    """Test frames by who labelled them: `human`, `model` or `unknown`."""
    clips: int
    clip_labels: dict[str, int]
    clip_frames: int

    @property
    def model_labelled(self) -> bool:
        return "model" in self.frame_labels or "model" in self.clip_labels

    def to_json(self) -> dict[str, Any]:
        """What table.json holds: no path, since runs/ lies outside private/."""
        values = {own.name: getattr(self, own.name) for own in fields(self) if own.name != "folder"}
        tables = {name: own for name, own in values.items() if isinstance(own, pd.DataFrame)}
        values |= {name: json.loads(own.to_json(orient="records")) for name, own in tables.items()}
        return {"format_version": FORMAT_VERSION, "model_labelled": self.model_labelled, **values}


def tabulate(
    folder: Path, scores: Mapping[Cell, Scores], cohort: Cohort, links: pd.DataFrame, shared: Shared, clip_frames: int
) -> Comparison:
    """Folds are pooled first, each at its own threshold. Then come the means over seeds."""
    arms, budgets = list(dict.fromkeys(c.arm for c in scores)), list(dict.fromkeys(c.labels for c in scores))
    seeds, judge = len({cell.seed for cell in scores}), _Judge(cohort, links)
    rows: list[dict[str, Any]] = []
    differences: list[dict[str, Any]] = []
    for labels in budgets:
        measured: dict[Arm, list[dict[str, float]]] = {arm: [] for arm in arms}
        resampled: dict[Arm, list[pd.DataFrame]] = {arm: [] for arm in arms}
        for arm, seed in product(arms, range(seeds)):
            metrics, resamples = judge.measure([scores[Cell(seed, fold, labels, arm)] for fold in cohort.folds])
            measured[arm].append(metrics)
            resampled[arm].append(resamples)
            rows.append({"labels": labels, "arm": arm.name, "seed": seed, **metrics})
        for (question, arm, against), (metric, bootstrap) in product(contrasts(arms), judge.bootstraps.items()):
            gaps = [a[metric] - b[metric] for a, b in zip(measured[arm], measured[against], strict=True)]
            drawn = [a[metric] - b[metric] for a, b in zip(resampled[arm], resampled[against], strict=True)]
            low, high = np.clip(bootstrap.seeds_interval(gaps, np.mean(drawn, axis=0)) or (np.nan, np.nan), -1, 1)
            differences.append(
                {"labels": labels, "question": question, "arm": arm.name, "against": against.name, "metric": metric}
                | {"difference": np.mean(gaps), "low": low, "high": high}
            )
    by_seed = pd.DataFrame(rows)
    groups = by_seed.groupby(["labels", "arm"], sort=False)[_METRICS]
    test, clips = judge.test, judge.clips
    return Comparison(
        folder,
        table=groups.mean().join(groups.std().add_suffix("_sd")).reset_index(),
        differences=pd.DataFrame(
            differences, columns=["labels", "question", "arm", "against", "metric", "difference", "low", "high"]
        ),
        by_seed=by_seed,
        settings=shared.layers(),
        seeds=seeds,
        folds=0 if None in cohort.folds else len(cohort.folds),
        patients=len({*test.frames["patient_id"], *clips["patient_id"]}),
        frames=len(test.frames),
        lines=test.line_count,
        frame_labels=by_labeller_kind(test.frames),
        clips=len(clips),
        clip_labels=by_labeller_kind(clips),
        clip_frames=clip_frames,
    )


class _Judge:
    """Measures every arm on the same resamples of patients, which pairs their differences."""

    def __init__(self, cohort: Cohort, links: pd.DataFrame) -> None:
        self.test, self.clips = cohort.test, cohort.clips
        self.bootstraps = dict.fromkeys(_RATIOS, Bootstrap(self.test.frames["patient_id"], links))
        if self.clips["has_b_lines"].nunique() == 2:
            self.bootstraps["clip_auc"] = Bootstrap(self.clips["patient_id"], links)

    def measure(self, by_fold: Sequence[Scores]) -> tuple[dict[str, float], pd.DataFrame]:
        """The metrics, and those with an interval in each resample."""
        # Each fold has its own threshold, so it is applied before the folds are joined.
        kept = [own.at_least(scores.threshold) for scores in by_fold for own in scores.found]
        tallies = tally(kept, self.test.lines, 0, self.test.frames["patient_id"])
        ap = measure([own for scores in by_fold for own in scores.found], self.test.lines, 1).ap
        metrics: dict[str, float] = {name: int(tallies[name].sum()) for name in ("tp", "fp", "fn")}
        metrics.update(zip(_RATIOS, overall(tallies)[_RATIOS], strict=True))
        resamples = ratios(self.bootstraps["f1"].totals(tallies))
        clip_auc = np.nan
        if bootstrap := self.bootstraps.get("clip_auc"):
            rated = np.concatenate([scores.clip_scores for scores in by_fold]), self.clips["has_b_lines"]
            clip_auc = float(auc(*rated))
            resamples["clip_auc"] = bootstrap.resample(lambda weights: auc(*rated, weights), self.clips["patient_id"])
        return metrics | {"ap": ap or 0.0, "clip_auc": clip_auc}, resamples
