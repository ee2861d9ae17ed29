"""A run's ONNX network: when it is int8, and that it finds what the PyTorch module finds."""

import json
import logging
import shutil

import numpy as np
import pytest
import torch

import lustrain
from lusdata.labels.shapes import BLine
from lustrain.models.backbone import build_backbone
from lustrain.models.faster_rcnn import tracing
from lustrain.models.faster_rcnn.boxes import iou
from lustrain.models.faster_rcnn.model import Detector
from lustrain.prediction import conversion
from lustrain.prediction.detector import TrainedDetector, resize
from lustrain.prediction.onnx_network import OnnxNetwork
from lustrain.prediction.stored_model import find_model
from lustrain.runs.stage_settings import FinetuneSettings
from tests.lustrain import stripes

FRAMES, OUTLINES = zip(*(stripes.striped([9, index]) for index in range(4)), strict=True)
LINES = [[] if outline is None else [BLine((*outline.min(axis=0), *outline.max(axis=0)))] for outline in OUTLINES]


@pytest.fixture(scope="module")
def stored(trained):
    return find_model(trained.root, "finetune")


@pytest.fixture(scope="module")
def model(stored):
    return conversion.load_module(stored.path)


@pytest.fixture(scope="module")
def int8(stored, model):
    """The quantised graph, and what making it logged."""
    said = []
    listener = logging.Handler()
    listener.emit = said.append
    logging.getLogger().addHandler(listener)
    graph = conversion.quantise(stored.read_network(), [resize(frame, *model.input_size) for frame in FRAMES])
    logging.getLogger().removeHandler(listener)
    return graph, said


