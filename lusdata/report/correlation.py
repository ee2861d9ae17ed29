"""How one measure goes with another. `weights` have the shape (resamples, rows), as `Bootstrap` gives them."""

import numpy as np

from lusdata.statistics.bootstrap import Values, divide

_ROUNDING = 1e-20


def spearman(x: Values, y: Values, weights: Values) -> Values:
    """Spearman's rank correlation, with tied values at their mean rank. NaN where either does not vary.

    >>> spearman(np.array([1, 2, 30]), np.array([5, 4, 0]), np.ones((1, 3))).round(2).tolist()
    [-1.0]
    """
    xx, xy, yy = _products(_ranks(x, weights), _ranks(y, weights), weights)
    return divide(xy, np.sqrt(xx * yy))


def slope(x: Values, y: Values, weights: Values) -> Values:
    """The slope of the least-squares line of `y` on `x`."""
    xx, xy, _ = _products(x, y, weights)
    return divide(xy, xx)


def _ranks(values: Values, weights: Values) -> Values:
    """Each value's mean rank, minus a half. A constant offset changes no correlation."""
    order = np.argsort(values)
    running = np.insert(weights[:, order].cumsum(axis=1), 0, 0, axis=1)
    below, up_to = values[order].searchsorted(values, "left"), values[order].searchsorted(values, "right")
    return np.asarray((running[:, below] + running[:, up_to]) / 2)


def _products(x: Values, y: Values, weights: Values) -> tuple[Values, Values, Values]:
    """The sums of squares and products about the means."""
    dx, dy = (v - (weights * v).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True) for v in (x, y))
    xx, xy, yy = ((weights * one * other).sum(axis=1) for one, other in ((dx, dx), (dx, dy), (dy, dy)))
    # The mean of three times 0.1 is not quite 0.1, and that must not pass for variation.
    return np.where(xx > _ROUNDING * np.max(x**2), xx, 0), xy, yy
