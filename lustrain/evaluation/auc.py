"""The area under the ROC curve."""

import numpy as np
from numpy.typing import ArrayLike

from lustrain.evaluation.bootstrap import Values, divide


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