@pytest.fixture
def write(stored, model, tmp_path, monkeypatch):
    """Write the network into a copy of the run, with `int8` as the quantised graph."""
    run = shutil.copytree(stored.path, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint*", "eval*"))
    monkeypatch.setattr(conversion, "trace", lambda model: stored.read_network())

    monkeypatch.setattr(conversion, "_LINES_TO_COMPARE", (20, 30))

    def call(int8, repeats=7, training_repeats=1):
        monkeypatch.setattr(conversion, "quantise", lambda graph, pictures: int8)
        conversion.write_network(
            run,
            model,
            weights_sha256=stored.weights_sha256,
            threshold=stored.threshold,
            training_pictures=[resize(frame, *model.input_size) for frame in FRAMES] * training_repeats,
            training_lines=LINES * training_repeats,
            validation_frames=lambda: FRAMES * repeats,
            validation_lines=LINES * repeats,
        )
        return find_model(".", run), json.loads((run / "network.json").read_text())["validation"]

    return call


def assert_alike(one, other, min_score):
    pairs = list(zip(*(TrainedDetector(n, min_score).detect(FRAMES, masks=True) for n in (one, other)), strict=True))
    assert any(len(found.scores) for found, _ in pairs)
    for found, expected in pairs:
        assert found.best_confidence == pytest.approx(expected.best_confidence, abs=1e-4)
        assert found.scores == pytest.approx(expected.scores, abs=1e-4)
        # Rounding may swap two detections of nearly equal confidence.
        order = [abs(found.boxes_xyxy - box).sum(axis=1).argmin() for box in expected.boxes_xyxy]
        assert found.scores[order] == pytest.approx(expected.scores, abs=1e-4)
        assert found.boxes_xyxy[order] == pytest.approx(expected.boxes_xyxy, abs=0.01)
        assert found.masks is expected.masks is None or np.allclose(found.masks[order], expected.masks, atol=1e-3)


@pytest.mark.parametrize("min_score", [0.0, 0.5])
def test_onnxruntime_finds_what_pytorch_finds(stored, model, min_score):
    assert_alike(OnnxNetwork(stored.read_network()), model, min_score)


def test_the_papers_pyramid_is_traced_with_both_kinds_of_pooling_and_no_warning(monkeypatch, recwarn):
    monkeypatch.setattr(tracing, "_MOST_PIXELS_TO_MULTIPLY", 1000)
    small = {"architecture": "resnet10_narrow", "input_width": 260, "input_height": 200, "pyramid_channels": 8}
    small |= {"candidates": 60, "test_proposals": 40, "box_head_width": 16, "masks": False}
    small |= {"anchor_sizes": [[250], [300], [350], [400], [500]]}
    settings = FinetuneSettings.resolve([{"preset": "paper", **small}])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Detector(build_backbone(settings), settings)
    network = OnnxNetwork(tracing.trace(model))
    assert model.training
    assert not recwarn.list
    assert_alike(network, model.eval(), 0.0)


def test_another_timm_backbone_is_traced():
    settings = FinetuneSettings.resolve(
        [{"preset": "demo", **stripes.FINETUNE, "architecture": "mobilenetv3_small_050"}]
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Detector(build_backbone(settings), settings).eval()
    (found,), (expected,) = (
        TrainedDetector(n, 0).detect(FRAMES[:1]) for n in (OnnxNetwork(tracing.trace(model)), model)
    )
    assert found.best_confidence == pytest.approx(expected.best_confidence, abs=1e-4)


def test_a_frames_result_depends_on_neither_its_batch_nor_the_threads(stored):
    alone = [next(stored.load("cpu", 1).detect([frame], min_score=0, masks=True)) for frame in FRAMES[:2]]
    together = list(stored.load("cpu", 3).detect(FRAMES * 7, min_score=0, masks=True))
    for one, other in zip(alone, together[24:], strict=False):
        assert all(np.array_equal(value, getattr(other, name)) for name, value in vars(one).items())


def test_a_detection_too_weak_to_be_listed_gives_its_confidence_and_no_mask(stored):
    detector = stored.load("cpu")
    (listed,) = detector.detect(FRAMES[:1], masks=True)
    best = listed.scores[0]
    (just,), (none,) = (detector.detect(FRAMES[:1], min_score=s, masks=True) for s in (best, np.nextafter(best, 1)))
    assert (len(just.scores), len(just.masks), len(none.scores), none.masks) == (1, 1, 0, None)
    assert none.best_confidence == best


def test_int8_is_small_close_quiet_and_holds_no_path(stored, int8):
    graph, said = int8
    assert len(graph) < len(stored.read_network()) / 3
    assert not said
    assert b"tmp" not in graph
    rounded = TrainedDetector(OnnxNetwork(graph), 0).detect(FRAMES[:3])
    for found, expected in zip(rounded, stored.load("cpu").detect(FRAMES[:3], min_score=0), strict=True):
        assert found.best_confidence == pytest.approx(expected.best_confidence, abs=0.1)
        assert iou(torch.tensor(found.boxes_xyxy[0]), torch.tensor(expected.boxes_xyxy[0])) > 0.75


def test_int8_is_kept_where_it_scores_as_float32_does(write, int8, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "_TOLERANCE", 0.2)  # On three stripes, AP moves in large steps.
    model, validation = write(int8[0])
    assert (model.precision, model.read_network()) == ("int8", int8[0])
    assert (validation["lines"], validation["int8_f1"]) == (21, validation["float32_f1"])
    exported = lustrain.export_detector(model.path, out=tmp_path / "int8.lus")
    assert find_model(".", exported.path).precision == "int8"


@pytest.mark.parametrize(("looks_that_miss", "precision"), [(1, "int8"), (2, "float32")])
def test_int8_is_dropped_only_if_it_scores_worse_on_more_lines_too(
    write, stored, monkeypatch, looks_that_miss, precision
):
    measure, measured = conversion.measure, []

    def int8_misses_lines(found, lines, threshold):
        measured.append(found)
        misses = len(measured) in (2, 2 * looks_that_miss)
        return measure([one.at_least(2) for one in found[:4]] + found[4:] if misses else found, lines, threshold)

    monkeypatch.setattr(conversion, "measure", int8_misses_lines)
    model, validation = write(stored.read_network())
    assert (model.precision, validation["lines"], validation["compared_lines"]) == (precision, 21, 42)
    assert (validation["int8_ap"] < validation["float32_ap"] - 0.01) == (precision == "float32")


def test_training_lines_make_up_for_a_lack_of_validation_lines(write, stored):
    model, validation = write(stored.read_network(), repeats=0, training_repeats=4)
    assert (model.precision, validation["lines"], validation["compared_lines"]) == ("int8", 12, 24)


def test_a_moved_pictures_box_still_lies_on_its_line():
    picture, rng = np.zeros((240, 308), np.uint8), np.random.default_rng(0)
    picture[50:200, 30:60] = 255
    lefts = set()
    for _ in range(8):
        shown, (line,) = conversion.moved((picture, [BLine((60, 100, 120, 400))]), rng)
        rows, columns = np.nonzero(shown > 127)
        drawn = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert line.box_xyxy == pytest.approx(2 * drawn, abs=1.1)
        lefts.add(drawn[0] < 154)
    assert lefts == {True, False}


def test_int8_is_not_tried_on_too_few_lines(write, caplog):
    model, validation = write(b"never run", repeats=2)
    assert (model.precision, validation, caplog.text) == ("float32", None, "")


def test_a_failure_of_int8_costs_no_run(write, caplog):
    model, validation = write(b"no graph")
    assert (model.precision, validation) == ("float32", None)
    assert "stays in float32" in caplog.text
