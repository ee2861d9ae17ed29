"""From a call of `pretrain` or `finetune` to its finished run."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from lusdata.advice import Advice, Option
from lusdata.disk import StrPath
from lusdata.display import Displayed
from lusdata.errors import LusError
from lusdata.wording import count
from lusdata.workspace.runs import with_fingerprints
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import refuse_seen
from lustrain.models import hardware
from lustrain.models.backbone import Backbone, build_backbone
from lustrain.models.ranks import Ranks
from lustrain.runs.card import CARD, refresh_card
from lustrain.runs.folder import PROVENANCE, SETTINGS, WEIGHTS, RunFolder, default_name
from lustrain.runs.provenance import Speed
from lustrain.runs.settings import Layer, Preset, Settings, Stage
from lustrain.runs.stage_settings import FinetuneSettings, PretrainSettings
from lustrain.training.initial_weights import START_COPY, InitialWeights, find_initial_weights, has_layer4
from lustrain.training.loop import Loop
from lustrain.training.processes import launch
from lustrain.training.recording import is_this_run, open_run, refuse_if_finished
from lustrain.training.trainer import Task, Trainer

_GPU_LOADER_THREADS = 3
"""On a CPU there are none, since they would only take a core from the step."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The arguments of `pretrain` or `finetune`, with those that are settings gathered in `overrides`."""

    workspace: StrPath
    config: StrPath | None
    name: str | None
    overrides: Layer
    device: str
    devices: int
    workers: int | None
    resume: bool
    overwrite: bool


@dataclass(frozen=True)
class Plan[S: Settings]:
    """What a stage would do with a workspace's data. Making one reads no frame and writes nothing."""

    data: pd.DataFrame
    """The frames that it would use, as rows of the run's data record."""
    fitted: Layer
    """The values of the settings that depend on that data."""
    build: Callable[[Backbone, S, Ranks], Task]


@dataclass(frozen=True)
class Run(Displayed):
    """A finished run. It can be passed wherever its folder can."""

    folder: Path
    stage: str
    preset: str
    fold: int | None
    backbone: str
    """What the backbone started from, in words."""
    steps: int
    frames: int
    """The number of patients' frames that this stage learnt from."""
    patients: int
    simulated_frames: int
    """The number of simulated frames that it drew on besides."""
    summary: Mapping[str, Any]
    """For pretraining, each level's loss and accuracy; for fine-tuning, the threshold and validation metrics."""

    def __fspath__(self) -> str:
        return str(self.folder)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        stored = folder.provenance()
        learnt_from = stored.data.pretrain if stored.stage is Stage.PRETRAIN else stored.data.train
        if not (stored.steps and stored.summary):
            raise LusError(f"{folder.path} holds weights, but its {PROVENANCE} is that of an unfinished run.")
        return cls(
            folder=folder.path,
            stage=stored.stage.value,
            preset=stored.preset,
            fold=stored.fold,
            backbone=stored.backbone.description,
            steps=stored.steps,
            frames=learnt_from.frames if learnt_from else 0,
            patients=learnt_from.patients if learnt_from else 0,
            simulated_frames=folder.settings(FinetuneSettings).simulated_frames
            if stored.stage is Stage.FINETUNE
            else 0,
            summary=stored.summary.to_json(),
        )


def overrides(settings: Mapping[str, object] | None, **options: StrPath | int | None) -> dict[str, Any]:
    """The settings that a call gives: `settings`, and over them those of its `options` that are not None."""
    values = {**(settings or {}), **{key: value for key, value in options.items() if value is not None}}
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}


def default_preset(device: torch.device) -> Preset:
    return "standard" if device.type == "cuda" else "small"


