"""Boxes and outlines, from whatever was drawn to what is stored on a frame."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.errors import LusError

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1."""
Points = tuple[float, ...]
"""x, y, x, y..."""

MAX_MASK_PIXELS = 50_000_000
_DECIMALS = 2
_LEAST_SIDE = 1.0


class ImpossibleShapeError(ValueError):
    """The message completes a sentence that starts with the picture's name."""


@dataclass(frozen=True, order=True)
class BLine:
    box_xyxy: Box
    polygons: tuple[Points, ...] = ()
    crowd: bool = False
    guessed_by: str = ""
    """The model that drew it, where a labeller left it unedited."""

    @property
    def bbox(self) -> list[float]:
        """As COCO has it."""
        x0, y0, x1, y1 = self.box_xyxy
        return [x0, y0, round(x1 - x0, _DECIMALS), round(y1 - y0, _DECIMALS)]

    @property
    def area(self) -> float:
        return round(sum(map(_area, self.polygons)) or self.bbox[2] * self.bbox[3], _DECIMALS)

    @classmethod
    def stored(
        cls, bbox: Iterable[float], segmentation: Iterable[Iterable[float]], crowd: bool = False, guessed_by: str = ""
    ) -> "BLine":
        """From a manifest's columns."""
        x, y, width, height = map(float, bbox)
        box = (x, y, round(x + width, _DECIMALS), round(y + height, _DECIMALS))
        return cls(box, tuple(tuple(map(float, polygon)) for polygon in segmentation), crowd, guessed_by)


def from_polygons(polygons: Iterable[Sequence[float]], box_xyxy: Box | None = None) -> BLine:
    """A stated box rules: the outline is cut to it. Parts that enclose nothing, such as two points, are dropped."""
    parts = [_points(polygon) for polygon in polygons]
    outline = tuple(part for part in parts if len(part) >= 6 and _has_extent(part))
    if box_xyxy is None and not outline:
        raise ImpossibleShapeError("has an outline that encloses nothing")
    if box_xyxy is None:
        return BLine(bounds(outline), outline)
    x0, y0, x1, y1 = _points(box_xyxy)
    if x1 <= x0 or y1 <= y0:
        raise ImpossibleShapeError(f"has a box {x1 - x0:g} wide and {y1 - y0:g} high")
    if not (inside := _cut(outline, (x0, y0, x1, y1))) and outline:
        raise ImpossibleShapeError(f"has a box at ({x0:g}, {y0:g}) that lies apart from its outline")
    return BLine((x0, y0, x1, y1), inside)


def from_line(line: Sequence[float], width: float | None) -> BLine:
    """A band of that width along the line, cut square at its ends."""
    if width is None:
        raise LusError(
            "Nothing was imported: B-lines are drawn as lines, which have no width. "
            "Give one, in the labelled pictures' pixels, with `--line-width`."
        )
    points = np.reshape(_points(line), (-1, 2))
    points = points[np.diff(points, axis=0, prepend=np.inf).any(axis=1)]
    if len(points) < 2:
        raise ImpossibleShapeError("has a line of no length")
    along = np.asarray(np.gradient(points, axis=0))
    across = along[:, ::-1] * (-1, 1) * width / 2 / np.hypot(*along.T).clip(1e-9)[:, None]
    return from_polygons([np.concatenate([points + across, (points - across)[::-1]]).ravel().tolist()])


def from_mask(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> BLine:
    """The outer edges of the mask's pixels; holes are filled. `left` and `top` place a cropped mask."""
    pixels = np.ascontiguousarray(mask, np.uint8)
    x, y, width, height = cv2.boundingRect(pixels)
    if not width:
        raise ImpossibleShapeError("has an empty mask")
    # Contours run through pixel centres. At twice the size, those round to the pixels' corners.
    doubled = pixels[y : y + height, x : x + width].repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = [(contour[:, 0] + 1) // 2 + (x + left, y + top) for contour in contours]
    return from_polygons(part[(part != np.roll(part, 1, axis=0)).any(axis=1)].ravel().tolist() for part in corners)


def from_runs(runs: Sequence[int], rows: int, columns: int) -> NDArray[np.bool_]:
    """The mask whose rows, end to end, are these runs of background and foreground in turn."""
    if not 0 < rows * columns <= MAX_MASK_PIXELS or min(rows, *runs, 0) < 0 or sum(runs) != rows * columns:
        raise ImpossibleShapeError("has a run-length mask that does not fill its stated size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def joined(parts: Sequence[BLine]) -> BLine:
    """One shape for the parts of one object."""
    return BLine(bounds([part.box_xyxy for part in parts]), tuple(p for part in parts for p in part.polygons))


def placed(shape: BLine, scale_xy: tuple[float, float], offset_xy: tuple[float, float], area_xyxy: Box) -> BLine:
    """The shape on the frame, cut to the area. A shape that is already there comes back as it is."""

    def move(points: Points) -> Points:
        return _rounded(value * scale_xy[axis % 2] + offset_xy[axis % 2] for axis, value in enumerate(points))

    area, box = _rounded(area_xyxy), move(shape.box_xyxy)
    if round(min(box[2] - box[0], box[3] - box[1]), _DECIMALS) < _LEAST_SIDE:
        raise ImpossibleShapeError(f"has the box {shape.bbox}, which is thinner than a pixel of the frame")
    whole = tuple(move(polygon) for polygon in shape.polygons)
    outline = _cut(whole, area)
    if outline != whole:
        box = bounds(outline) if outline else (0, 0, 0, 0)
    x0, y0, x1, y1 = max(box[0], area[0]), max(box[1], area[1]), min(box[2], area[2]), min(box[3], area[3])
    if round(min(x1 - x0, y1 - y0), _DECIMALS) < _LEAST_SIDE:
        raise ImpossibleShapeError(f"has the box {shape.bbox}, which lies outside the scan area")
    return replace(shape, box_xyxy=(x0, y0, x1, y1), polygons=outline)


def bounds(polygons: Sequence[Points]) -> Box:
    xs, ys = ([value for polygon in polygons for value in polygon[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def iou(one: Box, other: Box) -> float:
    width, height = (max(0, min(one[i + 2], other[i + 2]) - max(one[i], other[i])) for i in (0, 1))
    both = width * height
    return both and both / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - both)


def _points(values: Sequence[float]) -> Points:
    if len(values) % 2 or not all(map(math.isfinite, values)):
        raise ImpossibleShapeError("has coordinates that are not pairs of finite numbers")
    return tuple(map(float, values))


def _rounded(values: Iterable[float]) -> Points:
    return tuple(round(value, _DECIMALS) + 0.0 for value in values)


def _area(polygon: Points) -> float:
    xs, ys = polygon[::2], polygon[1::2]
    return abs(sum(xs[i - 1] * ys[i] - xs[i] * ys[i - 1] for i in range(len(xs)))) / 2


def _has_extent(polygon: Points) -> bool:
    return len(set(polygon[::2])) > 1 and len(set(polygon[1::2])) > 1


def _cut(polygons: Iterable[Points], area: Points) -> tuple[Points, ...]:
    return tuple(part for polygon in polygons if len(part := _clipped(polygon, area)) >= 6 and _has_extent(part))


def _clipped(polygon: Points, area: Points) -> Points:
    """Sutherland and Hodgman's method."""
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
