"""Outlines from two points. A B-line follows the probe's beams, so the scan's geometry gives the rest of its shape."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.b_line_count import Span
from lusdata.geometry import Grey
from lusdata.labels import shapes
from lusdata.labels.shapes import BLine, ImpossibleShapeError, Mark
from lusdata.preprocess.fan import Fan

Point = Sequence[float]
"""x and y in frame pixels."""
_Floats = NDArray[np.float64]

# As shares of the scan's width.
_LINE_WIDTHS = (0.04, 0.14)
_BAND_WIDTHS = (0.12, 0.6)
_NARROWEST = 0.01
_MISSED_BY = 0.025
"""A click may lie this far from the middle of the line that is meant."""
_BEAMS_PER_CORNER = 0.05

_NEAREST_POINTS_PIXELS = 3
_SHORTEST = 0.03
"""As a share of the scan's depth."""


def b_line_through(
    one: Point, other: Point, fan: Fan, picture: Grey, *, confluent: bool = False, pleura: Iterable[Mark] = ()
) -> BLine:
    """The line or band that two points stand for, from the pleura to the bottom of the scan.

    Points that lie along a beam are on its middle, and it is as wide as it is bright in `picture`. Points that lie
    across the beams are on its two edges. Where no `pleura` is marked over it, it starts at the upper point.
    """
    _require_apart(one, other)
    across, down = fan.from_frame(np.array([one, other], np.float64))
    across, down = across[np.argsort(down)], np.sort(down).clip(0, 1)
    if not -_NARROWEST < across.mean() < 1 + _NARROWEST:
        raise ImpossibleShapeError("lies outside the scan")
    least, most = _BAND_WIDTHS if confluent else _LINE_WIDTHS
    apart, deeper = float(np.ptp(across)), float(np.ptp(down)) * (fan.radii[1] - fan.radii[0])
    if apart < least + _LINE_WIDTHS[1] * (not confluent) and deeper > 2 * apart * _scan_width(fan, down.mean()):
        bright = _bright_beams(fan, picture, across, down, most)
        half = float(np.clip(bright.width, least, most)) / 2
        middles = across + np.clip(bright.middle, -_MISSED_BY, _MISSED_BY)
    else:
        half, middles = max(apart, _NARROWEST) / 2, np.full(2, across.mean())
    offsets = np.linspace(-half, half, 2 + int(2 * half / _BEAMS_PER_CORNER))
    upper, lower = ((middle + offsets).clip(0, 1) for middle in middles)
    top, bottom = _pleura_depth(fan, pleura, upper, float(down[0])), fan.bottom(lower)
    if (bottom - top).max() < _SHORTEST:
        raise ImpossibleShapeError("starts at the bottom of the scan")
    bottom = np.maximum(bottom, top)
    sides = [fan.to_frame(upper, top), fan.to_frame(lower, bottom)[::-1]]
    # The fan is only estimated. Where the points lean against it, the outline follows them as far as the lower one.
    if middles[0] != middles[1] and top.max() < down[1] < bottom.min():
        left, right = fan.to_frame(lower[[0, -1]], down[1])
        sides = [sides[0], right[None], sides[1], left[None]]
    outline = shapes.from_polygons([np.vstack(sides).ravel().tolist()])
    return shapes.placed(shapes.as_b_line(outline, confluent=confluent), fan.area)


def pleura_through(one: Point, other: Point, fan: Fan) -> Mark:
    """The pleura of one rib space, from its two ends."""
    _require_apart(one, other)
    return shapes.placed(shapes.from_line([*one, *other]), fan.area)


def adjusted[AnyMark: Mark](
    mark: AnyMark, fan: Fan, *, across: float = 0, down: float = 0, widen: float = 1
) -> AnyMark:
    """A mark that a person has moved or widened, and that is therefore no longer a model's.

    Args:
        across: How far it moves to the right, as a share of the scan's width.
        down: How far its top moves down, as a share of the scan's depth. A B-line's bottom stays.
        widen: By what factor it grows across the beams.
    """
    parts = mark.polylines or mark.polygons or (mark.box_polygon,)
    places = [fan.from_frame(np.reshape(part, (-1, 2))) for part in parts]
    beams, depths = map(np.concatenate, zip(*places, strict=True))
    middle, top, bottom = (beams.min() + beams.max()) / 2, depths.min(), depths.max()
    if isinstance(mark, BLine) and (bottom - top - down < _SHORTEST or np.ptp(beams) * widen < _NARROWEST):
        raise ImpossibleShapeError("would be too small")
    shifts = down, 0 if isinstance(mark, BLine) else down
    moved = [
        fan.to_frame(middle + (a - middle) * widen + across, d + np.interp(d, (top, bottom), shifts)).ravel().tolist()
        for a, d in places
    ]
    new = shapes.joined([*map(shapes.from_line, moved)]) if mark.polylines else shapes.from_polygons(moved)
    mark = replace(mark, box_xyxy=new.box_xyxy, polygons=new.polygons, polylines=new.polylines, guessed_by="")
    return shapes.placed(mark, fan.area)


def _require_apart(one: Point, other: Point) -> None:
    if not np.hypot(*np.subtract(one, other)) >= _NEAREST_POINTS_PIXELS:
        raise ImpossibleShapeError("needs two points that lie apart")


def _scan_width(fan: Fan, down: float) -> float:
    """In frame pixels, along the arc at this depth."""
    return float((fan.radii[0] + down * (fan.radii[1] - fan.radii[0])) * (fan.angles_rad[1] - fan.angles_rad[0]))


def _bright_beams(fan: Fan, picture: Grey, across: _Floats, down: _Floats, most: float) -> Span:
    """From the line through two points, how far to each side the beams keep half of their excess brightness."""
    offsets, steps = np.linspace(-most, most, 81), np.linspace(0.1, 1, 48)[:, None]
    beams = across[0] + steps * (across[1] - across[0]) + offsets
    places = fan.to_frame(beams, down[0] + steps * (down[1] - down[0])).astype(np.float32) - 0.5
    profile = cv2.remap(picture, places[..., 0], places[..., 1], cv2.INTER_LINEAR).mean(axis=0)
    peak = int(np.argmax(np.where(abs(offsets) <= _MISSED_BY, profile, -1)))
    left, right = (int(np.argmax(side <= (side[0] + side.min()) / 2)) for side in (profile[peak::-1], profile[peak:]))
    step = offsets[1] - offsets[0]
    return Span(float(offsets[peak - left] + step / 2), float(offsets[peak + right] - step / 2))


def _pleura_depth(fan: Fan, pleura: Iterable[Mark], beams: _Floats, otherwise: float) -> _Floats:
    """How far down each of these beams meets the pleura that lies over their middle."""
    for line in (line for mark in pleura for line in mark.polylines):
        ends = np.reshape(line, (-1, 2))
        across, down = fan.from_frame(np.linspace(ends[:-1], ends[1:], 16).reshape(-1, 2))
        if across.min() <= beams.mean() <= across.max():
            return np.asarray(np.interp(beams, np.sort(across), down[across.argsort()]))
    return np.full_like(beams, otherwise)
