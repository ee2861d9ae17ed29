"""`Mark`, for what a labeller drew, and `BLine`: making them from a tool's shapes, and placing them on a frame.

Prediction's workers import this module, so it must not import pandas or pyarrow.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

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
class Mark:
    """A box, with the outline or the lines inside it if any were drawn. The pleura is stored as a plain `Mark`."""

    box_xyxy: Box
    polygons: tuple[Polygon, ...] = ()
    crowd: bool = False
    """COCO's flag for a region that is not one object."""
    guessed_by: str = ""
    """The model that drew it, if it is a pre-annotation that nobody has edited."""
    polylines: tuple[Polygon, ...] = ()
    """Open lines. A B-line has none, since `as_b_line` gives them a width."""

    @property
    def bbox(self) -> list[float]:
        """COCO's x, y, width and height."""
        x0, y0, x1, y1 = self.box_xyxy
        return [x0, y0, round(x1 - x0, _DECIMALS), round(y1 - y0, _DECIMALS)]

    @property
    def box_polygon(self) -> Polygon:
        """The box's four corners."""
        x0, y0, x1, y1 = self.box_xyxy
        return x0, y0, x1, y0, x1, y1, x0, y1

    @property
    def area(self) -> float:
        """The area of the outline, or else of the box."""
        return round(sum(map(_area, self.polygons)) or self.bbox[2] * self.bbox[3], _DECIMALS)

    @classmethod
    def stored(
        cls,
        bbox: Iterable[float],
        segmentation: Iterable[Iterable[float]],
        crowd: bool = False,
        guessed_by: str = "",
        polylines: Iterable[Iterable[float]] = (),
    ) -> Self:
        """Make one from a manifest's columns."""
        x, y, width, height = map(float, bbox)
        box = (x, y, round(x + width, _DECIMALS), round(y + height, _DECIMALS))
        outline, lines = (tuple(tuple(map(float, part)) for part in parts) for parts in (segmentation, polylines))
        return cls(box, outline, crowd, guessed_by, lines)


@dataclass(frozen=True, order=True)
class BLine(Mark):
    confluent: bool = False
    """It is several lines that have merged, up to a white lung."""


def from_polygons(polygons: Iterable[Sequence[float]], box_xyxy: Sequence[float] | None = None) -> Mark:
    """An outline, cut to its box if one is stated. Parts that enclose nothing, such as two points, are dropped."""
    outline = tuple(filter(_encloses_something, map(_checked, polygons)))
    if box_xyxy is None:
        if not outline:
            raise ImpossibleShapeError("has an outline that encloses nothing")
        return Mark(bounds(outline), outline)
    x0, y0, x1, y1 = _checked(box_xyxy)
    if x1 <= x0 or y1 <= y0:
        raise ImpossibleShapeError(f"has a box {x1 - x0:g} wide and {y1 - y0:g} high")
    if not (inside := _cut(outline, (x0, y0, x1, y1))) and outline:
        raise ImpossibleShapeError(f"has a box at ({x0:g}, {y0:g}) that lies apart from its outline")
    return Mark((x0, y0, x1, y1), inside)


def from_box(box_xyxy: Sequence[float], rotation_deg: float = 0) -> Mark:
    """A bare box. One that is turned clockwise about its centre, as CVAT allows, becomes an outline."""
    upright = from_polygons([], box_xyxy)
    if not (angle := math.radians(rotation_deg)):
        return upright
    x0, y0, x1, y1 = upright.box_xyxy
    centre, turn = complex(x0 + x1, y0 + y1) / 2, complex(math.cos(angle), math.sin(angle))
    corners = [centre + (complex(x, y) - centre) * turn for x, y in ((x0, y0), (x1, y0), (x1, y1), (x0, y1))]
    return from_polygons([[value for corner in corners for value in (corner.real, corner.imag)]])


def from_line(line: Sequence[float]) -> Mark:
    """A line through these points, which has no width."""
    if not _has_length(points := _checked(line)):
        raise ImpossibleShapeError("has a line of no length")
    return Mark(bounds([points]), polylines=(points,))


