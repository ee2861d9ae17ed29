"""How one clip's landmarks lie on another's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lusdata.preprocess.fingerprint import Landmarks, distances

Floats = NDArray[np.float64]

_MAX_DISTANCE = 19
_MAX_MATCHES = 160
_SEEDS = np.triu_indices(20, 1)
_TOLERANCE = 2.5
_MAX_ZOOM = 2.2
_MAX_STRETCH = 1.5
_LEAST_PLACES = 9


@dataclass(frozen=True)
class Alignment:
    """`other_xy = xy * scale_xy + shift_xy`, in thumbnail pixels."""

    scale_xy: Floats
    shift_xy: Floats
    frames: tuple[int, int]
    """The frame of each clip that most of the agreeing landmarks come from."""
    places: int
    """At how many places landmarks agree."""


def align(marks: Landmarks, others: Landmarks) -> Alignment | None:
    """The scale and shift that most matching landmarks agree on, if more agree than chance would have it."""
    table = distances(marks, others).ravel()
    close = np.flatnonzero(table <= _MAX_DISTANCE)
    if len(close) < _LEAST_PLACES:
        return None
    one, other = np.divmod(close[np.argsort(table[close], kind="stable")[:_MAX_MATCHES]], len(others))
    marks, others = marks[one], others[other]
    here, there = (np.stack([side["x"], side["y"]]).astype(float) for side in (marks, others))

    # Each two of the best matches suggest a transform. Axes: suggestion, x or y, match.
    seeds = np.stack(_SEEDS)[:, _SEEDS[1] < len(marks)].T
    scale, shift = _fit(here[:, seeds].swapaxes(0, 1), there[:, seeds].swapaxes(0, 1))
    agree = _agree(here * scale + shift, there) & _plausible(scale)
    agree = agree[agree.sum(axis=1).argmax()]
    for _ in range(2):
        if agree.sum() < 3:
            return None
        scale, shift = _fit(here[:, agree], there[:, agree])
        agree = _agree(here * scale + shift, there) & _plausible(scale)

    # One blob, seen in several frames or at several levels, is one piece of evidence.
    places = len(set(zip(marks["x"][agree] // 4, marks["y"][agree] // 4, strict=True)))
    if places < _LEAST_PLACES:
        return None
    frames, counts = np.unique(marks["frame"][agree].astype(int) << 32 | others["frame"][agree], return_counts=True)
    return Alignment(scale[:, 0], shift[:, 0], divmod(int(frames[counts.argmax()]), 2**32), places)


def _fit(here: Floats, there: Floats) -> tuple[Floats, Floats]:
    """Least squares on points of shape (..., 2, points). An axis with little spread takes the other's scale."""
    centre, other_centre = here.mean(axis=-1, keepdims=True), there.mean(axis=-1, keepdims=True)
    spread = ((here - centre) ** 2).sum(axis=-1, keepdims=True)
    product = ((here - centre) * (there - other_centre)).sum(axis=-1, keepdims=True)
    even = (product.sum(axis=-2, keepdims=True) + 1) / (spread.sum(axis=-2, keepdims=True) + 1)
    scale = (product + 30 * even) / (spread + 30)
    return scale, other_centre - centre * scale


def _agree(mapped: Floats, there: Floats) -> NDArray[np.bool_]:
    return np.asarray(((mapped - there) ** 2).sum(axis=-2) < _TOLERANCE**2)


def _plausible(scale: Floats) -> NDArray[np.bool_]:
    least, most = scale.min(axis=-2), scale.max(axis=-2)
    return np.asarray((least > 1 / _MAX_ZOOM) & (most < _MAX_ZOOM) & (most < least * _MAX_STRETCH))
