import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lustrain
from lusdata.labels.shapes import BLine
from lusdata.manifests import schemas
from lustrain.detections import Detections
from lustrain.metrics.detection import choose_threshold, measure
from tests.lustrain import stripes


def box(x, width=10):
    return (x, 0, x + width, 100)


def found(*pairs):
    return Detections(
        np.array([box(x) for x, _ in pairs], float).reshape(-1, 4), np.array([s for _, s in pairs], float)
    )


def test_the_papers_counts_give_the_papers_figures():
    detections = [found((0, 0.9))] * 35 + [found()] * 3
    metrics = measure(detections, [[BLine(box(0))]] * 32 + [[]] * 3 + [[BLine(box(0))]] * 3, 0.5)
    assert (metrics.tp, metrics.fp, metrics.fn) == (32, 3, 3)
    ratios = [metrics.precision, metrics.recall, metrics.accuracy, metrics.f1]
    assert ratios == pytest.approx([0.9143, 0.9143, 0.8421, 0.9143], abs=1e-4)


@pytest.mark.parametrize(
    ("detections", "lines", "counts"),
    [
        (found((0, 0.9), (1, 0.8)), [BLine(box(0))], (1, 1, 0)),
        (found((0, 0.9), (1, 0.8)), [BLine(box(0)), BLine(box(3))], (2, 0, 0)),
        (found((-2, 0.6), (1, 0.9)), [BLine(box(0)), BLine(box(3))], (1, 1, 1)),
        (found((4, 0.9)), [BLine(box(0))], (0, 1, 1)),
        (found((0, 0.9)), [BLine(box(0, 20))], (1, 0, 0)),
        (found((0, 0.49)), [BLine(box(0))], (0, 0, 1)),
        (found((0, 0.9), (20, 0.9)), [BLine(box(0, 90), crowd=True)], (0, 0, 0)),
    ],
)
def test_matching_is_one_to_one_by_falling_score(detections, lines, counts):
    metrics = measure([detections], [lines], 0.5)
    assert (metrics.tp, metrics.fp, metrics.fn) == counts


def test_average_precision():
    assert measure([found((0, 0.9))], [[BLine(box(0))]], 0.5).ap == pytest.approx(1)
    loose = measure([found((50, 0.9), (2, 0.1))], [[BLine(box(0))]], 0.5)
    assert (loose.ap, loose.ap50, loose.ap75) == pytest.approx((0.2, 0.5, 0))
    assert measure([found()], [[BLine(box(0))]], 0.5).ap == 0
    nothing = measure([found()], [[]], 0.5)
    assert nothing.ap is nothing.f1 is nothing.precision is None


@given(
    st.lists(st.tuples(st.integers(0, 40), st.floats(0.05, 1)), max_size=5), st.lists(st.integers(0, 40), max_size=4)
)
def test_every_detection_and_line_is_counted_once(pairs, places):
    metrics = measure([found(*pairs)], [[BLine(box(x)) for x in places]], 0.05)
    assert (metrics.tp + metrics.fp, metrics.tp + metrics.fn) == (len(pairs), len(places))


def test_the_threshold_lies_mid_plateau_and_one_odd_detection_does_not_drag_it():
    lines, clear = [[BLine(box(0))]] * 20, [found((0, 0.9), (50, 0.3))] * 19
    for odd in (found((0, 0.9)), found((0, 0.9), (50, 0.88)), found((0, 0.32))):
        assert choose_threshold([*clear, odd], lines) == pytest.approx(0.6, abs=0.015)
    assert choose_threshold([found()] * 20, lines) == 0.5


def test_a_trained_detector_finds_the_test_patients_stripes(trained_copy, lus):
    result = lus("evaluate", "-w", trained_copy.root, "--json", "--device", "cpu")
    metrics, folder = json.loads(result.out), trained_copy.runs / "finetune/evaluation"
    assert metrics == json.loads((folder / "metrics.json").read_text())
    assert metrics.items() >= {"split": "test", "frames": 4, "patients": 1, "model_labelled": True}.items()
    assert metrics["f1"] >= 0.8
    clip_id = trained_copy.read(schemas.CLIPS).set_index("patient_id")["clip_id"]["P5"]
    pictures = list(folder.glob(f"pictures/*_{clip_id}_*.png"))
    assert len(pictures) == 4
    assert cv2.imread(str(pictures[0])).shape == (504, 616, 3)


def test_evaluating_on_validation_repeats_what_training_found(trained_copy, lus):
    summary = json.loads((trained_copy.runs / "finetune/provenance.json").read_text())["summary"]
    result = lustrain.evaluate(workspace=trained_copy, split="val", device="cpu")
    assert result.to_json().items() >= (summary["validation"] | {"threshold": summary["threshold"]}).items()
    assert result.folder.name == "evaluation-val"
    assert "model-labelled" in lus("evaluate", "finetune", "-w", trained_copy.root, "--split", "val").out


def test_detections_are_in_frame_pixels_with_masks(trained):
    picture, outline = stripes.striped([77, 0])
    (lines,) = lustrain.load_detector(trained.runs / "finetune", device="cpu").detect([picture], masks=True)
    assert lines.boxes_xyxy[0] == pytest.approx([*outline.min(axis=0), *outline.max(axis=0)], abs=60)
    assert lines.masks[0, 14, 14] > 0.5 > lines.masks[0, 0, 0]
