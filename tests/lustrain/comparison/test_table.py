from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lusdata.labels.shapes import BLine
from lusdata.manifests.schemas import LINKS
from lustrain.comparison.arms import ARMS, Cell, CellResult
from lustrain.comparison.cohort import Cohort, Fold
from lustrain.comparison.report import markdown
from lustrain.comparison.settings import SharedSettings
from lustrain.comparison.table import tabulate
from lustrain.data.labelled import Labelled, Rated
from lustrain.detections import Detections

BOX = (100.0, 100.0, 140.0, 400.0)


def fold(patients):
    """Each patient has a frame with one line, and a clip; every other clip is positive."""
    frames = pd.DataFrame({"patient_id": patients, "clip_id": patients, "labeller_kind": "human"})
    test = Labelled(frames, [[BLine(BOX)]] * len(patients))
    return Fold(test, test, test, Rated(frames.assign(has_b_lines=frames.index % 2 == 0)))


def scores(hits, *, patients=20, threshold=0.5, clips=(0.9, 0.1)):
    found = [Detections(np.array([BOX]), np.array([0.6 if n < hits else 0.3])) for n in range(patients)]
    return CellResult(threshold, found, list(clips) * (patients // 2))


def table(by_arm):
    cells = {Cell(seed, None, 0, ARMS[arm]): one for arm, seeds in by_arm.items() for seed, one in enumerate(seeds)}
    cohort = Cohort({None: fold([f"P{n:02}" for n in range(20)])}, {})
    return tabulate(Path(), cells, cohort, LINKS.rows(), SharedSettings.resolve(), 8)


def gap(result, metric):
    return result.differences.query("metric == @metric").iloc[0][["difference", "low", "high"]].tolist()


def test_means_spreads_and_differences():
    result = table({"lus-smooth-l1": [scores(8, clips=(0.5, 0.5)), scores(12)], "lus-eiou": [scores(20), scores(20)]})
    first = result.table.iloc[0]
    assert first[["tp", "fp", "fn", "recall", "clip_auc"]].tolist() == pytest.approx([10, 0, 10, 0.5, 0.75])
    assert first["recall_sd"] == pytest.approx(np.std([0.4, 0.6], ddof=1))
    difference, low, high = gap(result, "recall")
    assert 0 < low < difference == pytest.approx(0.5)
    assert difference < high
    assert result.differences["question"].unique().tolist() == ["reference", "loss"]
    text = " ".join(markdown(result).split())
    assert "model-labelled" not in text
    assert "| Does EIoU help? | F1 | F1 at IoU 0.75 | Confidence AUC |" in text
    assert "Clip AUC" not in text
    assert "\\" not in text


def test_intervals_are_paired_and_widen_when_seeds_disagree():
    steady = gap(table({"lus-iou": [scores(10)] * 3, "lus-eiou": [scores(11)] * 3}), "recall")
    unsteady = gap(table({"lus-iou": [scores(10)] * 3, "lus-eiou": [scores(n) for n in (4, 11, 18)]}), "recall")
    assert steady[0] == pytest.approx(unsteady[0])
    assert steady[1:] == pytest.approx([0.05 - 2.093 * 0.05, 0.05 + 2.093 * 0.05], abs=0.01)
    assert unsteady[1] < -0.2


def test_each_fold_counts_at_its_own_threshold():
    cohort = Cohort({0: fold(["A", "B"]), 1: fold(["C", "D"])}, {})
    cells = {Cell(0, n, 0, ARMS["radon"]): scores(1, patients=2, threshold=t) for n, t in enumerate((0.5, 0.2))}
    result = tabulate(Path(), cells, cohort, LINKS.rows(), SharedSettings.resolve(), 8)
    assert result.table[["tp", "fn"]].values.tolist() == [[3, 1]]
    assert "4 patients in 2 folds" in " ".join(markdown(result).split())
