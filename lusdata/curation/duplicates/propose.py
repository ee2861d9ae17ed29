"""Which clips are worth comparing: those that share landmarks, found by sorting and not pair by pair."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lusdata.pixels.landmarks import Landmarks

Ints = NDArray[np.int64]

# A clip proposes its best few, and more where the votes are too many for chance.
_CANDIDATES = 3
MAX_CANDIDATES = 12
_LEAST_VOTES = 3
_SURE_VOTES = 20

_SORTS = 32
_NEIGHBOURS = 3
_KEY_BITS = 24
# The lowest waves of a code are the last to flip.
_STEADY_BITS = 40
_MAX_DISTANCE = 15
_SCALES = 2 ** (np.arange(-4, 5) / 5)
_CELL = 12
_CENTRE = np.array([[77], [60]])


def propose(clips: Sequence[Landmarks], patients: Ints) -> list[tuple[int, int]]:
    """Pairs of positions in `clips`, the lesser first. Each clip proposes at most `MAX_CANDIDATES` others."""
    marks = np.concatenate(clips)
    owner = np.repeat(np.arange(len(clips)), [len(own) for own in clips])
    codes = marks["code"].copy()
    one, other = _alike(codes, patients[owner])
    # A landmark that resembles many is something that every scan has.
    popularity = np.bincount(np.concatenate([one, other]), minlength=len(marks))
    weights = (_MAX_DISTANCE + 3.0 - np.bitwise_count(codes[one] ^ codes[other])).clip(max=8) / 4
    weights /= np.sqrt(np.maximum(popularity[one], popularity[other]).clip(min=4) / 4)
    pairs, pair = np.unique(owner[one] * len(clips) + owner[other], return_inverse=True)
    enough = (np.bincount(pair) > 1)[pair]
    votes = _agreeing_votes(pair[enough], marks[one[enough]], marks[other[enough]], weights[enough], len(pairs))

    ends = np.concatenate(np.divmod(pairs, len(clips)))
    order = np.lexsort((-np.tile(votes, 2), ends))
    ends, pairs, votes = ends[order], np.tile(pairs, 2)[order], np.tile(votes, 2)[order]
    rank = np.arange(len(ends)) - np.searchsorted(ends, ends)
    chosen = (votes > _LEAST_VOTES) & (rank < np.where(votes < _SURE_VOTES, _CANDIDATES, MAX_CANDIDATES))
    return [divmod(key, len(clips)) for key in np.unique(pairs[chosen]).tolist()]


def _alike(codes: NDArray[np.uint64], patients: Ints) -> tuple[Ints, Ints]:
    """Positions of similar codes of different patients, the lesser first.

    Codes that differ in few bits often end up side by side when sorted by a random choice of their bits
    (Charikar, 2002), so each of many sorts compares neighbours only.
    """
    rng = np.random.default_rng(0)
    positions = np.arange(len(codes), dtype=np.uint64)
    words = codes.astype("<u8").view("<u2").reshape(-1, 4).T[:3].astype(np.intp)
    found = []
    for _ in range(_SORTS):
        worth = np.zeros(48, np.uint64)
        worth[rng.permutation(_STEADY_BITS)[:_KEY_BITS]] = 1 << np.arange(32, 32 + _KEY_BITS, dtype=np.uint64)
        keys = positions.copy()
        for word, bits in zip(words, worth.reshape(3, 16), strict=True):
            keys |= _sums_of_subsets(bits)[word]
        keys.sort()
        order = (keys & np.uint64(2**32 - 1)).view(np.int64)
        ordered = codes[order]
        for step in range(1, _NEIGHBOURS + 1):
            near = np.flatnonzero(np.bitwise_count(ordered[step:] ^ ordered[:-step]) <= _MAX_DISTANCE)
            one, other = order[near], order[near + step]
            found.append((np.minimum(one, other) << 32 | np.maximum(one, other))[patients[one] != patients[other]])
    return np.divmod(np.unique(np.concatenate(found)), 2**32)


def _sums_of_subsets(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """At each position, the sum of the values that its bits pick."""
    sums = np.zeros(1, np.uint64)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums


def _agreeing_votes(
    pair: Ints, marks: Landmarks, others: Landmarks, weights: NDArray[np.float64], n_pairs: int
) -> NDArray[np.float64]:
    """For each pair of clips, the most weight that its matches give to one rough scale and shift."""
    here, there = (np.stack([side["x"], side["y"]]) - _CENTRE for side in (marks, others))
    levels_up = others["level"].astype(int) - marks["level"]
    best = np.zeros(n_pairs)
    for scale in _SCALES:
        fits = np.flatnonzero(np.abs(levels_up - 3 * np.log2(scale)) < 1.3)
        shift = (there[:, fits] / np.sqrt(scale) - here[:, fits] * np.sqrt(scale)) / _CELL
        for offset in (32, 32.5):
            column, row = (shift + offset).astype(int)
            cells, cell, counts = np.unique(
                pair[fits] << 12 | column << 6 | row, return_inverse=True, return_counts=True
            )
            np.maximum.at(best, cells >> 12, np.bincount(cell, weights[fits]) * (counts > 1))
    return best
