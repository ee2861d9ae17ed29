import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import tstd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import cohen_kappa_score, recall_score, roc_auc_score

from lusdata.manifests.schemas import LINKS
from lusdata.statistics.bootstrap import Bootstrap, auc
from lusdata.statistics.counts import bland_altman, compare_counts, icc, weighted_kappa

COUNTS = st.integers(0, 10)


def noisy_counts(rng, patients, zones):
    """Two raters of the same lungs. The second's error differs from patient to patient."""
    truth = rng.normal(4, 2, (patients, 1)) + rng.normal(0, 1, (patients, zones))
    other = truth + rng.normal(0.5, 1, (patients, 1)) + rng.normal(0, 1, truth.shape)
    return truth.round().clip(0, 10).ravel(), other.round().clip(0, 10).ravel()


def test_the_worked_example_of_shrout_and_fleiss():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert round(float(icc(ratings)), 2) == 0.29


@pytest.mark.parametrize(("rows", "raters"), [(3, 2), (40, 2), (11, 4)])
def test_icc_is_that_of_an_analysis_of_variance_by_regression(rows, raters):
    rng = np.random.default_rng(rows)
    ratings = rng.integers(0, 8, (rows, 1)) + rng.integers(0, 4, (rows, raters))
    of_row, of_rater = np.repeat(np.eye(rows), raters, axis=0), np.tile(np.eye(raters), (rows, 1))

    def unexplained(*factors):
        design = np.hstack(factors)
        return ((LinearRegression().fit(design, ratings.ravel()).predict(design) - ratings.ravel()) ** 2).sum()

    residual = unexplained(of_row, of_rater)
    error = residual / (rows - 1) / (raters - 1)
    row_variance = ((unexplained(of_rater) - residual) / (rows - 1) - error) / raters
    rater_variance = ((unexplained(of_row) - residual) / (raters - 1) - error) / rows
    assert icc(ratings) == pytest.approx(row_variance / (row_variance + rater_variance + error))


@given(st.lists(st.tuples(COUNTS, COUNTS), max_size=12))
def test_the_other_figures_are_those_of_scikit_learn_and_scipy(pairs):
    one, other = np.array([(0, 1), (5, 9), *pairs]).T
    found = compare_counts(one, other, positive_from=3)
    # Without `labels`, scikit-learn would weigh by rank among the counts that occur.
    assert found.weighted_kappa == pytest.approx(cohen_kappa_score(one, other, labels=range(11), weights="quadratic"))
    assert [found.specificity, found.sensitivity] == pytest.approx(recall_score(one >= 3, other >= 3, average=None))
    assert auc(other, one >= 3) == pytest.approx(roc_auc_score(one >= 3, other))
    bias, reach = np.mean(other - one), 1.96 * tstd(other - one)
    assert (found.lower_limit, found.bias, found.upper_limit) == pytest.approx((bias - reach, bias, bias + reach))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 1, 7])
def test_counts_that_never_vary_give_no_icc_kappa_or_sensitivity(rows):
    found = compare_counts([2] * rows, [2] * rows, Bootstrap("ABCDEFG"[:rows], LINKS.rows()), positive_from=3)
    assert (found.icc, found.weighted_kappa, found.sensitivity, found.bias) == (None, None, None, 0 if rows else None)
    assert found.intervals.keys() <= {"same_count", "specificity"}


def test_a_resample_gives_what_its_repeated_rows_give():
    one, other = noisy_counts(np.random.default_rng(0), 5, 3)
    bootstrap = Bootstrap(pd.Series(list("ABCDE")).repeat(3), LINKS.rows())
    rows = np.repeat(np.arange(15), bootstrap.totals(np.eye(15))[7].astype(int))
    both = np.column_stack([one, other])
    assert icc(both, bootstrap.totals)[7] == pytest.approx(icc(both[rows]))
    assert weighted_kappa(one, other, bootstrap.totals)[7] == pytest.approx(weighted_kappa(one[rows], other[rows]))
    assert np.array(bland_altman(other - one, bootstrap.totals))[:, 7] == pytest.approx(
        np.array(bland_altman((other - one)[rows]))
    )


def test_intervals_hold_the_truth_although_a_patients_zones_are_alike():
    rng = np.random.default_rng(0)
    truth = compare_counts(*noisy_counts(rng, 20_000, 8), positive_from=3)
    bootstrap = Bootstrap([f"P{row // 8}" for row in range(30 * 8)], LINKS.rows())
    studies = [compare_counts(*noisy_counts(rng, 30, 8), bootstrap, positive_from=3) for _ in range(100)]
    for name in ("icc", "weighted_kappa", "bias", "lower_limit", "upper_limit", "sensitivity", "specificity"):
        held = [low <= getattr(truth, name) <= high for low, high in (study.intervals[name] for study in studies)]
        assert 0.85 <= np.mean(held) < 1, name


def test_no_icc_or_end_of_its_interval_is_below_minus_one():
    links = pd.DataFrame(columns=["patient_id", "other_patient_id"])
    found = compare_counts([0, 5, 1, 4], [5, 0, 3, 4], Bootstrap("ABCD", links))
    assert (found.icc, found.intervals["icc"][0]) == (-1, -1)