def run_stage[S: Settings](kind: type[S], make_plan: Callable[[Workspace, S], Plan[S]], request: Request) -> Run:
    """Check the request, then train here or in one new process for each device. `kind` is the stage's settings."""
    ranks, workspace = Ranks.from_environment(request.device), Workspace.open(request.workspace)
    folder, layers = _folder_and_layers(kind, workspace, request)
    asked = kind.resolve(layers, default_preset=default_preset(ranks.device))
    if request.resume and folder.finished:
        _log.info("%s has already finished, so there is nothing to resume.", folder.path)
        if ranks.leads:
            finish_card(folder)
        return Run.read(folder)
    lacks_only_card = folder.finished and not request.overwrite and not (folder.path / CARD).exists()
    if not (request.overwrite or lacks_only_card):
        refuse_if_finished(folder)
    _check_request(request, asked, ranks)
    if request.devices > 1 and not lacks_only_card:
        launch(partial(run_stage, kind, make_plan, replace(request, devices=1)), request.devices, ranks.device)
        return Run.read(folder)

    plan = make_plan(workspace, asked)
    architecture, initial = _find_backbone(workspace, folder, asked, named={key for layer in layers for key in layer})
    ranks.join()
    # This is the one place where settings are changed. From here on they are as settings.toml will record them.
    settings = asked.model_copy(
        update={
            **plan.fitted,
            "precision": ranks.common_precision(asked.precision),
            "architecture": architecture,
            "backbone": initial.name or f"./{START_COPY}",
            "backbone_sha256": initial.sha256,
            "frozen_stages": asked.frozen_stages if initial.tensors else 0,  # Random weights are not worth keeping.
        }
    )
    workspace.folder("runs")
    data = pd.concat([plan.data, initial.seen], ignore_index=True).drop_duplicates(["role", "frame_id"])
    data = with_fingerprints(workspace, data)
    if lacks_only_card:
        ranks.leader_does(partial(finish_card, folder))
        if not is_this_run(folder, settings, data):
            refuse_if_finished(folder)
    else:
        _train(folder, request, replace(plan, data=data), settings, initial, ranks)
    return Run.read(folder)


def finish_card(folder: RunFolder) -> None:
    """Write the card of a run that was killed between its weights and its card."""
    if not (folder.path / CARD).exists():
        refresh_card(folder)


