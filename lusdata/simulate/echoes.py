"""The echoes of an anatomy: mean power by tissue, times speckle, log-compressed as a scanner does it.

Levels are in dB from the brightest grey. They were set by eye, and model no particular tissue or scanner.
"""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lusdata.geometry import Grey
from lusdata.simulate.anatomy import Anatomy, Streak
from lusdata.simulate.probe import BEAMS, SAMPLES

Field = NDArray[np.floating]
"""Of shape (SAMPLES, BEAMS), or one that broadcasts to it. Single precision, for speed."""

_ACROSS = np.linspace(-1, 1, BEAMS, dtype=np.float32)[None, :]
_SPARE_BEAMS = 16
"""Lung beyond each side of the picture, which sliding brings into it."""


def echoes(rng: np.random.Generator, anatomy: Anatomy, times_s: Iterable[float]) -> Iterator[Grey]:
    """One picture of shape (SAMPLES, BEAMS) for each time."""
    reach_mm = float(anatomy.probe.depth_mm)
    depth_mm = np.linspace(0, reach_mm, SAMPLES, dtype=np.float32)[:, None]
    pleura_mm = anatomy.pleura_mm(_ACROSS).astype(np.float32)
    below_mm = depth_mm - pleura_mm + reach_mm / 600 * _noise(rng, 12, 4)
    in_lung = _step(below_mm / 0.4)
    bone, lit = _ribs(rng, anatomy, below_mm)
    clutter = _power(-40 - 30 * depth_mm / reach_mm + 2 * _noise(rng, 14, 8))
    noise_floor = _power(rng.uniform(-50, -46) + 2 * depth_mm / reach_mm) + clutter
    wall = _chest_wall(rng, depth_mm, depth_mm / pleura_mm, reach_mm) * (1 - in_lung) * lit + bone + noise_floor
    lung, a_lines = _aerated_lung(rng, anatomy, below_mm, pleura_mm)
    pleura = _bell(below_mm / (reach_mm / 190)) * _power(rng.uniform(-7, -1) - 16 * _ACROSS**2 + 2 * _noise(rng, 9, 3))
    ringing = _power(1.3 * _noise(rng, 1.3, 9) + 0.9 * _noise(rng, 50, 2)) * in_lung
    streaks = [(line, _fading(line, below_mm, reach_mm) * ringing * lit) for line in anatomy.b_lines + anatomy.z_lines]
    patches = _power(2.2 * _noise(rng, 16, 4, BEAMS + 2 * _SPARE_BEAMS))
    surface, a_lines = (lung * in_lung + pleura) * lit, a_lines * lit
    wall_speckle, lung_speckle = _speckle(rng, 0.12), _speckle(rng, 0.6)
    gain_db, range_db = rng.uniform(-2.5, 2.5), rng.uniform(48, 55)
    contact_db = 0.0
    for time_s in times_s:
        slid = anatomy.slid(time_s)
        first = _SPARE_BEAMS - round(slid * BEAMS / 2)
        power, unerased = wall.copy(), np.ones_like(_ACROSS)
        for line, fading in streaks:
            off_centre = abs(_ACROSS - float(line.across + slid)) / float(line.half_width)
            profile = (1 + (off_centre / 0.85) ** 3.2) ** -1.7
            power += fading * (profile * _power(rng.normal(0, 0.7)))
            if line in anatomy.b_lines:
                unerased *= _step(3 * (off_centre - 1.2))
        power += (surface + a_lines * unerased) * patches[:, first : first + BEAMS]
        power *= np.where(below_mm > 0, next(lung_speckle), next(wall_speckle))
        contact_db = 0.5 * contact_db + rng.normal(0, 0.35)
        level = np.clip(1 + (10 * np.log10(power) + (gain_db + contact_db)) / range_db, 0, 1)
        yield np.asarray(255 * level * (0.45 + 0.55 * level), np.uint8)


