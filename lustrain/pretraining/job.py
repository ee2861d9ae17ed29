"""`lus pretrain`."""

import logging
import os
from collections.abc import Mapping

import pandas as pd

from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH
from lusdata.manifests.workspace import StrPath, Workspace
from lustrain.backbones.resnet import ResNet
from lustrain.data.cache import cached_frames
from lustrain.data.roles import data_rows, evenly_spaced, split_frames
from lustrain.pretraining.detco import DetCo
from lustrain.pretraining.sampler import Sampler
from lustrain.pretraining.settings import PretrainSettings
from lustrain.pretraining.task import Pretraining
from lustrain.runs.ranks import Ranks
from lustrain.runs.request import Request, Run, given
from lustrain.runs.stage import Plan, run_stage

_log = logging.getLogger(__name__)


def pretrain(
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
    """Pretrain a backbone with DetCo on the frames of `pretrain` and `train` patients, into runs/NAME.

    The preset is `standard` on a GPU and `small` on a CPU unless named. `config`, then `settings`, then the named
    options override it. An unfinished run with the same settings and data is resumed.

    >>> pretrain(workspace="study", settings={"positive_window": 0})  # doctest: +SKIP
    """
    overrides = given(settings, preset=preset, backbone=backbone, seed=seed, steps=steps, fold=fold)
    paths = os.fspath(workspace), None if config is None else os.fspath(config)
    request = Request(*paths, name, overrides, device, devices, workers, resume, overwrite)
    return run_stage(PretrainSettings, plan_pretraining, request)


def plan_pretraining(workspace: Workspace, settings: PretrainSettings) -> Plan[PretrainSettings]:
    frames = _frames(workspace, settings)
    resolved: dict[str, object] = {}
    if settings.fit_queue_to_data:
        resolved["queue_size"] = max(settings.batch_size, min(settings.queue_size, len(frames)))
    if frames["clip_id"].nunique() == 1 and not settings.same_clip_negatives:
        _log.warning("There is only one clip to pretrain on, so its own frames must serve as negatives.")
        resolved["same_clip_negatives"] = True
    settings = settings.for_frames(len(frames)).model_copy(update=resolved)

    def build(backbone: ResNet, ranks: Ranks) -> Pretraining:
        width = round(settings.cache_height * FRAME_WIDTH / FRAME_HEIGHT)
        pictures = cached_frames(workspace, frames, width, settings.cache_height)
        return Pretraining(DetCo(backbone, settings, ranks), Sampler(frames, pictures, settings, ranks))

    return Plan(settings, data_rows(frames, "pretrain"), build)


def _frames(workspace: Workspace, settings: PretrainSettings) -> pd.DataFrame:
    frames = split_frames(workspace, settings.fold)
    splits = ["pretrain", "train"] if settings.use_train_frames else ["pretrain"]
    frames = frames[frames["split"].isin(splits) & ~frames["blank"]]
    if frames.empty:
        advice = "" if settings.use_train_frames else ", or use --set use_train_frames=true"
        raise LusError(f"No {' or '.join(splits)} patient has a frame to pretrain on. Ingest and split more{advice}.")
    return evenly_spaced(frames, settings.frames_per_clip)
