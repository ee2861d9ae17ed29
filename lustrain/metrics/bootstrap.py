"""95% intervals by drawing patients with replacement. A patient's frames are alike, so frames are never drawn."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from lusdata.workspace.cohort import linked_groups

Interval = tuple[float, float]
Values = NDArray[np.float64]

RESAMPLES = 2000
FEWEST_PATIENTS = 3
_WEIGHTS_AT_ONCE = 2**21


class Bootstrap:
    """One seeded set of resamples. Patients who are linked are drawn as one.

    Resample two models' results with the same Bootstrap, and their difference is paired.
    """

    def __init__(self, patient_ids: Iterable[str], links: pd.DataFrame, *, seed: int = 0) -> None:
        groups = linked_groups(links)
        own = {patient: groups.get(patient, patient) for patient in patient_ids}
        columns = {group: column for column, group in enumerate(sorted(set(own.values())))}
        self._columns = {patient: columns[group] for patient, group in own.items()}
        self.patients = n = len(columns)
        """Linked patients count as one."""
        self._times_drawn = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), RESAMPLES)

    def count(self, patient_ids: Iterable[str]) -> int:
        """How many patients these are, with linked ones as one."""
        return len({self._columns[patient] for patient in patient_ids})

    def resample(self, statistic: Callable[[Values], Values], patient_ids: Iterable[str]) -> Values:
        """A statistic of some rows, in each resample. `patient_ids` says whose each row is.

        `statistic` gets weights of shape (resamples, rows): how often each row's patient was drawn.
        """
        columns = [self._columns[patient] for patient in patient_ids]
        parts = np.array_split(self._times_drawn, min(RESAMPLES, 1 + RESAMPLES * len(columns) // _WEIGHTS_AT_ONCE))
        return np.concatenate([statistic(part[:, columns].astype(np.float64)) for part in parts])

    def totals(self, table: pd.DataFrame) -> pd.DataFrame:
        """For each resample, the column sums of a table that is indexed by patient."""
        sums = self.resample(lambda weights: weights @ table.to_numpy(np.float64), table.index)
        return pd.DataFrame(sums, columns=table.columns)

    def interval(self, resampled: ArrayLike) -> Interval | None:
        """Hesterberg's expanded percentile interval, which is wider than the plain one where patients are few.

        None where the resamples say nothing: with under three patients, or when all have one value. Resamples in which
        the statistic is undefined (NaN) are left out.
        """
        values = np.asarray(resampled, np.float64)
        values = values[~np.isnan(values)]
        if (n := self.patients) < FEWEST_PATIENTS or not len(values):
            return None
        tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
        low, high = np.quantile(values, [tail, 1 - tail]).tolist()
        return (low, high) if high - low > 1e-9 else None

    def seeds_interval(self, by_seed: ArrayLike, resampled: ArrayLike) -> Interval | None:
        """For a mean over seeds, given that mean in each resample: Welch's t interval, from both kinds of chance.

        Drawing the seeds too would not do: three of them cannot be drawn into the tails that their mean has.
        """
        seeds, values = np.asarray(by_seed, np.float64), np.asarray(resampled, np.float64)
        values = values[~np.isnan(values)]
        if (n := self.patients) < FEWEST_PATIENTS or not len(values):
            return None
        freedom = np.array([n - 1, max(1, len(seeds) - 1)])
        variances = np.array([values.var() * n, seeds.var()]) / freedom
        if not (total := variances.sum()) > 1e-18:
            return None
        reach = stdtrit(total**2 / (variances**2 / freedom).sum(), 0.975) * np.sqrt(total)
        return float(seeds.mean() - reach), float(seeds.mean() + reach)

    def share_interval(self, share: float, resampled: ArrayLike, *, trials: int, patients: int) -> Interval | None:
        """For a share of `trials` that come from so many `patients`: never narrower than if all were independent.

        Where resampling says nothing, as when no mistake was made, each of the patients counts as one trial.
        """
        if self.patients < FEWEST_PATIENTS or not patients:
            return None
        if patients < FEWEST_PATIENTS or not (drawn := self.interval(resampled)):
            return _wilson(share, patients)
        least = _wilson(share, trials)
        return min(drawn[0], least[0]), max(drawn[1], least[1])


def _wilson(share: float, trials: int) -> Interval:
    pull = 1.96**2 / trials
    centre, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    # Rounding must not leave a share of 0 or 1 outside.
    return float(np.clip((centre - reach) / (1 + pull), 0, share)), float(
        np.clip((centre + reach) / (1 + pull), share, 1)
    )


def divide(part: ArrayLike, whole: ArrayLike) -> Values:
    """NaN where there is nothing to divide by."""
    return np.asarray(np.divide(part, np.where(np.greater(whole, 0), whole, np.nan)), np.float64)


def auc(scores: ArrayLike, positive: ArrayLike, weights: Values | None = None) -> Values:
    """The chance that a positive outscores a negative, a tie counting half. NaN unless there are both.

    With `weights` of shape (resamples, rows) there is one area for each resample, and without them a single number.
    """
    scores, positive = np.asarray(scores, np.float64), np.asarray(positive, bool)
    weights = np.ones(len(scores)) if weights is None else weights
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    lowest = np.insert(weights[..., negatives].cumsum(axis=-1), 0, 0, axis=-1)
    below = lowest[..., scores[negatives].searchsorted(scores[positive], "left")]
    up_to = lowest[..., scores[negatives].searchsorted(scores[positive], "right")]
    own = weights[..., positive]
    return divide((own * (below + up_to) / 2).sum(axis=-1), own.sum(axis=-1) * lowest[..., -1])
