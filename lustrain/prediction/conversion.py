"""From a run's PyTorch weights to the ONNX network that predicts, in int8 where that is as accurate as float32.

The int8 network keeps the first convolution and the output layers in float32.
"""

import hashlib
import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch

from lusdata.disk import file_sha256
from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lusdata.labels.shapes import BLine
from lustrain.detections import MIN_SCORE, Detections
from lustrain.metrics.detection import line_count, measure
from lustrain.models.backbone import build_backbone
from lustrain.models.faster_rcnn.model import Detector
from lustrain.models.faster_rcnn.tracing import trace
from lustrain.models.hardware import place
from lustrain.models.tensors import read_tensors
from lustrain.prediction.detector import TrainedDetector, resize
from lustrain.prediction.network_files import NetworkRecord, Precision, Validation
from lustrain.prediction.onnx_network import OnnxNetwork
from lustrain.runs.folder import SETTINGS, WEIGHTS, RunFolder

_TOLERANCE = 0.01
"""How far int8's F1 and AP may each lie from float32's."""
_LEAST_LINES = 10
"""With fewer labelled lines than this, int8 is not tried."""
_ENOUGH_VALIDATION_LINES = 20
"""With fewer, the training frames are checked too."""
_LINES_TO_COMPARE = (100, 400)
"""How many lines the precisions are compared on, and how many if they then differ.

AP jumps whenever a box crosses one of its IoU thresholds. On 20 lines, rounding that does no harm on the whole moves it
by more than the tolerance half of the time. So the same frames are shown again, mirrored and shifted.
"""
_MOST_SHIFT = 0.03
"""Of a picture's width and height."""
_CALIBRATION_PICTURES = 32
_INT8_MODULES = ("/backbone/", "/pyramid/", "/proposer/hidden", "/proposer/Relu", "/box_head/hidden/")
"""Nearly all of the work. The layers that give the outputs stay in float32."""
_INT8_OPERATORS = ("Conv", "Gemm", "Add", "Relu", "MaxPool", "Resize")

LabelledPicture = tuple[Grey, Sequence[BLine]]
"""A picture of the network's input size, with its lines in frame pixels."""

_log = logging.getLogger(__name__)


def write_network(
    run: Path,
    model: Detector,
    *,
    weights_sha256: str,
    threshold: float,
    training_pictures: Sequence[Grey] = (),
    training_lines: Sequence[Sequence[BLine]] = (),
    validation_frames: Callable[[], Iterable[Grey]] = tuple,
    validation_lines: Sequence[Sequence[BLine]] = (),
) -> NetworkRecord:
    """Write network.onnx and network.json into a run's folder, which must already hold its settings.

    `weights_sha256` is the hash of the weights file that holds `model`, which may be written afterwards.
    `training_pictures` have the network's input size, and `validation_frames` are whole frames. The lines of both are
    in frame pixels.
    """
    graph, precision, validation = trace(model), Precision.FLOAT32, None
    pictures = (resize(frame, *model.input_size) for frame in validation_frames())
    labelled: list[LabelledPicture] = list(zip(pictures, validation_lines, strict=True))
    if _line_count(labelled) < _ENOUGH_VALIDATION_LINES:
        training = zip(training_pictures, training_lines, strict=False)
        labelled += islice(((picture, lines) for picture, lines in training if lines), _LINES_TO_COMPARE[0])
    if _line_count(labelled) >= _LEAST_LINES and len(training_pictures):
        try:
            int8 = quantise(graph, training_pictures)
            validation = _compare(graph, int8, labelled, threshold)
        except Exception as error:  # A timm backbone may have any layer, and int8 is not worth a finished run.
            _log.warning("The network stays in float32, since int8 failed (%s: %s).", type(error).__name__, error)
        else:
            if _is_as_accurate(validation):
                graph, precision = int8, Precision.INT8
    settings_sha256, network_sha256 = file_sha256(run / SETTINGS), hashlib.sha256(graph).hexdigest()
    record = NetworkRecord(weights_sha256, settings_sha256, network_sha256, precision, validation)
    record.write(run, graph)
    return record


