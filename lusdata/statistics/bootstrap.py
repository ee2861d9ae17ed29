"""95% intervals from resampling patients. One patient's frames and clips are alike, so they are never drawn singly."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lusdata.wording import count
from lusdata.workspace.cohort import linked_groups

Interval = tuple[float, float]
Values = NDArray[np.float64]

RESAMPLES = 2000
FEWEST_PATIENTS = 3
"""With fewer there is no interval."""
_ENOUGH_PATIENTS = 10
"""With fewer, the intervals hold the truth less than 95% of the time."""
_WEIGHTS_AT_ONCE = 2**18
"""Bounds the memory that a statistic needs."""


class Bootstrap:
    """Seeded resamples of a table's rows, such as frames or clips. `patient_ids` says whose each row is.

    Linked patients are drawn and counted as one. The difference between two models is paired if both are resampled
    with the same `Bootstrap`.
    """

    def __init__(self, patient_ids: Iterable[str], links: pd.DataFrame) -> None:
        linked = linked_groups(links)
        rows = patient_ids if isinstance(patient_ids, pd.Series) else pd.Series(list(patient_ids))
        name_of_row, names = rows.factorize()
        groups, group_of_name = np.unique([linked.get(name, name) for name in names], return_inverse=True)
        self._group_of_row = group_of_name[name_of_row]
        self.patients = len(groups)
        self._times_drawn = _times_drawn(max(1, self.patients))

    def patients_with(self, rows: ArrayLike) -> int:
        """How many patients have a row that is true, or not zero."""
        return int(np.count_nonzero(np.bincount(self._group_of_row[np.asarray(rows, bool)])))

    def resample(self, statistic: Callable[[Values], Values]) -> Values:
        """The statistic in each resample. It gets weights of shape (resamples, rows): how often each row is drawn."""
        parts = min(RESAMPLES, 1 + RESAMPLES * len(self._group_of_row) // _WEIGHTS_AT_ONCE)
        weights = (part[:, self._group_of_row] for part in np.array_split(self._times_drawn, parts))
        return np.concatenate([statistic(part) for part in weights])

    def totals(self, values: ArrayLike) -> Values:
        """The sum of the rows' values in each resample."""
        values = np.asarray(values, np.float64)
        by_patient = np.zeros((self._times_drawn.shape[1], *values.shape[1:]))
        np.add.at(by_patient, self._group_of_row, values)
        return np.asarray(self._times_drawn @ by_patient)

    def interval(self, resampled: Values) -> Interval | None:
        """Hesterberg's expanded percentile interval, which is wider than the plain one where patients are few.

        It is None where the patients are too few, or all resamples agree. Undefined values (NaN) are left out.
        """
        from scipy.special import ndtr, stdtrit  # It is slow to import, and importing labels needs no interval.

        values = resampled[~np.isnan(resampled)]
        if (n := self.patients) < FEWEST_PATIENTS or not len(values):
            return None
        tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
        low, high = np.quantile(values, [tail, 1 - tail]).tolist()
        return (low, high) if high - low > 1e-9 else None

    def mean_interval(self, values: ArrayLike) -> Interval | None:
        """The interval of the mean over rows."""
        return self.interval(divide(self.totals(values), self.totals(np.ones_like(values))))

    def share_interval(self, successes: Values, trials: Values) -> Interval | None:
        """The interval of a share such as recall, given each row's numbers of successes and of trials."""
        resampled = divide(self.totals(successes), self.totals(trials))
        return self._widened(resampled, divide(successes.sum(), trials.sum()), trials.sum(), self.patients_with(trials))

    def auc_interval(self, scores: ArrayLike, positive: NDArray[np.bool_]) -> Interval | None:
        """An AUC varies no more than a share of as many trials as the rarer class has patients (Birnbaum and Klose)."""
        resampled = self.resample(lambda weights: auc(scores, positive, weights))
        patients = min(self.patients_with(positive), self.patients_with(~positive))
        return self._widened(resampled, auc(scores, positive), int(positive.sum() * (~positive).sum()), patients)

    def seeds_interval(self, by_seed: Values, resampled: Values) -> Interval | None:
        """Welch's t interval of a mean over training seeds, given that mean in each resample.

        It adds the variances over seeds and over patients. Seeds are too few to be resampled themselves.
        """
        from scipy.special import stdtrit

        values = resampled[~np.isnan(resampled)]
        if (n := self.patients) < FEWEST_PATIENTS or not len(values):
            return None
        freedom = np.array([n - 1, max(1, len(by_seed) - 1)])
        variances = np.array([values.var() * n, by_seed.var()]) / freedom
        if not (total := variances.sum()) > 1e-18:
            return None
        half_width = stdtrit(total**2 / (variances**2 / freedom).sum(), 0.975) * np.sqrt(total)
        return float(by_seed.mean() - half_width), float(by_seed.mean() + half_width)

    def _widened(self, resampled: Values, share: Values, trials: float, patients: int) -> Interval | None:
        """A share's interval, never narrower than if its trials, which come from so many patients, were independent.

        Where resampling says nothing, as when no mistake was made, each of those patients counts as one trial.
        """
        if self.patients < FEWEST_PATIENTS or not patients:
            return None
        if patients < FEWEST_PATIENTS or not (drawn := self.interval(resampled)):
            return _wilson_interval(float(share), patients)
        independent = _wilson_interval(float(share), trials)
        return min(drawn[0], independent[0]), max(drawn[1], independent[1])


