"""What lies under the probe in one clip, and how it moves. Places are `across` and `depth_mm`, as in `probe`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lusdata.simulate.probe import Probe

MAX_B_LINES = 3
_HALF_WIDTHS = (0.055, 0.095)
_CLEAR_GAP = 0.13
"""The least gap between two B-lines, so that nobody could take them for one."""


@dataclass(frozen=True)
class Streak:
    """A vertical artefact from the pleura: a B-line reaches the bottom of the picture, a Z-line soon fades."""

    across: float
    half_width: float
    level_db: float
    fade_mm: float


@dataclass(frozen=True)
class Anatomy:
    probe: Probe
    pleura_depth_mm: float
    pleura_tilt_mm: float
    pleura_bow_mm: float
    window: tuple[float, float]
    """The rib space, from the edge of one rib's shadow to the other's."""
    rib_half_width: float
    b_lines: tuple[Streak, ...]
    z_lines: tuple[Streak, ...]
    slide: float
    """How far the lung moves to each side in a breath."""
    breath_hz: float
    breath_phase_rad: float

    def pleura_mm(self, across: ArrayLike) -> NDArray[np.float64]:
        place = np.asarray(across, np.float64)
        return self.pleura_depth_mm + self.pleura_tilt_mm * place + self.pleura_bow_mm * place**2

    def slid(self, time_s: float) -> float:
        """How far across the lung has slid at this time."""
        return float(self.slide * np.sin(2 * np.pi * self.breath_hz * time_s + self.breath_phase_rad))

    def outlines(self, time_s: float) -> list[NDArray[np.float64]]:
        """Each B-line's four corners on the screen, along the edges that the eye sees."""
        outlines = []
        for line in self.b_lines:
            across = line.across + self.slid(time_s) + line.half_width * np.array([-1, 1, 1, -1])
            depth_mm = np.append(self.pleura_mm(across[:2]), [self.probe.depth_mm] * 2)
            outlines.append(self.probe.to_screen(across, depth_mm))
        return outlines


def draw_anatomy(rng: np.random.Generator, probe: Probe, *, wall_mm: float, b_lines: int) -> Anatomy:
    """`wall_mm` is the patient's usual depth of the pleura."""
    middle = rng.uniform(-0.12, 0.12)
    half_window = rng.uniform(0.4, 0.5) + 0.05 * b_lines + (0 if probe.is_convex else 0.08)
    slide = rng.uniform(0.04, 0.08)
    left, right = middle - half_window + slide + 0.06, middle + half_window - slide - 0.06
    half_widths = rng.uniform(*_HALF_WIDTHS, b_lines)
    packed = np.cumsum(2 * half_widths + _CLEAR_GAP) - half_widths - _CLEAR_GAP
    spare = right - left - (2 * half_widths.sum() + _CLEAR_GAP * (b_lines - 1))
    places = left + packed + np.sort(rng.uniform(0, 1, b_lines)) * spare
    z_places = [z for z in rng.uniform(left, right, rng.integers(0, 4)) if np.all(abs(places - z) > 0.2)]
    return Anatomy(
        probe=probe,
        pleura_depth_mm=wall_mm * rng.uniform(0.88, 1.12) * (1 if probe.is_convex else 0.7),
        pleura_tilt_mm=rng.uniform(-2.5, 2.5) * (1 if probe.is_convex else 0.6),
        pleura_bow_mm=rng.uniform(4, 11) if probe.is_convex else rng.uniform(-1, 2),
        window=(middle - half_window, middle + half_window),
        rib_half_width=rng.uniform(0.17, 0.25) * (1 if probe.is_convex else 1.4),
        b_lines=tuple(
            Streak(place, half_width, rng.uniform(-18, -12), probe.depth_mm * rng.uniform(0.23, 0.34))
            for place, half_width in zip(places, half_widths, strict=True)
        ),
        z_lines=tuple(
            Streak(place, rng.uniform(0.025, 0.045), rng.uniform(-20, -14), probe.depth_mm * rng.uniform(0.025, 0.045))
            for place in z_places
        ),
        slide=slide,
        breath_hz=rng.uniform(0.25, 0.5),
        breath_phase_rad=rng.uniform(0, 2 * np.pi),
    )
