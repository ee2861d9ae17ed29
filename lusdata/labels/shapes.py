"""`BLine`, the one type for a labelled B-line: making it from whatever was drawn, and placing it on a frame.

Prediction's workers import this module, so it must not import pandas or pyarrow.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lusdata.advice import Option
from lusdata.errors import LusError
from lusdata.labels.outlines import exact_outlines

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1."""
Polygon = tuple[float, ...]
"""x, y, x, y..."""

MAX_MASK_PIXELS = 50_000_000
_DECIMALS = 2
_MIN_SIDE_PIXELS = 1.0


class ImpossibleShapeError(ValueError):
    """A label cannot be right. The message completes a sentence that starts with the picture's name."""


@dataclass(frozen=True, order=True)
class BLine:
    """A box, with the outline inside it if one was drawn."""

    box_xyxy: Box
    polygons: tuple[Polygon, ...] = ()
    crowd: bool = False
    """COCO's flag for a region that is not one object."""
    guessed_by: str = ""
    """The model that drew it, if it is a pre-annotation that nobody has edited."""

    @property
    def bbox(self) -> list[float]:
        """COCO's x, y, width and height."""
        x0, y0, x1, y1 = self.box_xyxy
        return [x0, y0, round(x1 - x0, _DECIMALS), round(y1 - y0, _DECIMALS)]

    @property
    def area(self) -> float:
        """The area of the outline, or else of the box."""
        return round(sum(map(_area, self.polygons)) or self.bbox[2] * self.bbox[3], _DECIMALS)

    @classmethod
    def stored(
        cls, bbox: Iterable[float], segmentation: Iterable[Iterable[float]], crowd: bool = False, guessed_by: str = ""
    ) -> "BLine":
        """Make one from a manifest's columns."""
        x, y, width, height = map(float, bbox)
        box = (x, y, round(x + width, _DECIMALS), round(y + height, _DECIMALS))
        return cls(box, tuple(tuple(map(float, polygon)) for polygon in segmentation), crowd, guessed_by)


def from_polygons(polygons: Iterable[Sequence[float]], box_xyxy: Sequence[float] | None = None) -> BLine:
    """An outline, cut to its box if one is stated. Parts that enclose nothing, such as two points, are dropped."""
    outline = tuple(filter(_encloses_something, map(_checked, polygons)))
    if box_xyxy is None:
        if not outline:
            raise ImpossibleShapeError("has an outline that encloses nothing")
        return BLine(bounds(outline), outline)
    x0, y0, x1, y1 = _checked(box_xyxy)
    if x1 <= x0 or y1 <= y0:
        raise ImpossibleShapeError(f"has a box {x1 - x0:g} wide and {y1 - y0:g} high")
    if not (inside := _cut(outline, (x0, y0, x1, y1))) and outline:
        raise ImpossibleShapeError(f"has a box at ({x0:g}, {y0:g}) that lies apart from its outline")
    return BLine((x0, y0, x1, y1), inside)


def from_box(box_xyxy: Sequence[float], rotation_deg: float = 0) -> BLine:
    """A bare box. One that is turned clockwise about its centre, as CVAT allows, becomes an outline."""
    upright = from_polygons([], box_xyxy)
    if not (angle := math.radians(rotation_deg)):
        return upright
    x0, y0, x1, y1 = upright.box_xyxy
    centre, turn = complex(x0 + x1, y0 + y1) / 2, complex(math.cos(angle), math.sin(angle))
    corners = [centre + (complex(x, y) - centre) * turn for x, y in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))]
    return from_polygons([[value for corner in corners for value in (corner.real, corner.imag)]])


def from_line(line: Sequence[float], width: float | None) -> BLine:
    """A band of that width along the line, cut square at its ends."""
    import shapely

    if width is None:
        raise LusError(
            "Nothing was imported: B-lines are drawn as lines, which have no width.",
            "Give one, in the labelled pictures' pixels, with {}.",
            Option("line_width"),
        )
    points = np.reshape(_checked(line), (-1, 2))
    if len(np.unique(points, axis=0)) < 2:
        raise ImpossibleShapeError("has a line of no length")
    band = shapely.LineString(points).buffer(width / 2, cap_style="flat", join_style="mitre")
    rings = (shapely.get_coordinates(part.exterior)[:-1] for part in shapely.get_parts(band))
    # Imports compare outlines corner by corner, and a stored band starts beside its line's first point.
    return from_polygons(np.roll(ring, 1, axis=0).ravel().tolist() for ring in rings)