def _compare(float32: bytes, int8: bytes, labelled: Sequence[LabelledPicture], threshold: float) -> Validation:
    """Both graphs' figures on the pictures, and on as many moved copies of those with lines as the comparison needs."""
    detectors = [TrainedDetector(OnnxNetwork(graph), threshold) for graph in (float32, int8)]
    found: list[list[Detections]] = [[], []]
    shown, with_lines, rng = list(labelled), [one for one in labelled if one[1]], np.random.default_rng(0)
    for wanted in _LINES_TO_COMPARE:
        while _line_count(shown) < wanted:
            shown += [moved(one, rng) for one in with_lines]
        figures = []
        for detector, so_far in zip(detectors, found, strict=True):
            so_far += detector.detect((picture for picture, _ in shown[len(so_far) :]), min_score=MIN_SCORE)
            metrics = measure(so_far, [lines for _, lines in shown], threshold)
            figures.append((metrics.f1 or 0.0, metrics.ap or 0.0))
        validation = Validation(_line_count(labelled), *figures[0], *figures[1], _line_count(shown))
        if _is_as_accurate(validation):
            break
    return validation


def _is_as_accurate(figures: Validation) -> bool:
    exact, rounded = (figures.float32_f1, figures.float32_ap), (figures.int8_f1, figures.int8_ap)
    return min(exact) > 0 and bool(np.allclose(rounded, exact, rtol=0, atol=_TOLERANCE))


def moved(labelled: LabelledPicture, rng: np.random.Generator) -> LabelledPicture:
    """A copy that is shifted a little, and mirrored half of the time. Of its lines, only the boxes are kept."""
    picture, lines = labelled
    height, width = picture.shape
    mirrored, (across, down) = rng.random() < 0.5, rng.uniform(-_MOST_SHIFT, _MOST_SHIFT, 2)
    shift = np.array([[1, 0, across * width], [0, 1, down * height]])
    shifted = cv2.warpAffine(np.asarray(picture), shift, (width, height))
    boxes = np.array([line.box_xyxy for line in lines]) + [across * FRAME_WIDTH, down * FRAME_HEIGHT] * 2
    if mirrored:
        shifted, boxes[:, [0, 2]] = cv2.flip(shifted, 1), FRAME_WIDTH - boxes[:, [2, 0]]
    moved_lines = [BLine(tuple(box), crowd=line.crowd) for box, line in zip(boxes.tolist(), lines, strict=True)]
    return np.asarray(shifted, np.uint8), moved_lines


def _line_count(labelled: Iterable[LabelledPicture]) -> int:
    return line_count(lines for _, lines in labelled)


def quantise(graph: bytes, pictures: Sequence[Grey]) -> bytes:
    """The graph in static int8, calibrated on evenly spaced `pictures` of the input size.

    A layer's range is the mean of its ranges on them, since the widest would spend most steps on rare values.
    Weights have a scale for each channel, and only seven bits. With eight, x86 processors without VNNI overflow in
    their sums, and results would depend on the processor.
    """
    import onnx
    from onnxruntime import quantization

    model = onnx.load_from_string(graph)
    # All before the second convolution stays in float32. In int8 it is no faster, and causes most of the error.
    convolutions = [number for number, node in enumerate(model.graph.node) if node.op_type == "Conv"]
    later = model.graph.node[convolutions[1] :]
    layers = [node.name for node in later if node.name.startswith(_INT8_MODULES) and node.op_type in _INT8_OPERATORS]
    no_masks = {value.name: np.array(math.inf) for value in model.graph.input[1:]}
    rows = np.unique(np.linspace(0, len(pictures) - 1, _CALIBRATION_PICTURES).astype(int))
    inputs = ({"picture": np.asarray(pictures[row]), **no_masks} for row in rows)
    with tempfile.TemporaryDirectory() as folder, _quiet_root_logger():
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            model,
            path,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=_INT8_OPERATORS,
            nodes_to_quantize=layers,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
            extra_options={"CalibMovingAverage": True},
        )
        return path.read_bytes()


def load_module(run: Path, device: str = "cpu") -> Detector:
    """A finished run's PyTorch module, in evaluation mode."""
    settings = RunFolder(run).detector().settings
    with torch.random.fork_rng(devices=[]):
        model = Detector(build_backbone(settings), settings)
    try:
        model.load_state_dict(read_tensors(run / WEIGHTS))
    except RuntimeError as error:
        raise LusError(f"The weights in {run} do not fit the {SETTINGS} beside them.") from error
    place(model, device)
    return model.eval()


@contextmanager
def _quiet_root_logger() -> Iterator[None]:
    """The quantiser logs advice straight to the root logger, which would also give that a handler for good."""
    root, handler = logging.getLogger(), logging.NullHandler()

    def drop(record: logging.LogRecord) -> bool:
        return False

    root.addHandler(handler)
    root.addFilter(drop)
    try:
        yield
    finally:
        root.removeFilter(drop)
        root.removeHandler(handler)
