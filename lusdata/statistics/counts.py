"""How far raters' counts agree: ICC, weighted kappa, Bland-Altman, and sensitivity and specificity.

Each statistic is made of sums over rows, which it takes with `total`. By default that gives one number, and with
`Bootstrap.totals` one for each resample. A statistic that is undefined is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from lusdata.statistics.bootstrap import Bootstrap, Interval, Values, divide, or_none

Total = Callable[[ArrayLike], Values]


def _sum(values: ArrayLike) -> Values:
    return np.asarray(np.asarray(values).sum(axis=0), np.float64)


def icc(ratings: ArrayLike, total: Total = _sum) -> Values:
    """ICC(2,1) of Shrout and Fleiss (1979): two-way random effects, absolute agreement, a single rater.

    `ratings` has a row for each thing that was rated, and a column for each rater.

    >>> round(float(icc([[0, 1], [3, 3], [8, 10]])), 2)
    0.96
    """
    ratings = np.asarray(ratings, np.float64)
    n, k = total(np.ones(len(ratings))), ratings.shape[1]
    by_rater = total(ratings)
    of_mean = divide(by_rater.sum(axis=-1) ** 2, n * k)
    between_rows = total(ratings.sum(axis=1) ** 2) / k - of_mean
    between_raters = divide((by_rater**2).sum(axis=-1), n) - of_mean
    residual = total((ratings**2).sum(axis=1)) - of_mean - between_rows - between_raters
    rows, raters, error = divide(between_rows, n - 1), between_raters / (k - 1), divide(residual, (n - 1) * (k - 1))
    return divide(rows - error, rows + (k - 1) * error + k * divide(raters - error, n))


def weighted_kappa(one: Values, other: Values, total: Total = _sum) -> Values:
    """Cohen's kappa, with the squared difference of two counts as their weight. For 0 and 1 it is the plain kappa."""
    by_chance = total(one**2 + other**2) - 2 * divide(total(one) * total(other), total(np.ones_like(one)))
    return 1 - divide(total((one - other) ** 2), by_chance)


def bland_altman(differences: Values, total: Total = _sum) -> tuple[Values, Values, Values]:
    """The bias, which is the mean difference, and the limits of agreement 1.96 standard deviations below and above."""
    n = total(np.ones_like(differences))
    bias = divide(total(differences), n)
    half_width = 1.96 * np.sqrt(divide(np.maximum(0, total(differences**2) - n * bias**2), n - 1))
    return bias, bias - half_width, bias + half_width


@dataclass(frozen=True, kw_only=True)
class CountAgreement:
    """A rater's counts beside those of a reference. A figure is None where it is undefined."""

    counted: int = 0
    """How many zones, clips or visits both have given a count."""
    patients: int | None = None
    """Whose those are, with linked patients as one. None where no intervals were asked for."""
    same_count: float | None = None
    """The share with equal counts."""
    mean_difference: float | None = None
    """How many B-lines the counts are apart, on average."""
    icc: float | None = None
    weighted_kappa: float | None = None
    bias: float | None = None
    """The mean of the rater's count minus the reference's."""
    lower_limit: float | None = None
    upper_limit: float | None = None
    """About 95% of the differences lie between these two."""
    sensitivity: float | None = None
    """Of the zones that the reference finds positive, the share that the rater does too."""
    specificity: float | None = None
    """The same for the other zones."""
    intervals: dict[str, Interval] = field(default_factory=dict, hash=False)
    """95%, by the figure's name. A figure has none where the patients are too few or too alike."""


def compare_counts(
    reference: ArrayLike, other: ArrayLike, bootstrap: Bootstrap | None = None, *, positive_from: int | None = None
) -> CountAgreement:
    """Every figure for two raters' counts of the same things, with intervals if there is a `bootstrap` of those.

    Sensitivity and specificity need `positive_from`, the least count that is positive.

    >>> found = compare_counts([0, 3, 8], [1, 2, 10], positive_from=3)
    >>> round(found.bias, 2), found.sensitivity, found.specificity
    (0.67, 0.5, 1.0)
    """
    first, second = np.asarray(reference, np.float64), np.asarray(other, np.float64)

    def figures(total: Total) -> dict[str, Values]:
        return {
            "mean_difference": divide(total(np.abs(second - first)), total(np.ones_like(first))),
            # With few rows the estimate can fall far below -1, which no correlation does.
            "icc": np.maximum(-1, icc(np.column_stack([first, second]), total)),
            "weighted_kappa": weighted_kappa(first, second, total),
            **dict(zip(("bias", "lower_limit", "upper_limit"), bland_altman(second - first, total), strict=True)),
        }

    shares = {"same_count": (first == second, np.ones(len(first), bool))}
    if positive_from is not None:
        positive, called = first >= positive_from, second >= positive_from
        shares |= {"sensitivity": (positive & called, positive), "specificity": (~positive & ~called, ~positive)}
    values = figures(_sum) | {name: divide(hits.sum(), trials.sum()) for name, (hits, trials) in shares.items()}
    intervals = {}
    if bootstrap:
        intervals = {name: bootstrap.interval(resampled) for name, resampled in figures(bootstrap.totals).items()}
        intervals |= {name: bootstrap.share_interval(*np.array(share, np.float64)) for name, share in shares.items()}
    return CountAgreement(
        counted=len(first),
        patients=bootstrap.patients if bootstrap else None,
        intervals={name: interval for name, interval in intervals.items() if interval},
        **{name: or_none(value) for name, value in values.items()},
    )
