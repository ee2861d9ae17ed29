"""Proposing the pairs of clips that are worth comparing, without trying every pair.

Sorting the landmarks' codes brings alike ones together. Each such match then votes for a rough scale and shift between
its two clips, and the pairs with the most agreeing votes are proposed. Two positions are packed into one integer as
`one << 32 | other`, since NumPy sorts those fastest.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lusdata.preprocess.fingerprint import LANDMARK, Landmarks, flipped, own_flips

Ints = NDArray[np.int64]
Pair = tuple[int, int]
"""The positions of two clips, the lesser first."""

# A clip proposes its best few, and more where the votes are too many for chance.
_CANDIDATES = 3
MAX_CANDIDATES = 12
_MIN_VOTES = 3
_SURE_VOTES = 20

_SORTS = 32
_NEIGHBOURS = 3
_KEY_BITS = 24
# The lowest waves of a code are the last to flip.
_STEADY_BITS = 40
_MAX_DISTANCE_BITS = 15
_SCALES = 2 ** (np.arange(-4, 5) / 5)
_CELL_PIXELS = 12
_THUMBNAIL_CENTRE = np.array([[77], [60]])
_LOW_HALF = 2**32 - 1
_MATCHES_PER_BLOCK = 200_000
_BITS_OF_BYTES = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(np.uint64)


def obvious_pairs(clips: Sequence[Landmarks], owners: Ints) -> list[Pair]:
    """A much cheaper `propose`, which only finds copies that are hardly altered."""
    landmarks, clip_of = _pooled(clips)
    matches = _similar_codes(landmarks["code"].copy(), owners[clip_of], sorts=2, neighbours=1)
    pairs, counts = np.unique(clip_of[matches >> 32] * len(clips) + clip_of[matches & _LOW_HALF], return_counts=True)
    return _best(pairs[counts >= _SURE_VOTES], counts[counts >= _SURE_VOTES].astype(float), len(clips))


def propose(clips: Sequence[Landmarks], owners: Ints) -> list[Pair]:
    """Pairs of clips with different `owners`, the likeliest first. A clip proposes at most `MAX_CANDIDATES` others."""
    return _pairs_by_votes(clips, owners, any_way_up=False)


def propose_any_way_up(clips: Sequence[Landmarks], owners: Ints) -> list[tuple[Pair, int]]:
    """As `propose`, and with each pair the flip that makes its clips alike. It finds fewer that need none."""
    pairs = _pairs_by_votes(clips, owners, any_way_up=True)
    return [((one, other % len(clips)), other // len(clips)) for one, other in pairs]


def _pairs_by_votes(clips: Sequence[Landmarks], owners: Ints, *, any_way_up: bool) -> list[Pair]:
    """A flipped clip counts as one more, at its own position plus its flip times the number of clips."""
    landmarks, clip_of = _pooled(clips)
    flips = own_flips(landmarks) if any_way_up else np.zeros(len(landmarks), np.int64)
    codes, n_positions = flipped(landmarks, flips)["code"].copy(), 4 * len(clips)
    matches = _similar_codes(codes, owners[clip_of], sorts=_SORTS, neighbours=_NEIGHBOURS)
    # A landmark that resembles many is something that every scan has.
    n_matches = np.bincount(matches >> 32, minlength=len(landmarks))
    n_matches += np.bincount(matches & _LOW_HALF, minlength=len(landmarks))
    # Voting takes many times the matches' memory, so it goes block by block. A pair's matches lie in one block.
    block_starts = np.searchsorted(clip_of, clip_of[matches[_MATCHES_PER_BLOCK::_MATCHES_PER_BLOCK] >> 32])
    all_pairs, all_votes = [], []
    for block in np.split(matches, np.searchsorted(matches, block_starts << 32)):
        one, other = block >> 32, block & _LOW_HALF
        weights = (_MAX_DISTANCE_BITS + 3.0 - np.bitwise_count(codes[one] ^ codes[other])).clip(max=8) / 4
        weights /= np.sqrt(np.maximum(n_matches[one], n_matches[other]).clip(min=4) / 4)
        flip = flips[one] ^ flips[other]
        pairs, pair = np.unique(clip_of[one] * n_positions + flip * len(clips) + clip_of[other], return_inverse=True)
        enough = (np.bincount(pair) > 1)[pair]
        others = flipped(landmarks[other[enough]], flip[enough])
        votes = _agreeing_votes(pair[enough], landmarks[one[enough]], others, weights[enough], len(pairs))
        all_pairs.append(pairs[votes > _MIN_VOTES])
        all_votes.append(votes[votes > _MIN_VOTES])
    return _best(np.concatenate(all_pairs), np.concatenate(all_votes), n_positions)


def _pooled(clips: Sequence[Landmarks]) -> tuple[Landmarks, Ints]:
    """All the landmarks, and the position of each one's clip."""
    return np.concatenate([np.empty(0, LANDMARK), *clips]), np.repeat(np.arange(len(clips)), list(map(len, clips)))


