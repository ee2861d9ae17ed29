"""What a report reads of a run's folder and of a folder of predictions, which `lustrain` writes."""

import json
import logging
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.disk import file_sha256
from lusdata.errors import LusError
from lusdata.manifests.predictions import CLIPS_FILE, SCORED_CLIPS, read_model_record
from lusdata.manifests.schemas import WEIGHTS_FILE
from lusdata.statistics.bootstrap import Interval
from lusdata.study.status import RunStage
from lusdata.workspace.workspace import Workspace

_HELD_OUT = ("evaluation", "evaluation-all")
"""The folders of the evaluations whose patients did not shape the model."""

_log = logging.getLogger(__name__)


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())


class Figures(_Stored):
    """An evaluation's figures for a group of frames and clips. Those not named here are in `model_extra`."""

    model_config = ConfigDict(extra="allow")

    patients: int
    frames: int
    tp: int
    fp: int
    fn: int
    rated_patients: int
    rated_clips: int
    positive_clips: int
    intervals: dict[str, Interval]


class StoredEvaluation(Figures):
    split: str
    fold: int | None
    threshold: float
    iou: float
    labels: dict[str, int]
    ratings: dict[str, int]
    weights_sha256: str
    by_source: dict[str, Figures]
    by_scanner: dict[str, Figures]
    cautions: list[str]


class _Role(_Stored):
    frames: int
    patients: int


class _Data(_Stored):
    pretrain: _Role | None = None
    train: _Role | None = None
    val: _Role | None = None


class _Invocation(_Stored):
    device: str
    versions: dict[str, str | None]


class _Summary(_Stored):
    weights: str
    threshold: float
    threshold_from: str


class _Backbone(_Stored):
    description: str = Field(alias="from")
    sha256: str | None


class StoredProvenance(_Stored):
    architecture: str
    seed: int
    steps: int
    backbone: _Backbone
    data: _Data
    invocations: list[_Invocation] = Field(alias="sittings", min_length=1)
    summary: _Summary


@dataclass(frozen=True)
class Training:
    """How a detector was trained."""

    provenance: StoredProvenance
    settings: dict[str, Any]
    origins: list[str]
    """In words: where its backbone's weights came from, then where those did, and so on."""
    pretraining: dict[str, Any] | None
    """The settings of the run that made the backbone, if the workspace still has it."""


@dataclass(frozen=True)
class Detector:
    name: str
    weights_sha256: str
    training: Training | None
    """None for a detector from elsewhere."""
    evaluation: StoredEvaluation | None
    curve: pd.DataFrame | None
    """Precision and recall by IoU and threshold."""
    others_evaluated: int
    """The workspace's other detectors that have figures on held-out patients."""


@dataclass(frozen=True)
class Predicted:
    """A folder of predictions."""

    folder: Path
    clips: pd.DataFrame
    weights_sha256: str | None
    """A trained detector's. None where the built-in model counted alone."""
    built_in_sha256: str | None
    old_rule: bool


def read_predictions(folder: Path) -> Predicted:
    model = read_model_record(folder)
    columns = ["clip_id", "source_sha256", "n_frames", "probe", "frame_rate_hz", "b_line_count", "blank"]
    clips = SCORED_CLIPS.read(folder / CLIPS_FILE, columns)
    return Predicted(folder, clips, model.weights_sha256, model.built_in_sha256, model.old_rule)


def choose_detector(workspace: Workspace, name: str | None, predicted: Predicted | None) -> Detector | None:
    """The run of this name. With none: that of the predictions, or else `finetune`, or else the only one."""
    found = {run.name: sha256 for run in sorted(workspace.runs.glob("*/")) if (sha256 := _detector_sha256(run))}
    if name is not None and name not in found:
        remedy = Advice(f"Name one of {', '.join(found)}.") if found else Advice("Run {} first.", Command.FINETUNE)
        raise LusError(f"{workspace.runs} has no finished detector called {name!r}.", remedy)
    # A comparison called `table` names its runs `table.seed0...`.
    own = [run for run in found if not (workspace.runs / run.partition(".")[0] / "comparison.json").exists()]
    behind = [run for run, sha256 in found.items() if predicted and sha256 == predicted.weights_sha256]
    usual = [run for run in own if run == RunStage.FINETUNE or len(own) == 1]
    if not (chosen := name or next(iter([*behind, *usual]), None)):
        if own:
            sentence = "There are several detectors: {}. Name the one to report with {}."
            _log.warning(Advice(sentence, ", ".join(own), Option("model", Placeholder("RUN"))))
        return None
    evaluated = {run: one for run in {*own, chosen} if (one := _evaluation(workspace.runs / run, found[run]))}
    evaluation, curve = evaluated.pop(chosen, (None, None))
    return Detector(chosen, found[chosen], _training(workspace.runs / chosen), evaluation, curve, len(evaluated))


def _detector_sha256(run: Path) -> str | None:
    """None unless the run is a finished detector. One from elsewhere is known only by its evaluation."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (run / WEIGHTS_FILE).exists():
            stage = json.loads((run / "provenance.json").read_bytes())["stage"]
            return file_sha256(run / WEIGHTS_FILE) if stage == RunStage.FINETUNE else None
        for path in (run / folder / "metrics.json" for folder in _HELD_OUT):
            if path.exists() and not (run / "provenance.json").exists():
                return StoredEvaluation.read(path).weights_sha256
    return None


def _evaluation(run: Path, weights_sha256: str) -> tuple[StoredEvaluation, pd.DataFrame | None] | None:
    for folder in (run / name for name in _HELD_OUT if (run / name / "metrics.json").exists()):
        try:
            evaluation, curve = StoredEvaluation.read(folder / "metrics.json"), folder / "precision_recall.csv"
            if evaluation.weights_sha256 == weights_sha256:
                columns = ["iou", "threshold", "precision", "recall"]
                return evaluation, pd.read_csv(curve, usecols=columns, dtype=float) if curve.exists() else None
        except (OSError, ValueError):
            _log.warning(Advice("{} cannot be read. Run {} again.", folder, Command.EVALUATE(run.name)))
    return None


def _training(run: Path) -> Training | None:
    if not (run / WEIGHTS_FILE).exists():
        return None
    try:
        provenance = StoredProvenance.read(run / "provenance.json")
        origins = [provenance.backbone.description]
        if (record := run / "training_data.json").exists():
            origins = json.loads(record.read_bytes())["lineage"]
        backbones = (
            weights.parent
            for weights in run.parent.glob(f"*/{WEIGHTS_FILE}")
            if origins[0] == f"the run {weights.parent.name}" and file_sha256(weights) == provenance.backbone.sha256
        )
        pretraining = next((_settings(backbone).get(RunStage.PRETRAIN) for backbone in backbones), None)
        return Training(provenance, _settings(run)[RunStage.FINETUNE], origins, pretraining)
    except (OSError, ValueError, LookupError, TypeError) as error:
        problem = f"{run} is not a whole run folder: its provenance or settings cannot be read."
        raise LusError(problem, "Restore them, or name another run with {}.", Option("model")) from error


def _settings(run: Path) -> dict[str, Any]:
    return tomllib.loads((run / "settings.toml").read_text(encoding="utf-8"))