def from_mask(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> Mark:
    """The outer edges of a mask's pixels. `left` and `top` say where a cropped mask lies in its picture."""
    if not (outlines := exact_outlines(mask)):
        raise ImpossibleShapeError("has an empty mask")
    return from_polygons(np.add(corners, (left, top)).ravel().tolist() for corners in outlines)


def checked[AnyMark: Mark](mark: AnyMark) -> AnyMark:
    """Validate a mark that was not made by this module, and cut its outline to its box."""
    if mark.polylines and isinstance(mark, BLine):
        raise ImpossibleShapeError("has a B-line with no width")
    lines = tuple(from_line(line).polylines[0] for line in mark.polylines)
    outline = from_polygons(mark.polygons, mark.box_xyxy)
    return replace(mark, box_xyxy=outline.box_xyxy, polygons=outline.polygons, polylines=lines)


def decode_runs(runs: Sequence[int], rows: int, columns: int) -> NDArray[np.bool_]:
    """The mask whose rows, end to end, are these runs of background and foreground in turn."""
    if not 0 < rows * columns <= MAX_MASK_PIXELS or min(rows, *runs, 0) < 0 or sum(runs) != rows * columns:
        raise ImpossibleShapeError("has a run-length mask that does not fill its stated size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def joined(parts: Sequence[Mark]) -> Mark:
    """One mark from several shapes that a labeller grouped."""
    return Mark(
        bounds([part.box_xyxy for part in parts]),
        tuple(polygon for part in parts for polygon in part.polygons),
        polylines=tuple(line for part in parts for line in part.polylines),
    )


def as_b_line(mark: Mark, *, confluent: bool = False, line_width: float | None = None) -> BLine:
    """The B-line that a mark stands for. Each of its lines becomes a band of `line_width`."""
    whole = joined([mark, *(_band(line, line_width) for line in mark.polylines)])
    return BLine(whole.box_xyxy, whole.polygons, mark.crowd, mark.guessed_by, confluent=confluent)


def placed[AnyMark: Mark](
    mark: AnyMark, area_xyxy: Box, scale_xy: tuple[float, float] = (1, 1), offset_xy: tuple[float, float] = (0, 0)
) -> AnyMark:
    """Scale and shift a mark onto the frame, then round it and cut it to the scan area, as it will be stored."""

    def move(points: Polygon) -> Polygon:
        return _rounded(value * scale_xy[axis % 2] + offset_xy[axis % 2] for axis, value in enumerate(points))

    area, box, whole = _rounded(area_xyxy), move(mark.box_xyxy), tuple(map(move, mark.polygons))
    outline, outside = _cut(whole, area), f"has the box {mark.bbox}, which lies outside the scan area"
    if mark.polylines:
        lines = tuple(piece for line in mark.polylines for piece in _pieces_inside(move(line), area))
        if not (lines or outline):
            raise ImpossibleShapeError(outside)
        return replace(mark, box_xyxy=_thick_enough(bounds(lines + outline)), polygons=outline, polylines=lines)
    if round(min(box[2] - box[0], box[3] - box[1]), _DECIMALS) < _MIN_SIDE_PIXELS:
        raise ImpossibleShapeError(f"has the box {mark.bbox}, which is thinner than a pixel of the frame")
    if outline != whole:
        box = bounds(outline) if outline else (0, 0, 0, 0)
    x0, y0, x1, y1 = max(box[0], area[0]), max(box[1], area[1]), min(box[2], area[2]), min(box[3], area[3])
    if round(min(x1 - x0, y1 - y0), _DECIMALS) < _MIN_SIDE_PIXELS:
        raise ImpossibleShapeError(outside)
    return replace(mark, box_xyxy=(x0, y0, x1, y1), polygons=outline)


def bounds(polygons: Sequence[Polygon]) -> Box:
    xs, ys = ([value for polygon in polygons for value in polygon[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def _band(line: Polygon, width: float | None) -> Mark:
    """A band of that width along the line, cut square at its ends."""
    import shapely

    if width is None:
        raise LusError(
            "Nothing was imported: B-lines are drawn as lines, which have no width.",
            "Give one, in the labelled pictures' pixels, with {}.",
            Option("line_width"),
        )
    band = shapely.LineString(np.reshape(line, (-1, 2))).buffer(width / 2, cap_style="flat", join_style="mitre")
    rings = (shapely.get_coordinates(part.exterior)[:-1] for part in shapely.get_parts(band))
    # Imports compare outlines corner by corner, and a stored band starts beside its line's first point.
    return from_polygons(np.roll(ring, 1, axis=0).ravel().tolist() for ring in rings)


def _pieces_inside(line: Polygon, area: Sequence[float]) -> list[Polygon]:
    """The stretches of a line that lie in the area. One that is all inside keeps its very points."""
    import shapely

    points, (x0, y0, x1, y1) = np.reshape(line, (-1, 2)), area
    if ((points >= (x0, y0)) & (points <= (x1, y1))).all():
        pieces = [line]
    else:
        inside = shapely.get_parts(shapely.LineString(points).intersection(shapely.box(x0, y0, x1, y1)))
        pieces = [_rounded(shapely.get_coordinates(part).ravel().tolist()) for part in inside]
    return list(filter(_has_length, pieces))


def _has_length(line: Polygon) -> bool:
    return len(set(line[::2])) > 1 or len(set(line[1::2])) > 1


def _thick_enough(box: Box) -> Box:
    """A level line has no height, and COCO's tools take a box without one for a mistake."""
    x0, y0, x1, y1 = box
    return x0, y0, max(x1, round(x0 + _MIN_SIDE_PIXELS, _DECIMALS)), max(y1, round(y0 + _MIN_SIDE_PIXELS, _DECIMALS))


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