def _best(pairs: Ints, votes: NDArray[np.float64], n_clips: int) -> list[Pair]:
    """The `pairs` that are among the best of either of their clips. Each is given as `one * n_clips + other`."""
    ends = np.concatenate(np.divmod(pairs, n_clips))
    order = np.lexsort((-np.tile(votes, 2), ends))
    ends, pairs, votes = ends[order], np.tile(pairs, 2)[order], np.tile(votes, 2)[order]
    rank = np.arange(len(ends)) - np.searchsorted(ends, ends)
    chosen = rank < np.where(votes < _SURE_VOTES, _CANDIDATES, MAX_CANDIDATES)
    in_order = pairs[chosen][np.argsort(-votes[chosen], kind="stable")]
    return [divmod(key, n_clips) for key in dict.fromkeys(in_order.tolist())]


def _similar_codes(codes: NDArray[np.uint64], owners: Ints, *, sorts: int, neighbours: int) -> Ints:
    """The packed positions of each two similar codes that have different owners, sorted.

    Codes that differ in few bits often end up side by side when sorted by a random choice of their bits
    (Charikar, 2002), so each of many sorts compares neighbours only.
    """
    rng = np.random.default_rng(0)
    words = codes.astype("<u8").view("<u2").reshape(-1, 4).T[:3].copy()
    found = [np.empty(0, np.int64)]
    for _ in range(sorts):
        bit_values = np.zeros(48, np.uint64)
        bit_values[rng.permutation(_STEADY_BITS)[:_KEY_BITS]] = 1 << np.arange(32, 32 + _KEY_BITS, dtype=np.uint64)
        keys = np.arange(len(codes), dtype=np.uint64)
        for word, bits in zip(words, bit_values.reshape(3, 16), strict=True):
            keys |= _sums_of_subsets(bits).take(word)
        keys.sort()
        order = keys.view(np.int64) & _LOW_HALF
        ordered, their_owners = codes[order], owners[order]
        for step in range(1, neighbours + 1):
            similar = np.bitwise_count(ordered[step:] ^ ordered[:-step]) <= _MAX_DISTANCE_BITS
            near = np.flatnonzero(similar & (their_owners[step:] != their_owners[:-step]))
            one, other = order[near], order[near + step]
            found.append(np.minimum(one, other) << 32 | np.maximum(one, other))
        # Every sort finds the closest matches again, and their repeats must not pile up.
        if sum(map(len, found[1:])) > len(found[0]) + len(codes):
            found = [_merged(found)]
    return _merged(found)


def _merged(parts: Sequence[Ints]) -> Ints:
    """Join, sort and drop repeats. `np.unique` hashes integers, which takes several times the time and memory."""
    values = np.concatenate(parts)
    values.sort()
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def _sums_of_subsets(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """For each 16-bit number, the sum of those of the 16 values that its bits pick."""
    low, high = values.reshape(2, 8) @ _BITS_OF_BYTES
    return np.asarray(np.add.outer(high, low).ravel(), np.uint64)


def _agreeing_votes(
    pair: Ints, landmarks: Landmarks, others: Landmarks, weights: NDArray[np.float64], n_pairs: int
) -> NDArray[np.float64]:
    """For each pair of clips, the most weight that its matches give to one rough scale and shift."""
    here, there = (np.stack([side["x"], side["y"]]) - _THUMBNAIL_CENTRE for side in (landmarks, others))
    levels_up = others["level"].astype(int) - landmarks["level"]
    best = np.zeros(n_pairs)
    for scale in _SCALES:
        fits = np.flatnonzero(np.abs(levels_up - 3 * np.log2(scale)) < 1.3)
        shift = (there[:, fits] / np.sqrt(scale) - here[:, fits] * np.sqrt(scale)) / _CELL_PIXELS
        for offset in (32, 32.5):
            column, row = (shift + offset).astype(int)
            cells, cell, counts = np.unique(
                pair[fits] << 12 | column << 6 | row, return_inverse=True, return_counts=True
            )
            np.maximum.at(best, cells >> 12, np.bincount(cell, weights[fits]) * (counts > 1))
    return best