def from_mask(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> BLine:
    """The outer edges of a mask's pixels. `left` and `top` say where a cropped mask lies in its picture."""
    if not (outlines := exact_outlines(mask)):
        raise ImpossibleShapeError("has an empty mask")
    return from_polygons(np.add(corners, (left, top)).ravel().tolist() for corners in outlines)


def decode_runs(runs: Sequence[int], rows: int, columns: int) -> NDArray[np.bool_]:
    """The mask whose rows, end to end, are these runs of background and foreground in turn."""
    if not 0 < rows * columns <= MAX_MASK_PIXELS or min(rows, *runs, 0) < 0 or sum(runs) != rows * columns:
        raise ImpossibleShapeError("has a run-length mask that does not fill its stated size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def joined(parts: Sequence[BLine]) -> BLine:
    """One B-line from several shapes that a labeller grouped."""
    return BLine(bounds([part.box_xyxy for part in parts]), tuple(p for part in parts for p in part.polygons))


def placed(
    b_line: BLine, area_xyxy: Box, scale_xy: tuple[float, float] = (1, 1), offset_xy: tuple[float, float] = (0, 0)
) -> BLine:
    """Scale and shift a B-line onto the frame, then round it and cut it to the scan area, as it will be stored."""

    def move(points: Polygon) -> Polygon:
        return _rounded(value * scale_xy[axis % 2] + offset_xy[axis % 2] for axis, value in enumerate(points))

    area, box = _rounded(area_xyxy), move(b_line.box_xyxy)
    if round(min(box[2] - box[0], box[3] - box[1]), _DECIMALS) < _MIN_SIDE_PIXELS:
        raise ImpossibleShapeError(f"has the box {b_line.bbox}, which is thinner than a pixel of the frame")
    whole = tuple(map(move, b_line.polygons))
    if (outline := _cut(whole, area)) != whole:
        box = bounds(outline) if outline else (0, 0, 0, 0)
    x0, y0, x1, y1 = max(box[0], area[0]), max(box[1], area[1]), min(box[2], area[2]), min(box[3], area[3])
    if round(min(x1 - x0, y1 - y0), _DECIMALS) < _MIN_SIDE_PIXELS:
        raise ImpossibleShapeError(f"has the box {b_line.bbox}, which lies outside the scan area")
    return replace(b_line, box_xyxy=(x0, y0, x1, y1), polygons=outline)


def bounds(polygons: Sequence[Polygon]) -> Box:
    xs, ys = ([value for polygon in polygons for value in polygon[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def _checked(values: Sequence[float]) -> Polygon:
    if len(values) % 2 or not all(map(math.isfinite, values)):
        raise ImpossibleShapeError("has coordinates that are not pairs of finite numbers")
    return tuple(map(float, values))


def _rounded(values: Iterable[float]) -> Polygon:
    # Adding zero turns -0.0 into 0.0.
    return tuple(round(value, _DECIMALS) + 0.0 for value in values)


def _area(polygon: Polygon) -> float:
    xs, ys = polygon[::2], polygon[1::2]
    return abs(sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(xs)))) / 2


def _encloses_something(polygon: Polygon) -> bool:
    return len(polygon) >= 6 and len(set(polygon[::2])) > 1 and len(set(polygon[1::2])) > 1


def _cut(polygons: Iterable[Polygon], area: Sequence[float]) -> tuple[Polygon, ...]:
    return tuple(filter(_encloses_something, (_clipped(polygon, area) for polygon in polygons)))


def _clipped(polygon: Polygon, area: Sequence[float]) -> Polygon:
    """Clip by Sutherland and Hodgman's method.

    Shapely would put the corners in another order, and a second import of stored labels would look like an edit.
    """
    x0, y0, x1, y1 = bounds([polygon])
    # A box's far edge is the sum of two floats, and may miss its outline's by a hair.
    if min(x0 - area[0], y0 - area[1], area[2] - x1, area[3] - y1) > -1e-6:
        return polygon
    points = list(zip(polygon[::2], polygon[1::2], strict=True))
    for side, edge in enumerate(area):
        axis, inward = side % 2, 1 if side < 2 else -1
        kept = []
        for start, end in zip(points[-1:] + points[:-1], points, strict=True):
            before, after = (start[axis] - edge) * inward, (end[axis] - edge) * inward
            if before * after < 0:
                share = before / (before - after)
                kept.append((start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])))
            if after >= 0:
                kept.append(end)
        points = kept
    return _rounded(value for point in points for value in point)
