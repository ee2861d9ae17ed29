"""Dealing groups into bins so that each bin gets its share of several amounts at once."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Each improving step looks at this many groups, so the work after the first deal does not grow with the cohort.
_SAMPLE = 64
_MAX_STEPS = 200


def deal(
    amounts: Floats, held: Floats, shares: Floats, *, weights: Floats, needs: Floats, rng: np.random.Generator
) -> NDArray[np.intp]:
    """The bin of each group: a greedy deal in random order, then moves and swaps while they help.

    Args:
        amounts: (groups, kinds), what each group brings.
        held: (bins, kinds), what the bins hold already.
        shares: (bins,), positive and summing to 1.
        weights: (kinds,), the cost of a bin's squared distance from its share.
        needs: (kinds,), the cost of a bin's having none at all. Earlier bins are served first.
    """
    n_bins = len(shares)
    totals = np.maximum(amounts.sum(0) + held.sum(0), 1)
    precedence = np.linspace(2, 1, n_bins)

    def cost(contents: Floats, bins: NDArray[np.intp]) -> Floats:
        # Dividing by the share makes the greedy deal fill all bins at the same relative pace.
        distance = (contents / totals - shares[bins, None]) ** 2 @ weights / shares[bins]
        return np.asarray(distance + (contents == 0) @ needs * precedence[bins])

    every_bin = np.arange(n_bins)
    contents, chosen = held.copy(), np.zeros(len(amounts), np.intp)
    for group in rng.permutation(len(amounts)):
        chosen[group] = np.argmin(cost(contents + amounts[group], every_bin) - cost(contents, every_bin))
        contents[chosen[group]] += amounts[group]

    for _ in range(_MAX_STEPS):
        sample = rng.permutation(len(amounts))[:_SAMPLE]
        # A move is a swap with nothing, so each bin offers one empty group.
        offered = np.concatenate([amounts[sample], np.zeros_like(held)])
        bins = np.concatenate([chosen[sample], every_bin])
        after = cost(contents[bins, None] - offered[:, None] + offered, bins[:, None])
        change = after - cost(contents, every_bin)[bins, None]
        change = np.where(bins[:, None] == bins, 0, change + change.T)
        one, other = divmod(int(change.argmin()), len(bins))
        if change[one, other] > -1e-9:
            break
        for leaving, target in ((one, bins[other]), (other, bins[one])):
            if leaving < len(sample):
                chosen[sample[leaving]] = target
                contents[bins[leaving]] -= offered[leaving]
                contents[target] += offered[leaving]
    return chosen