def build_task[S: Settings](plan: Plan[S], settings: S, tensors: Mapping[str, torch.Tensor], ranks: Ranks) -> Task:
    """Weights that `tensors` lacks are drawn on the CPU from the seed, so they are the same on every device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        backbone = build_backbone(settings)
        backbone.load_state_dict(tensors, strict=False)  # They may hold a layer4 that this run leaves out.
        backbone.freeze(settings.frozen_stages)
        return plan.build(backbone, settings, ranks)


def _folder_and_layers[S: Settings](
    kind: type[S], workspace: Workspace, request: Request
) -> tuple[RunFolder, list[Layer]]:
    """The run's folder, and the settings that lie over the preset: a resumed run's, the file's and the call's."""
    layers = [kind.read(Path(request.config)) if request.config else {}, request.overrides]
    fold = {**layers[0], **layers[1]}.get("fold")
    folder = RunFolder.named(workspace, default_name(kind.stage, fold) if request.name is None else request.name)
    if request.resume and (folder.path / SETTINGS).exists():
        layers.insert(0, folder.settings(kind).model_dump(exclude_none=True))
    return folder, layers


def _check_request(request: Request, settings: Settings, ranks: Ranks) -> None:
    devices = Option("devices")
    if request.resume and request.overwrite:
        raise LusError(Advice("Pass either {} or {}.", Option("resume", True), Option("overwrite", True)))
    if request.devices < 1 or not 0 <= (request.workers or 0) <= 256:
        raise LusError(Advice("{} must be at least 1, and {} from 0 to 256.", devices, Option("workers")))
    if request.devices > 1 and ranks.count > 1:
        raise LusError("torchrun or SLURM has already started one process for each device.", "Leave {} out.", devices)
    hardware.check_devices(ranks.device, request.devices)
    hardware.pick_precision(settings.precision, ranks.device)
    settings.check_batch(max(request.devices, ranks.count))


def _find_backbone(
    workspace: Workspace, folder: RunFolder, settings: Settings, *, named: set[str]
) -> tuple[str, InitialWeights]:
    """The run's architecture and initial weights. Weights that it must not or cannot start from are refused.

    `named` holds the settings that were given, and not taken from the preset.
    """
    backbone = default_name(Stage.PRETRAIN, settings.fold) if settings.backbone == "pretrain" else settings.backbone
    earlier, option = RunFolder.find(workspace, backbone), Option("backbone")
    skipped_pretraining = settings.backbone == "pretrain" and "backbone" not in named and not earlier.path.exists()
    # Pretraining is optional in the presets where it would itself start from ImageNet weights.
    if skipped_pretraining and PretrainSettings.resolve([{"preset": settings.preset}]).backbone == "imagenet":
        _log.info("There is no run called %s, so the backbone starts from ImageNet weights.", backbone)
        backbone = "imagenet"
    # On Windows and macOS, names that differ in case are one folder.
    both_exist = folder.path.exists() and earlier.path.exists()
    if folder.path == earlier.path or (both_exist and folder.path.samefile(earlier.path)):
        problem = f"{folder.path.name} cannot start from its own backbone."
        raise LusError(problem, "Pass another {} or {}.", Option("name"), option)
    # The default preset goes by the device, and the earlier run may have had another device or network.
    architecture = settings.architecture
    if "architecture" not in named and (earlier.path / PROVENANCE).exists():
        stored = earlier.provenance()
        if "preset" not in named or stored.preset == settings.preset:
            architecture = stored.architecture
    initial = find_initial_weights(workspace, backbone, architecture)
    who = f"The backbone ({initial.origin})"
    if settings.backbone_sha256 and settings.backbone_sha256 != initial.sha256:
        problem = f"{who} is no longer the one that these settings were made with."
        raise LusError(problem, "Name it with {} to use it as it is now.", option)
    if initial.tensors and settings.uses_layer4 and not has_layer4(initial.tensors, architecture):
        remedy = "Pass another {}, or fine-tune with {} or with {} and `strides` up to 16."
        shorter = Option("preset", "small"), Option("settings", {"last_layer": 3})
        raise LusError(f"{who} has no layer4.", remedy, option, *shorter)
    refuse_seen(workspace, initial.seen, fold=settings.fold, who=who)
    return architecture, initial


def _train[S: Settings](
    folder: RunFolder, request: Request, plan: Plan[S], settings: S, initial: InitialWeights, ranks: Ranks
) -> None:
    if ranks.leads:
        length = f"{count(settings.total_steps, 'step')} of {count(settings.batch_size, 'frame')}"
        _log.info(
            f"{folder.path.name}: preset {settings.preset}, {settings.architecture} from {initial.origin}, {length}, "
            f"{settings.precision} on {hardware.describe(ranks.device)}"
        )
    default_workers = 0 if ranks.device.type == "cpu" else _GPU_LOADER_THREADS
    with hardware.tuned(ranks.device, strict=settings.strict), ExitStack() as held:
        ranks.leader_does(lambda: held.enter_context(folder.locked()))
        task = build_task(plan, settings, initial.tensors, ranks)
        ranks.leader_does(
            lambda: open_run(
                folder, settings, initial, plan.data, ranks, resume=request.resume, overwrite=request.overwrite
            )
        )
        try:
            trainer = Trainer(task, settings, ranks)
            if trainer.recomputes and ranks.leads:
                _log.info("To save memory, activations are recomputed. That takes longer, and changes no result.")
            loop = Loop(trainer, folder)
            recent, speed = loop.run(default_workers if request.workers is None else request.workers)
        except RuntimeError as error:
            if not hardware.is_out_of_memory(error):
                raise
            problem = "The model does not fit in the device's free memory."
            raise LusError(problem, "Try {}.", Option("preset", "small")) from error
        ranks.leader_does(lambda: _finish(folder, task, settings.total_steps, recent, speed))


def _finish(folder: RunFolder, task: Task, steps: int, recent: Mapping[str, float], speed: Speed) -> None:
    """The weights mark the run as finished. If it is killed before them, the next try does all of this again."""
    weights, summary = task.finish(recent, folder)
    provenance = folder.provenance()
    *earlier, last = provenance.invocations
    results = {"invocations": (*earlier, last.model_copy(update=speed.to_json())), "steps": steps, "summary": summary}
    folder.write_json(PROVENANCE, provenance.model_copy(update=results).to_json())
    folder.write(WEIGHTS, weights)
    refresh_card(folder)
