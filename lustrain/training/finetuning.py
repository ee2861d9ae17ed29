"""Fine-tuning, as the training loop sees it: validation, the best weights and the operating threshold."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.labels.shapes import BLine
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import labelled_frames
from lustrain.data.roles import data_rows
from lustrain.detections import MIN_SCORE
from lustrain.metrics.detection import DEFAULT_THRESHOLD, Metrics, choose_threshold, measure
from lustrain.models.backbone import ResNet
from lustrain.models.faster_rcnn.model import Detector
from lustrain.models.ranks import Ranks
from lustrain.prediction.detector import TrainedDetector
from lustrain.runs.stage_settings import FinetuneSettings
from lustrain.training.cache import cached_frames
from lustrain.training.labelled_batches import Sampler
from lustrain.training.loader import Arrays
from lustrain.training.request import Request, Run, given
from lustrain.training.stage import Plan, run_stage


class Finetuning:
    def __init__(
        self,
        model: Detector,
        sampler: Sampler,
        validation_lines: Sequence[Sequence[BLine]],
        validation_frames: Callable[[], Iterable[Grey]],
    ) -> None:
        self.model, self._sampler = model, sampler
        self._lines, self._frames = validation_lines, validation_frames
        self._keeps_best = bool(validation_lines) and model.settings.keep == "best"
        self._best = {name: tensor.clone() for name, tensor in model.state_dict().items()} if self._keeps_best else {}
        self._best_merit = torch.tensor(-1.0, dtype=torch.float64)
        self.kept = self._best | {"best_merit": self._best_merit}

    def draw(self, step: int) -> Arrays:
        return self._sampler.draw(step)

    def review(self, recent: Mapping[str, float]) -> dict[str, float]:
        """The best weights have the highest sum of COCO AP and F1: on a few frames, either alone picks by chance."""
        if not self._lines:
            return {}
        metrics = self._validate()[1]
        ap = metrics.ap or 0.0
        merit = ap + (metrics.f1 or 0.0)
        if self._keeps_best and merit >= self._best_merit:
            self._best_merit.fill_(merit)
            for name, tensor in self.model.state_dict().items():
                self._best[name].copy_(tensor)
        return {"validation/f1": metrics.f1 or 0.0, "validation/ap50": metrics.ap50 or 0.0, "validation/ap": ap}

    def finish(self, recent: Mapping[str, float]) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
        if self._keeps_best:
            self.model.load_state_dict(self._best)
        wanted = self.model.settings.threshold
        summary: dict[str, Any] = {
            "loss": recent["loss"],
            "weights": "best" if self._keeps_best else "last",
            "threshold": DEFAULT_THRESHOLD if wanted == "validation" else wanted,
            "threshold_from": "settings" if wanted != "validation" else "validation" if self._lines else "default",
            "validation": None,
        }
        if self._lines:
            threshold, metrics = self._validate()
            summary |= {"threshold": threshold, "validation": asdict(metrics)}
        return self.model.state_dict(), summary

    def _validate(self) -> tuple[float, Metrics]:
        """In float32, as `lus evaluate` will run, so that the threshold means the same there."""
        found = list(TrainedDetector(self.model.eval(), MIN_SCORE).detect(self._frames()))
        self.model.train()
        wanted = self.model.settings.threshold
        threshold = choose_threshold(found, self._lines) if wanted == "validation" else wanted
        return threshold, measure(found, self._lines, threshold)


_log = logging.getLogger(__name__)


def finetune(
    *,
    workspace: StrPath = ".",
    preset: str | None = None,
    config: StrPath | None = None,
    name: str | None = None,
    backbone: StrPath | None = None,
    seed: int | None = None,
    steps: int | None = None,
    fold: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    devices: int = 1,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Train the B-line detector on the labelled frames of `train` and `pretrain` patients, into runs/NAME.

    `backbone` is the workspace's `pretrain` run unless it is `imagenet`, `random`, another run's name, or the path of
    a run folder or a safetensors file. The other options are those of `pretrain`.

    >>> finetune(workspace="study", backbone="imagenet", settings={"box_loss": "smooth_l1"})  # doctest: +SKIP
    """
    overrides = given(settings, preset=preset, backbone=backbone, seed=seed, steps=steps, fold=fold)
    paths = os.fspath(workspace), None if config is None else os.fspath(config)
    request = Request(*paths, name, overrides, device, devices, workers, resume, overwrite)
    return run_stage(FinetuneSettings, plan_finetuning, request)


def plan_finetuning(workspace: Workspace, settings: FinetuneSettings) -> Plan[FinetuneSettings]:
    labelled = labelled_frames(workspace, settings.fold)
    training = labelled.within(["pretrain", "train"]).subset(settings.labelled_frames, settings.seed)
    validation = labelled.within(["val"])
    if not training.line_count:
        raise LusError(
            f"The training patients have {len(training.frames)} reviewed frames and no labelled B-line. "
            "`lus labels select` picks frames to label, and `lus labels import PATH` reads the labels."
        )
    if not validation.line_count:
        validation = labelled.within([])
        threshold = DEFAULT_THRESHOLD if settings.threshold == "validation" else settings.threshold
        _log.warning(
            "No validation patient has a labelled B-line, so the last weights are kept, with a threshold of %g.",
            threshold,
        )
    outlines = any(line.polygons for lines in training.lines for line in lines)
    settings = settings.for_frames(len(training.frames)).model_copy(update={"masks": settings.masks and outlines})

    def build(backbone: ResNet, ranks: Ranks) -> Finetuning:
        pictures = cached_frames(workspace, training.frames, settings.input_width, settings.input_height)
        return Finetuning(
            Detector(backbone, settings, ranks.own_sub_batches(settings.sub_batches)),
            Sampler(training.lines, pictures, settings, ranks),
            validation.lines,
            lambda: validation.pictures(workspace),
        )

    return Plan(settings, pd.concat([data_rows(training.frames, "train"), data_rows(validation.frames, "val")]), build)
