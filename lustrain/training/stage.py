"""From a call of either stage to its finished run."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import pandas as pd
import torch

from lusdata.errors import LusError
from lusdata.wording import count
from lusdata.workspace.workspace import Workspace
from lustrain.data.seen import refuse_seen
from lustrain.models import hardware
from lustrain.models.backbone import ResNet
from lustrain.models.ranks import Ranks
from lustrain.models.tensors import encode_tensors
from lustrain.runs.card import refresh_card
from lustrain.runs.folder import PROVENANCE, SETTINGS, WEIGHTS, RunFolder, default_name
from lustrain.runs.settings import Settings
from lustrain.training.claim import claim, refuse_overwriting
from lustrain.training.initial_weights import Start, find_start, has_layer4
from lustrain.training.launch import launch
from lustrain.training.loop import Loop
from lustrain.training.request import Request, Run
from lustrain.training.trainer import Task, Trainer

S = TypeVar("S", bound=Settings)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan(Generic[S]):
    """A stage's answer to a workspace."""

    settings: S
    """With whatever depends on the data resolved."""
    data: pd.DataFrame
    """Rows of the run's data record."""
    build: Callable[[ResNet, Ranks], Task]


def run_stage(kind: type[S], make_plan: Callable[[Workspace, S], Plan[S]], request: Request) -> Run:
    ranks = Ranks.from_environment(request.device)
    workspace = Workspace.open(request.workspace)
    folder, settings = _resolve(kind, workspace, request, ranks)
    if request.resume and folder.finished:
        _log.info("%s has already finished, so there is nothing to resume.", folder.path)
        return Run.read(folder)
    refuse_overwriting(folder, request)
    _check_processes(request, settings, ranks)
    if request.devices > 1:
        launch(kind.stage, request, ranks.device)
        return Run.read(folder)
    plan = make_plan(workspace, settings)
    start = _checked_start(workspace, folder, settings)
    # Freezing is for weights worth keeping.
    frozen_stages = settings.frozen_stages if start.weights else 0
    settings = plan.settings.model_copy(update={"backbone_sha256": start.sha256, "frozen_stages": frozen_stages})
    data = pd.concat([plan.data, start.seen], ignore_index=True).drop_duplicates(["role", "frame_id"])
    workspace.folder("runs")
    _log.log(
        logging.INFO if ranks.leads else logging.DEBUG,
        "%s: preset %s, %s from %s, %s of %s, %s on %s",
        *(folder.path.name, settings.preset, settings.architecture, start.description),
        *(count(settings.total_steps, "step"), count(settings.batch_size, "frame")),
        *(settings.precision, hardware.describe(ranks.device)),
    )
    ranks.join()
    with hardware.tuned(ranks.device, strict=settings.strict), ExitStack() as held:
        ranks.leader_does(lambda: held.enter_context(folder.locked()))
        task = build_task(plan.build, settings, start.weights, ranks)
        ranks.leader_does(lambda: claim(folder, request, settings, start, data, ranks))
        workers = default_workers(ranks.device) if request.workers is None else request.workers
        try:
            outcome = Loop(Trainer(task, settings, ranks), folder).run(workers)
        except torch.OutOfMemoryError as error:
            raise LusError("The model does not fit in the device's free memory. Try --preset small.") from error

        def publish() -> None:
            weights, summary = task.finish(outcome.recent)
            provenance = folder.provenance()
            provenance["sittings"][-1] |= outcome.speed
            folder.write_json(PROVENANCE, provenance | {"steps": settings.total_steps, "summary": summary})
            folder.write(WEIGHTS, encode_tensors(weights))
            refresh_card(folder)

        ranks.leader_does(publish)
    return Run.read(folder)


def build_task(
    build: Callable[[ResNet, Ranks], Task], settings: Settings, weights: dict[str, torch.Tensor], ranks: Ranks
) -> Task:
    """Initial weights are drawn on the CPU from the seed, so they are the same on every rank and device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        backbone = ResNet(settings.architecture)
        if weights:
            backbone.load_state_dict(backbone.state_dict() | weights)
        backbone.freeze(settings.frozen_stages)
        return build(backbone, ranks)


def default_workers(device: torch.device) -> int:
    """On the CPU a loader thread would only take a core from the step."""
    return 3 if device.type == "cuda" else 0


def _resolve(kind: type[S], workspace: Workspace, request: Request, ranks: Ranks) -> tuple[RunFolder, S]:
    layers = [*([kind.read(Path(request.config))] if request.config else []), request.overrides]
    settings = kind.resolve(layers, default_preset="standard" if ranks.device.type == "cuda" else "small")
    folder = RunFolder.named(
        workspace, default_name(kind.stage, settings.fold) if request.name is None else request.name
    )
    if request.resume and (folder.path / SETTINGS).exists():
        layers.insert(0, kind.read(folder.path / SETTINGS))
        settings = kind.resolve(layers)
    backbone = default_name("pretrain", settings.fold) if settings.backbone == "pretrain" else settings.backbone
    resolved = {"backbone": backbone, "precision": hardware.pick_precision(settings.precision, ranks.device)}
    # The default preset goes by the device, and pretraining may have run on another.
    earlier = RunFolder.find(workspace, backbone)
    if (earlier.path / PROVENANCE).exists() and not any(layer.keys() & {"preset", "architecture"} for layer in layers):
        resolved["architecture"] = earlier.provenance()["architecture"]
    return folder, settings.model_copy(update=resolved)


def _check_processes(request: Request, settings: Settings, ranks: Ranks) -> None:
    if request.resume and request.overwrite:
        raise LusError("Pass either --resume or --overwrite.")
    if request.devices < 1 or not 0 <= (request.workers or 0) <= 256:
        raise LusError("--devices must be at least 1, and --workers from 0 to 256.")
    if request.devices > 1 and ranks.count > 1:
        raise LusError("torchrun or SLURM has already started one process for each device. Leave --devices out.")
    if ranks.device.type == "cuda" and request.devices > torch.cuda.device_count():
        raise LusError(f"--devices is {request.devices}, but PyTorch finds {torch.cuda.device_count()} here.")
    settings.check_batch(max(request.devices, ranks.count))


def _checked_start(workspace: Workspace, folder: RunFolder, settings: Settings) -> Start:
    if folder.path.resolve() == RunFolder.find(workspace, settings.backbone).path.resolve():
        raise LusError(f"{folder.path.name} cannot start from its own backbone. Pass another --name or --backbone.")
    start = find_start(workspace, settings.backbone, settings.architecture)
    if settings.backbone_sha256 not in (None, start.sha256):
        raise LusError(
            f"The backbone ({start.description}) is no longer the one that these settings were made with. "
            "Name it with --backbone to use it as it is now."
        )
    if start.weights and settings.uses_layer4 and not has_layer4(start.weights):
        raise LusError(
            f"The backbone ({start.description}) has no layer4. Pass another --backbone, or fine-tune with "
            "--preset small or with --set last_layer=3 and `strides` up to 16."
        )
    refuse_seen(workspace, start.seen, fold=settings.fold, who=f"The backbone ({start.description})")
    return start
