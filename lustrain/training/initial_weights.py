"""The weights that a backbone starts from: a run's, ImageNet's, a file's, or none."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import torch
from safetensors.torch import save
from torch import Tensor

from lusdata.errors import LusError
from lusdata.manifests.schemas import RUN_DATA, RUN_DATA_FILE
from lusdata.workspace.workspace import Workspace
from lustrain.models.backbone import ResNet
from lustrain.models.tensors import read_tensors
from lustrain.runs.folder import WEIGHTS, RunFolder
from lustrain.runs.settings import Architecture

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    description: str
    """Without paths, since it is recorded outside private/."""
    weights: dict[str, Tensor]
    """Empty for a random start."""
    seen: pd.DataFrame
    """The frames that these weights learnt from, as `pretrain` rows of a run's data record."""
    name: str | None = None
    """What settings call it, which is never a path. Of weights that have none, the new run keeps a copy."""

    @property
    def sha256(self) -> str | None:
        return hashlib.sha256(save(self.weights)).hexdigest() if self.weights else None


def find_start(workspace: Workspace, backbone: str, architecture: Architecture) -> Start:
    """`backbone` is `random`, `imagenet`, a run's name, or the path of a run folder or a safetensors file."""
    if backbone == "random":
        return Start("random weights", {}, RUN_DATA.rows(), backbone)
    if backbone == "imagenet":
        model = f"{architecture}.tv_in1k"
        weights = _fit(_download(model, architecture), architecture, model)
        return Start(f"ImageNet ({model})", weights, RUN_DATA.rows(), backbone)
    path = RunFolder.find(workspace, backbone).path
    if not path.exists():
        raise LusError(
            f"There is no run or file called {backbone!r} to take the backbone from. Run `lus pretrain` first, "
            "or pass --backbone imagenet, --backbone random, a run's name or a .safetensors file."
        )
    file = path / WEIGHTS if path.is_dir() else path
    if not file.exists():
        raise LusError(f"{path} holds no finished run. Finish it with `lus pretrain --resume`, or pass --backbone.")
    weights = _fit(read_tensors(file), architecture, str(file))
    if file.name != WEIGHTS or not (file.parent / RUN_DATA_FILE).exists():
        _log.warning("%s comes with no record of its training data, so it cannot be checked for test patients.", file)
        return Start("weights from a file", weights, RUN_DATA.rows())
    seen = RunFolder(file.parent).data()
    seen = seen[seen["role"] != "val"].assign(role="pretrain", labels_sha256=None).drop_duplicates("frame_id")
    if path.parent.resolve() == workspace.runs.resolve():
        return Start(f"the run {path.name}", weights, seen, path.name)
    return Start("a run given by its path", weights, seen)


def has_layer4(weights: Mapping[str, Tensor]) -> bool:
    return any(key.startswith("layer4.") for key in weights)


def backbone_tensors(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The backbone's part of a detector's or a classifier's weights."""
    if "backbone.conv1.weight" in stored:
        return {key.removeprefix("backbone."): value for key, value in stored.items() if key.startswith("backbone.")}
    return {key: value for key, value in stored.items() if not key.startswith("fc.")}


def _download(model: str, architecture: Architecture) -> dict[str, Tensor]:
    import timm  # Slow to import, and needed for nothing else.

    if not timm.is_model(architecture):
        raise LusError(f"There are no ImageNet weights for {architecture}. Pass --backbone random.")
    try:
        with torch.random.fork_rng(devices=[]):
            return dict(timm.create_model(model, pretrained=True).state_dict())
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
        raise LusError(
            f"Cannot download the ImageNet weights ({type(error).__name__}). On a machine with a network, save "
            f"https://huggingface.co/timm/{model}/resolve/main/model.safetensors, copy it here and pass "
            "--backbone model.safetensors. Or pass --backbone random."
        ) from error


def _fit(stored: dict[str, Tensor], architecture: Architecture, origin: str) -> dict[str, Tensor]:
    """The backbone's tensors, for grey frames. All of them, or all but layer4's, or an error."""
    weights = backbone_tensors(stored)
    if "conv1.weight" in weights and weights["conv1.weight"].ndim == 4:
        weights["conv1.weight"] = weights["conv1.weight"].float().sum(dim=1, keepdim=True)
    with torch.device("meta"):
        network = ResNet(architecture)
    if not has_layer4(weights):
        network.drop_layer4()
    wanted = network.state_dict()
    weights |= {key: torch.tensor(0) for key in wanted if key.endswith("num_batches_tracked")}
    faults = {
        "missing": [key for key in wanted if key not in weights],
        "unknown": [key for key in weights if key not in wanted],
        "of another shape": [key for key in wanted if key in weights and weights[key].shape != wanted[key].shape],
        "not finite": [key for key, value in weights.items() if not value.isfinite().all()],
    }
    if found := [f"{len(keys)} {fault}, such as {keys[0]}" for fault, keys in faults.items() if keys]:
        raise LusError(
            f"{origin} does not load completely into {architecture} (tensors: {'; '.join(found)}). "
            "Use the preset that made it, or name its network with --set architecture=NAME."
        )
    return {key: weights[key].to(wanted[key].dtype).contiguous() for key in wanted}
