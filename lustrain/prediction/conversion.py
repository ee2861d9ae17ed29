"""From a run's PyTorch weights to the ONNX network that predicts."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch

from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.labels.shapes import BLine
from lustrain.models.backbone import build_backbone
from lustrain.models.faster_rcnn.model import Detector
from lustrain.models.faster_rcnn.tracing import trace
from lustrain.models.tensors import read_tensors
from lustrain.prediction.network_files import NetworkRecord, Precision, file_sha256
from lustrain.runs.folder import SETTINGS, WEIGHTS, RunFolder


def write_network(
    run: Path,
    model: Detector,
    *,
    weights_sha256: str,
    threshold: float,
    training_pictures: Sequence[Grey] = (),
    validation_frames: Callable[[], Iterable[Grey]] = tuple,
    validation_lines: Sequence[Sequence[BLine]] = (),
) -> NetworkRecord:
    """Write network.onnx and network.json into a run's folder, which must already hold its settings.

    `weights_sha256` is the hash of the weights file that holds `model`, which may be written afterwards.
    `training_pictures` have the network's input size, and `validation_frames` are whole frames.
    """
    graph = trace(model)
    record = NetworkRecord(
        weights_sha256, file_sha256(run / SETTINGS), hashlib.sha256(graph).hexdigest(), Precision.FLOAT32, None
    )
    record.write(run, graph)
    return record


def load_module(run: Path, device: str = "cpu") -> Detector:
    """A finished run's PyTorch module, in evaluation mode."""
    settings = RunFolder(run).detector().settings
    with torch.random.fork_rng(devices=[]):
        model = Detector(build_backbone(settings), settings)
    try:
        model.load_state_dict(read_tensors(run / WEIGHTS))
    except RuntimeError as error:
        raise LusError(f"The weights in {run} do not fit the {SETTINGS} beside them.") from error
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model.eval()