def _chest_wall(rng: np.random.Generator, depth_mm: Field, share: Field, reach_mm: float) -> Field:
    """Skin, fat, then muscle between bright fascia. `share` runs from 0 at the skin to 1 at the pleura."""
    share = share + 0.03 * _noise(rng, 30, 18)
    fat = rng.uniform(0.25, 0.45)
    tissue_db = -31 + 4 * _step((share - fat) / 0.03) + 3 * _noise(rng, 7, 9) - 5 * _ACROSS**2
    columns, rows = np.meshgrid(np.arange(BEAMS, dtype=np.float32), np.arange(SAMPLES, dtype=np.float32))
    along_fibres = rows * 0.96 + (columns - BEAMS / 2) * share.clip(0, 1) * rng.uniform(-0.2, 0.2)
    fibres = cv2.remap(_noise(rng, 1.0, 4.5), columns, along_fibres, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    wall = _power(tissue_db + 4 * fibres) + _power(-13) * _bell(depth_mm / 1.3)
    for place in (fat, rng.uniform(0.55, 0.68), rng.uniform(0.75, 0.85)):
        layer = _bell((share - place + 0.02 * _noise(rng, 60, 25)) / (reach_mm / 5000 + 0.005))
        wall += layer * _power(rng.uniform(-24, -16) + 4 * _noise(rng, 12, 5))
    return wall


def _ribs(rng: np.random.Generator, anatomy: Anatomy, below_mm: Field) -> tuple[Field, Field]:
    """The echo of the bones' surfaces, and the share of the sound that gets past them."""
    bone, lit = np.zeros_like(below_mm), np.ones_like(below_mm)
    half_width = float(anatomy.rib_half_width)
    for centre in (anatomy.window[0] - half_width, anatomy.window[1] + half_width):
        off_centre = (_ACROSS - float(centre)) / half_width
        under_mm = below_mm + float(anatomy.pleura_depth_mm * rng.uniform(0.25, 0.36)) * (1 - 0.55 * off_centre**2)
        bone += _bell(under_mm / float(anatomy.probe.depth_mm / 150)) * _bell(off_centre / 0.5) * _power(-13)
        lit *= _power(-38 * _step((0.85 - abs(off_centre)) / 0.3) * _step((under_mm - 1.5) / 2.2))
    return bone, lit * _power(-7 * _ACROSS**4)


def _aerated_lung(rng: np.random.Generator, anatomy: Anatomy, below_mm: Field, pleura_mm: Field) -> tuple[Field, Field]:
    """The haze under the pleura, and the A-lines: the pleura's repeats, strongest where the beam meets it squarely."""
    reach_mm = float(anatomy.probe.depth_mm)
    deep = below_mm.clip(0) / reach_mm
    haze = _power(rng.uniform(-34, -29) - 17 * deep) + _power(rng.uniform(-23, -19) - 110 * deep)
    repeat = np.rint(below_mm / pleura_mm).clip(1)
    squarely = -((_ACROSS - float(np.mean(anatomy.window))) ** 2) * (70 if anatomy.probe.is_convex else 18)
    level_db = rng.uniform(-16, -10) - 2.5 * len(anatomy.b_lines) - 6.5 * repeat + squarely
    return haze, _bell((below_mm - repeat * pleura_mm) / (reach_mm / 150 * (1 + 0.6 * repeat))) * _power(level_db)


def _fading(line: Streak, below_mm: Field, reach_mm: float) -> Field:
    """Brightest just under the pleura."""
    deep_mm = below_mm.clip(0)
    return _power(line.level_db - 4.34 * deep_mm / line.fade_mm + 5 * _bell(deep_mm / (0.08 * reach_mm)))


def _speckle(rng: np.random.Generator, change_rad: float) -> Iterator[Field]:
    """The power of interfering scatterers over four looks, of mean about 1, turning about `change_rad` a frame."""
    looks = np.stack([_noise(rng, 0.75, 0.9) for _ in range(8)])
    phase_rad = 0.0
    while True:
        phase_rad += change_rad * rng.uniform(0.5, 1.5)
        cos, sin = math.cos(phase_rad), math.sin(phase_rad)
        yield (np.square(cos * looks[:4] + sin * looks[4:]).sum(axis=0) + 0.5) / 3.6


def _noise(rng: np.random.Generator, rows: float, columns: float, width: int = BEAMS) -> Field:
    """Smooth noise of about unit variance, with features of about this many rows and columns."""
    coarse = rng.standard_normal((int(SAMPLES / rows / 2) + 2, int(width / columns / 2) + 2), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (width, SAMPLES), interpolation=cv2.INTER_CUBIC), np.float32)


def _power(level_db: ArrayLike) -> Field:
    # The floor keeps products of powers clear of denormal numbers, which are slow.
    return np.exp(np.maximum(np.asarray(level_db, np.float32), -90) * 0.2302585)


def _bell(distance: Field) -> Field:
    return _power(-4.34 * distance**2)


def _step(distance: Field) -> Field:
    return np.asarray(0.5 + 0.5 * np.tanh(distance), np.float32)
