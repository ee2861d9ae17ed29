"""Straightening a fan, since the method takes every beam to be vertical."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lusdata.geometry import Grey, Rect
from lustrain.comparison.radon.inverse import Floats

_BLACK = 2
_BORDER = 4
_EDGE_DEGREES = (8, 55)
"""How far from the vertical a fan's side may lean."""
_SHORTEST_EDGE = 0.1
"""As a share of the frame's height."""
_UNEVEN_SLOPES = 0.1
_FAR = 1e5
"""A linear probe is a fan whose apex is this many pixels away."""


@dataclass(frozen=True)
class Fan:
    """A scan's geometry. `across` goes from 0 at the first beam to 1 at the last, and `down` from 0 at the skin."""

    apex_xy: tuple[float, float]
    angles_rad: tuple[float, float]
    radii: tuple[float, float]
    area: Rect
    """What the frame shows of it: the sides and the bottom of a fan are often cut off."""

    @classmethod
    def of(cls, frame: Grey) -> Self | None:
        """From the outline of what is lit, or None for a blank frame.

        Shadows eat into the outline's lower part, so only the straight sides at its top are trusted.
        """
        lit = cv2.morphologyEx((frame > _BLACK).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        contours = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        areas = [cv2.contourArea(contour) for contour in contours]
        if max(areas, default=0) < frame.size / 100:
            return None
        outline = np.vstack([one for one, area in zip(contours, areas, strict=True) if area >= max(areas) / 10])
        x, y, width, height = cv2.boundingRect(outline)
        corners = cv2.approxPolyDP(cv2.convexHull(outline), 3, closed=True)[:, 0].astype(np.float64) + 0.5
        # Ingest centres the scan area, and its bottom may be too dark to show.
        area = Rect(x, y, x + width, max(y + height, frame.shape[0] - y))
        sides = [side for outwards in (-1, 1) if (side := _side(corners, outwards, area, frame.shape))]
        if not sides:
            reach = width / 2 / _FAR
            return cls((x + width / 2, y - _FAR), (-reach, reach), (_FAR, _FAR + area.height), area)
        if len(sides) == 1 or abs(sides[0][1] + sides[1][1]) > _UNEVEN_SLOPES:
            # A side in shadow is missing or too steep, so the other is mirrored.
            x0, slope = max(sides, key=lambda side: abs(side[1]))
            sides = [(x0, slope), (frame.shape[1] - x0, -slope)]
        (x_left, slope_left), (x_right, slope_right) = sorted(sides, key=lambda side: side[1])
        apex_y = (x_left - x_right) / (slope_right - slope_left)
        apex = x_left + slope_left * apex_y, apex_y
        nearest = float(np.hypot(*(outline[:, 0] - apex).T).min())
        return cls(apex, (np.arctan(slope_left), np.arctan(slope_right)), (nearest, area.y1 - apex_y), area)

    def to_frame(self, across: ArrayLike, down: ArrayLike) -> NDArray[np.float64]:
        """Frame points of shape (..., 2)."""
        angle = self.angles_rad[0] + np.multiply(across, np.ptp(self.angles_rad))
        radius = self.radii[0] + np.multiply(down, np.ptp(self.radii))
        return np.asarray(np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=-1) + self.apex_xy)

    def shows(self, points_xy: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.asarray(((points_xy >= self.area[:2]) & (points_xy <= self.area[2:])).all(axis=-1))

    def rectify(self, frame: Grey, side: int) -> Floats:
        """A square with a beam in each column, from 0 to 1. The area's border is repeated, to avoid a false edge."""
        places = (np.arange(2 * side) + 0.5) / (2 * side)
        inside = np.add(self.area, (_BORDER, 0, -_BORDER, -_BORDER))
        points = self.to_frame(places[None, :], places[:, None]).clip(inside[:2], inside[2:])
        fine = cv2.remap(frame, (points - 0.5).astype(np.float32), None, cv2.INTER_LINEAR)
        return np.asarray(cv2.resize(fine / np.float32(255), (side, side), interpolation=cv2.INTER_AREA), np.float32)


def _side(
    corners: NDArray[np.float64], outwards: int, area: Rect, shape: tuple[int, ...]
) -> tuple[float, float] | None:
    """The longest edge that leans outwards from the top of one side, as (x0, slope) in x = x0 + slope * y."""
    best, longest = None, _SHORTEST_EDGE * shape[0]
    for one, other in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        (x0, y0), (x1, y1) = sorted((one, other), key=lambda point: point[1])
        lean, length = np.degrees(np.arctan2(outwards * (x1 - x0), y1 - y0)), np.hypot(x1 - x0, y1 - y0)
        at_top = y0 < area.y0 + area.height / 5 and outwards * (x1 - shape[1] / 2) > 0
        if at_top and _EDGE_DEGREES[0] < lean < _EDGE_DEGREES[1] and length > longest:
            slope = (x1 - x0) / (y1 - y0)
            best, longest = (float(x0 - slope * y0), float(slope)), length
    return best
