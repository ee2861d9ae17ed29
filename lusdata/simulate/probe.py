"""Where a probe's beams lie on the screen.

Echoes are made on a grid of (SAMPLES, BEAMS). A place on it is `across`, from -1 at the first beam to 1 at the last,
and `depth_mm` along the beam.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lusdata.geometry import Grey, Rect

SAMPLES = 384
BEAMS = 192
LINEAR_WIDTH_MM = 50.0
_MARGIN_PX = 14


@dataclass(frozen=True)
class Probe:
    """A convex or linear probe, whose picture is fitted into `area` of the screen."""

    area: Rect
    depth_mm: float
    radius_mm: float = 0.0
    """Of a convex probe's face; 0 for a linear one."""
    half_angle_rad: float = 0.0

    @property
    def is_convex(self) -> bool:
        return self.radius_mm > 0

    @property
    def mm_per_pixel(self) -> float:
        far = self.radius_mm + self.depth_mm
        width = 2 * far * np.sin(self.half_angle_rad) if self.is_convex else LINEAR_WIDTH_MM
        height = far - self._apex_above_mm
        return float(max(width / (self.area.width - 2 * _MARGIN_PX), height / (self.area.height - 2 * _MARGIN_PX)))

    def to_screen(self, across: ArrayLike, depth_mm: ArrayLike) -> NDArray[np.float64]:
        """Screen points of shape (..., 2); (0, 0) is the top left corner of the top left pixel."""
        angle = np.multiply(across, self.half_angle_rad)
        reach = np.add(depth_mm, self.radius_mm)
        x_mm = reach * np.sin(angle) if self.is_convex else np.multiply(across, LINEAR_WIDTH_MM / 2)
        y_mm = reach * np.cos(angle) - self._apex_above_mm
        origin = np.array([(self.area.x0 + self.area.x1) / 2, self.area.y0 + _MARGIN_PX])
        return np.asarray(np.stack([x_mm, y_mm], axis=-1) / self.mm_per_pixel + origin, np.float64)

    def scan_convert(self, echoes: Grey) -> Grey:
        """The picture that fills `area`, black outside the beams."""
        columns, rows = self._echo_under_pixel
        return np.asarray(cv2.remap(echoes, columns, rows, cv2.INTER_LINEAR), np.uint8)

    @property
    def _apex_above_mm(self) -> float:
        return float(self.radius_mm * np.cos(self.half_angle_rad))

    @cached_property
    def _echo_under_pixel(self) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """The inverse of `to_screen` at each pixel's centre, as grid indices."""
        x_mm, y_mm = np.meshgrid(
            (np.arange(self.area.width, dtype=np.float32) + 0.5 - self.area.width / 2) * self.mm_per_pixel,
            (np.arange(self.area.height, dtype=np.float32) + 0.5 - _MARGIN_PX) * self.mm_per_pixel
            + self._apex_above_mm,
        )
        if self.is_convex:
            across, depth_mm = np.arctan2(x_mm, y_mm) / self.half_angle_rad, np.hypot(x_mm, y_mm) - self.radius_mm
        else:
            across, depth_mm = x_mm / (LINEAR_WIDTH_MM / 2), y_mm
        return (across + 1) * ((BEAMS - 1) / 2), depth_mm * ((SAMPLES - 1) / self.depth_mm)


def draw_probe(rng: np.random.Generator, area: Rect, *, convex: bool) -> Probe:
    if not convex:
        return Probe(area, depth_mm=5.0 * int(rng.integers(9, 13)))
    return Probe(
        area,
        depth_mm=10.0 * int(rng.integers(9, 14)),
        radius_mm=float(rng.uniform(38, 55)),
        half_angle_rad=float(np.radians(rng.uniform(27, 33))),
    )
