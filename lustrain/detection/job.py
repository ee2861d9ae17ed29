"""`lus finetune`."""

import logging
import os
from collections.abc import Mapping

import pandas as pd

from lusdata.errors import LusError
from lusdata.manifests.workspace import StrPath, Workspace
from lustrain.backbones.resnet import ResNet
from lustrain.data.cache import cached_frames
from lustrain.data.labelled import labelled_frames
from lustrain.data.roles import data_rows
from lustrain.detection.detector import Detector
from lustrain.detection.sampler import Sampler
from lustrain.detection.settings import FinetuneSettings
from lustrain.detection.task import Finetuning
from lustrain.evaluation.threshold import DEFAULT_THRESHOLD
from lustrain.runs.ranks import Ranks
from lustrain.runs.request import Request, Run, given
from lustrain.runs.stage import Plan, run_stage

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
