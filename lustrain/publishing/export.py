"""`lus export`."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.workspace.workspace import Workspace
from lustrain.models.tensors import read_tensors
from lustrain.runs.card import model_card, stored_settings
from lustrain.runs.folder import WEIGHTS, RunFolder
from lustrain.training.initial_weights import backbone_tensors, has_layer4

_FEATURES = {"resnet18": 512, "resnet34": 512, "resnet50": 2048}
_MODEL = "model.safetensors"
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class ExportedBackbone:
    folder: Path
    """Holds model.safetensors, config.json and README.md, which is the model card."""
    architecture: str
    """Its name in both torchvision and timm."""
    mean: tuple[float, float, float]
    """With `std`, the normalisation of a grey picture in 0..1 that is repeated to three channels."""
    std: tuple[float, float, float]


def export_backbone(
    run: StrPath = "pretrain", *, out: StrPath, workspace: StrPath = ".", overwrite: bool = False
) -> ExportedBackbone:
    """Write a run's backbone as weights for a stock torchvision or timm ResNet.

    `run` is a run's name, or the path of a run folder, which needs no workspace.

    >>> timm.create_model(f"local-dir:{export_backbone(out='backbone').folder}", pretrained=True)  # doctest: +SKIP
    """
    folder, target = RunFolder.find(Workspace(Path(workspace).absolute()), run), RunFolder(Path(out).absolute())
    if not folder.finished:
        raise LusError(f"{folder.path} holds no finished run. Run `lus pretrain` first, or name another run.")
    settings = stored_settings(folder)
    if (architecture := folder.provenance()["architecture"]) not in _FEATURES:
        raise LusError(
            f"torchvision and timm have no {architecture}. Export a run of {', '.join(_FEATURES)}, "
            "such as `lus pretrain --preset small` makes."
        )
    size = [settings.get(side, settings.get("view_size")) for side in ("input_height", "input_width")]
    config = {
        "architecture": architecture,
        "num_classes": 0,
        "num_features": _FEATURES[architecture],
        "pretrained_cfg": {"input_size": [3, *size], "mean": _MEAN, "std": _STD, "interpolation": "bilinear"}
        | {"crop_pct": 1.0, "crop_mode": "squash", "num_classes": 0, "first_conv": "conv1", "classifier": "fc"},
    }
    files = {
        _MODEL: save(_stock_weights(folder), {"format": "pt"}),
        "config.json": (json.dumps(config, indent=2) + "\n").encode(),
        "README.md": model_card(folder, folder.path, exported=True).encode(),
    }
    taken = [name for name in files if (target.path / name).exists()]
    if taken and _MODEL not in taken:
        raise LusError(f"{target.path} has its own {taken[0]}, a name that an export needs. Pass another --out.")
    if taken and not overwrite:
        raise LusError(f"{target.path} already holds {', '.join(taken)}. Pass another --out, or --overwrite.")
    for name, data in files.items():
        target.write(name, data)
    return ExportedBackbone(target.path, architecture, _MEAN, _STD)


def _stock_weights(run: RunFolder) -> dict[str, Tensor]:
    weights = backbone_tensors(read_tensors(run.path / WEIGHTS))
    if not has_layer4(weights):
        raise LusError(
            f"The backbone of {run.path.name} has no layer4, so no stock ResNet would load it. Export the pretraining "
            "run with `lus export`, or fine-tune with --set last_layer=4."
        )
    # Our grey mean and deviation are the averages of ImageNet's. So with each channel's share in proportion to its
    # deviation, the usual normalisation gives exactly our features, and the channels still sum to the grey kernel.
    shares = torch.tensor(_STD) / sum(_STD)
    return weights | {"conv1.weight": weights["conv1.weight"] * shares[:, None, None]}
