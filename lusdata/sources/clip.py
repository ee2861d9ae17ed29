"""The `Clip` that every reader returns, and the rules for which header values can be believed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from statistics import fmean, median
from typing import cast

import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect

GreyOrRgb = NDArray[np.uint8]
"""Grey of shape (rows, columns), or RGB of shape (rows, columns, 3)."""

UNIX_EPOCH = date(1970, 1, 1)
_PAUSE = 3.5  # An interval this many times the usual one is a pause, and not a dropped frame or two.


class Mode(StrEnum):
    """What the screen shows. Only `B_MODE` clips are trained on."""

    B_MODE = "b_mode"
    DOPPLER = "doppler"
    M_MODE = "m_mode"
    DUAL_PANE = "dual_pane"
    THREE_D = "3d"
    """A rendering of a volume, or its slices."""
    ELASTOGRAPHY = "elastography"
    """Or another map of the tissue's properties."""


class ProbeShape(StrEnum):
    CONVEX = "convex"
    LINEAR = "linear"
    PHASED = "phased"


@dataclass(frozen=True)
class Subject:
    """The patient and study that a header names. It identifies people, so it is stored only under private/.

    A field is empty where the header has no value.
    """

    patient_id: str = ""
    issuer: str = ""
    name: str = ""
    birth_date: date | None = None
    sex: str = ""
    age_years: float | None = None
    institution: str = ""
    study_uid: str = ""
    study_date: date | None = None
    study_time_s: float | None = None
    """Seconds since midnight."""
    descriptions: tuple[str, ...] = ()
    """Free text that may name the chest zone, the most specific first."""
    other_identifiers: tuple[str, ...] = ()
    """Accession number, other ids, staff names, serial numbers and UIDs, which the audit searches for."""
    scan_time_s: float | None = None
    """When this clip was recorded, in seconds since `study_date` began. A study can stay open for days."""
    study_descriptions: tuple[str, ...] = ()
    """Free text that all of a study's clips may share."""


@dataclass(frozen=True)
class Header:
    """The technical facts about a clip, which identify nobody."""

    width: int
    height: int
    encoding: str
    """The transfer syntax's keyword, or `video`, `image` or `volume`."""
    declared_frames: int | None = None
    """What the file claims, which may differ from the number of frames that it holds."""
    frame_rate_hz: float | None = None
    mm_per_pixel: float | None = None
    """The width of a source pixel."""
    pixel_aspect: float | None = None
    """A source pixel's height over its width, or None for square pixels."""
    region: Rect | None = None
    """The declared 2D scan area (all panes together), if the file has one that fits the picture."""
    mode: Mode = Mode.B_MODE
    probe: ProbeShape | None = None
    manufacturer: str = ""
    model: str = ""


@dataclass(frozen=True)
class Clip:
    """A cine or a still."""

    header: Header
    pictures: Callable[[], Iterator[GreyOrRgb]]
    """Each call streams the frames from the first, each a new array, in colour if the file stores any.

    For speed, a video gives only its frames with new colour as RGB, and a long JPEG cine every second or third.

    Raises `DamagedFileError` where one is broken.
    """
    subject: Subject = field(default_factory=Subject)

    def frames(self) -> Iterator[Grey]:
        """The same frames in grey."""
        return (to_grey(picture) for picture in self.pictures())


def to_grey(picture: GreyOrRgb) -> Grey:
    """BT.601 luma, which is the Y of YBR and of JPEG."""
    import cv2

    return picture if picture.ndim == 2 else cast(Grey, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))


def is_placeholder_date(day: date) -> bool:
    """Whether this is a date that scanners and anonymisers write when they have none.

    They write the day from which their calendar counts, such as 1858-11-17, 1899-12-30 or 1970-01-01.

    >>> is_placeholder_date(date(1900, 1, 1)), is_placeholder_date(date(1950, 1, 1))
    (True, False)
    """
    return day <= date(1900, 1, 1) or day in (date(1901, 1, 1), date(1904, 1, 1), UNIX_EPOCH)


def plausible_frame_rate(rate_hz: float) -> float | None:
    """The rate, or None for the zeros and clock rates that files give when they do not know it."""
    return rate_hz if 0.1 <= rate_hz < 1000 else None


def frame_rate_from(intervals_ms: Sequence[float]) -> float | None:
    """The rate at which frames with these intervals between them run, pauses aside.

    >>> frame_rate_from([40, 40, 5000, 40])
    25.0
    """
    steps = [interval for interval in intervals_ms if interval > 0]
    longest = _PAUSE * median(steps or [0])
    return plausible_frame_rate(1000 / fmean(step for step in steps if step < longest)) if steps else None


def plausible_frame_count(count: float) -> int | None:
    return int(count) if 0 < count < 2**31 else None


def plausible_spacing_mm(spacings_mm: Sequence[float]) -> float | None:
    """The pixel size on which these spacings agree within 2%. None if they differ, or if no scanner would have it."""
    low, high = min(spacings_mm, default=0), max(spacings_mm, default=0)
    return (low + high) / 2 if 0.001 < low <= high <= min(1.02 * low, 10) else None


def pixel_aspect_of(width: float, height: float) -> float | None:
    """The `pixel_aspect` of a pixel with these sides. None if they are within 2%, missing, or past belief.

    >>> pixel_aspect_of(3, 6), pixel_aspect_of(0.3, 0.301), pixel_aspect_of(0, 1)
    (2.0, None, None)
    """
    short, long = sorted((width, height))
    return height / width if 0 < 1.02 * short < long <= 10 * short else None
