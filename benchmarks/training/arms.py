"""The things that are timed. Each starts from random weights, so nothing is downloaded."""

import json
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

import lustrain
from lustrain.models.backbone import Backbone
from lustrain.runs.stage_settings import FinetuneSettings, PretrainSettings
from tests.lustrain import stripes
from tests.workspaces import add_clips

from . import plain_finetuning, plain_pretraining

Figures = dict[str, Any]

TRAINING_FRAMES = 59


def make_workspace(path: Path) -> None:
    """59 labelled training frames, 10 for validation, and 256 with no labels."""
    splits = {f"T{number}": "train" for number in range(TRAINING_FRAMES)} | {f"V{n}": "val" for n in range(10)}
    workspace = stripes.make_workspace(path, splits=splits, frames=1)
    unlabelled = {f"U{n}": [stripes.striped([100 + n, frame])[0] for frame in range(16)] for n in range(16)}
    add_clips(path, [{"patient_id": patient, "frames": frames} for patient, frames in unlabelled.items()])
    stripes.set_splits(workspace, splits | dict.fromkeys(unlabelled, "pretrain"))


def preset_for(device: str) -> str:
    return "standard" if device == "cuda" else "small"


def lus_pretraining(workspace: Path, device: str, compiled: bool = False) -> Figures:
    settings = {"fit_queue_to_data": False, "reviews": 4, "compile": compiled}
    return _lus("pretrain", workspace, device, 200 if device == "cuda" else 12, settings)


def lus_finetuning(workspace: Path, device: str) -> Figures:
    """On a GPU this is the whole `standard` run."""
    cuda = device == "cuda"
    return _lus("finetune", workspace, device, None if cuda else 40, {} if cuda else {"reviews": 4})


def plain_pretraining_loop(workspace: Path, device: str) -> Figures:
    settings = PretrainSettings.resolve([{"preset": preset_for(device)}])
    return {"frames_per_second": plain_pretraining.measure(workspace, settings, torch.device(device))}


def plain_finetuning_loop(workspace: Path, device: str) -> Figures:
    settings = FinetuneSettings.resolve([{"preset": preset_for(device)}])
    return {"frames_per_second": plain_finetuning.measure(workspace, settings, torch.device(device))}


def paper_pretraining(workspace: Path, device: str) -> Figures:
    """One batch of 4. The authors' local heads, 9C wide, need 8 GB, so on a CPU they are C wide."""
    factor = 9 if device == "cuda" else 1
    settings = PretrainSettings.resolve([{"preset": "paper", "sub_batches": 1, "local_hidden_factor": factor}])
    return {"frames_per_second": plain_pretraining.measure(workspace, settings, torch.device(device))}


def paper_finetuning(workspace: Path, device: str) -> Figures:
    batch_size = 8 if device == "cuda" else 1
    return {"frames_per_second": plain_finetuning.measure_paper(workspace, batch_size, torch.device(device))}


def _lus(stage: str, workspace: Path, device: str, steps: int | None, settings: dict[str, Any]) -> Figures:
    # A file stands in for ImageNet's weights, since a random start would freeze no stage.
    architecture = PretrainSettings.resolve([{"preset": preset_for(device)}]).architecture
    save_file(Backbone(architecture).state_dict(), start := workspace / "start.safetensors")
    began = time.perf_counter()
    run = getattr(lustrain, stage)(
        workspace=workspace, backbone=start, device=device, steps=steps, settings=settings, overwrite=True
    )
    figures: Figures = json.loads((run.folder / "provenance.json").read_bytes())["sittings"][-1]
    return figures | {"whole_call_seconds": time.perf_counter() - began, "steps": run.steps}