def linked_as_one(links: pd.DataFrame, patient_ids: Iterable[str]) -> pd.DataFrame:
    """The links, with a chain through these patients. Those of unknown identity may all be one person."""
    chain = pd.DataFrame(list(pairwise(patient_ids)), columns=["patient_id", "other_patient_id"])
    return pd.concat([links[chain.columns], chain])


def unidentified_caution(patients: int) -> str:
    return (
        f"{patients:,} of these patients are only a file or a study. They may all be one person, so the intervals "
        "take them as one."
    )


def few_patients_caution(patients: int) -> str | None:
    if patients < FEWEST_PATIENTS:
        return (
            f"With {count(patients, 'independent patient')} there are no intervals, and the figures say little about "
            "anyone else."
        )
    return f"With {patients} independent patients, the intervals are rough." if patients < _ENOUGH_PATIENTS else None


@lru_cache(maxsize=4)
def _times_drawn(patients: int) -> Values:
    """Of shape (resamples, patients)."""
    return np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), RESAMPLES).astype(np.float64)


def _wilson_interval(share: float, trials: float) -> Interval:
    z2_per_trial = 1.96**2 / trials
    centre, half_width = share + z2_per_trial / 2, np.sqrt(z2_per_trial * share * (1 - share) + z2_per_trial**2 / 4)
    low, high = (centre - half_width) / (1 + z2_per_trial), (centre + half_width) / (1 + z2_per_trial)
    # Rounding must not leave a share of 0 or 1 outside.
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def divide(part: ArrayLike, whole: ArrayLike) -> Values:
    """`part / whole`, and NaN where `whole` is 0."""
    return np.asarray(np.divide(np.asarray(part), np.where(np.asarray(whole) > 0, whole, np.nan)), np.float64)


def or_none(value: float | Values) -> float | None:
    """A number for a record or for JSON, which has no NaN."""
    return None if np.isnan(value) else float(value)


def auc(scores: ArrayLike, positive: ArrayLike, weights: Values | None = None) -> Values:
    """The chance that a positive row outscores a negative one, a tie counting half. NaN unless there are both.

    With `weights` of shape (resamples, rows) there is one area for each resample, and without them a single number.
    """
    scores, positive = np.asarray(scores, np.float64), np.asarray(positive, bool)
    weights = np.ones(len(scores)) if weights is None else weights
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    running = np.insert(weights[..., negatives].cumsum(axis=-1), 0, 0, axis=-1)
    below = running[..., scores[negatives].searchsorted(scores[positive], "left")]
    up_to = running[..., scores[negatives].searchsorted(scores[positive], "right")]
    positives = weights[..., positive]
    return divide((positives * (below + up_to) / 2).sum(axis=-1), positives.sum(axis=-1) * running[..., -1])
