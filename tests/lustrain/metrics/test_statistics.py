import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lusdata.labels.shapes import BLine
from lusdata.manifests.schemas import LINKS
from lustrain.data.labelled import Labelled
from lustrain.detections import Detections
from lustrain.evaluation.scores import Findings
from lustrain.metrics.bootstrap import Bootstrap, auc
from lustrain.metrics.detection import average_precision, curve, measure, rank

NO_LINKS = LINKS.rows()


def found(*pairs):
    boxes = np.array([(x, 0, x + 10, 100) for x, _ in pairs], float).reshape(-1, 4)
    return Detections(boxes, np.array([score for _, score in pairs], float))


def lines(*places):
    return [BLine((x, 0, x + 10, 100)) for x in places]


def findings(frames=(), clips=(), links=NO_LINKS):
    """`frames` are (patient, detections, lines); `clips` are (patient, verdict, score, count, rated count)."""
    table = pd.DataFrame({"patient_id": [frame[0] for frame in frames]})
    detections, true = [frame[1] for frame in frames], [frame[2] for frame in frames]
    clips = pd.DataFrame(clips, columns=["patient_id", "has_b_lines", "b_line_score", "b_line_count", "rated_count"])
    clips = clips.astype({"has_b_lines": bool, "b_line_count": float, "rated_count": float})
    return Findings(Labelled(table, true), detections, rank(detections, true), 0.5, clips, links)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(0, 3)), max_size=8))
def test_weighted_auc_is_the_share_of_pairs_in_order_among_repeated_rows(rows):
    positives, negatives = ([s for s, y, times in rows if y == side for _ in range(times)] for side in (True, False))
    pairs = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    scores, positive, weights = np.reshape(rows, (-1, 3)).T
    assert auc(scores, positive, weights[None])[0] == pytest.approx(np.mean(pairs or np.nan), nan_ok=True)


@given(st.integers(0, 10**6))
def test_weighted_ap_is_pycocotools_ap_on_repeated_frames(seed):
    rng = np.random.default_rng(seed)
    detections = [found(*zip(rng.uniform(0, 9, rng.integers(4)), rng.random(3), strict=False)) for _ in range(4)]
    true = [lines(*rng.uniform(0, 9, rng.integers(3))) for _ in range(4)]
    times = rng.integers(1, 3, 4)
    repeated = np.repeat(range(4), times)
    wanted = measure([detections[row] for row in repeated], [true[row] for row in repeated], 0.5).ap
    by_iou = [average_precision(own, times[None, own["frame"]]) for _, own in rank(detections, true).groupby("iou")]
    assert np.mean(by_iou or np.nan) == pytest.approx(np.nan if wanted is None else wanted, nan_ok=True)


@pytest.mark.parametrize(("patients", "least"), [(5, 0.87), (30, 0.93)])
def test_intervals_hold_the_truth_about_95_times_in_100(patients, least):
    rng, ids = np.random.default_rng(0), [f"P{number}" for number in range(patients)]
    bootstrap = Bootstrap(ids, NO_LINKS)
    means = bootstrap.totals(pd.DataFrame(rng.normal(size=(patients, 400)), ids)).to_numpy().T / patients
    assert least < np.mean([low < 0 < high for low, high in map(bootstrap.interval, means)]) < 0.98


@pytest.mark.parametrize(("seeds", "seed_sd", "patient_sd"), [(3, 1, 0.3), (3, 0.3, 1), (1, 0, 1)])
def test_intervals_over_seeds_hold_the_truth_whichever_chance_is_greater(seeds, seed_sd, patient_sd):
    rng, ids = np.random.default_rng(0), [f"P{number}" for number in range(12)]
    bootstrap = Bootstrap(ids, NO_LINKS)
    of_seeds, of_patients = rng.normal(0, seed_sd, (400, seeds)), rng.normal(0, patient_sd, (12, 400))
    drawn = bootstrap.totals(pd.DataFrame(of_patients, ids)).to_numpy().T / 12
    intervals = map(bootstrap.seeds_interval, of_seeds + of_patients.mean(axis=0)[:, None], drawn)
    assert 0.9 < np.mean([low < 0 < high for low, high in intervals]) < 0.98


def test_linked_patients_are_drawn_together_whatever_the_order():
    links = pd.DataFrame({"patient_id": ["A", "B"], "other_patient_id": ["absent", "absent"]})
    table = pd.DataFrame(np.eye(4), list("ABCD"), list("ABCD"))
    drawn = Bootstrap("ABCD", links).totals(table)
    assert drawn["A"].equals(drawn["B"])
    assert (drawn[["A", "C", "D"]].sum(axis="columns") == 3).all()
    assert drawn.equals(Bootstrap("DDCBA", links).totals(table))


def test_counts_strict_f1_and_the_curve():
    frames = [("A", found((0, 0.9), (32, 0.7), (60, 0.6)), lines(0, 30)), ("B", found((0, 0.3)), lines(0, 30, 60))]
    result = findings(frames, [("A", True, 0.9, 1, 4), ("B", False, 0.9, 1, 0), ("B", False, 0.1, 0, None)])
    scores = result.scores()
    assert (scores.f1, scores.f1_75, scores.count_error, scores.count_bias) == (0.5, 0.25, 2, -1)
    assert (scores.clip_auc, scores.clip_count_error, scores.clip_count_bias, scores.counted_clips) == (0.75, 2, -1, 2)
    assert scores.intervals == {}
    points = curve(result.ranked).set_index(["iou", "threshold"])[["tp", "fp", "fn"]]
    assert points.loc[[(0.5, 0.3), (0.5, 0.7), (0.75, 0.7)]].to_numpy().tolist() == [[3, 1, 2], [2, 0, 3], [1, 1, 4]]


def test_no_mistakes_on_a_few_patients_is_no_certainty():
    def intervals(patients, repeats):
        frames = [(f"P{n}", found((0, 0.9)), lines(0)) for n in range(patients)] * repeats
        clips = [(f"P{n}", n % 2, n % 2, n % 2, n % 2) for n in range(patients)] * repeats
        return findings(frames, clips).scores().intervals

    few, more = intervals(4, 1), intervals(20, 1)
    for name in ("precision", "recall", "f1", "f1_75", "clip_auc"):
        assert few[name][0] < more[name][0] < 0.95
        assert few[name][1] == 1
    assert "count_error" not in few
    assert intervals(4, 10) == few


def test_more_frames_of_the_same_patients_do_not_narrow_an_interval():
    frames = [(f"P{n}", found((0, 0.9)) if n % 2 else found(), lines(0)) for n in range(8)]
    once, often = (findings(frames * repeats).scores() for repeats in (1, 10))
    for name in ("recall", "f1", "ap", "count_error"):
        assert often.intervals[name] == pytest.approx(once.intervals[name], abs=0.01)
        assert often.intervals[name][0] < getattr(often, name) < often.intervals[name][1]
