"""What every label format is read into. Nothing here knows a workspace."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lusdata.labels.orientation import Axis
from lusdata.labels.shapes import Mark
from lusdata.manifests.schemas import LabellerKind

NUMBERED_FRAME = re.compile(r"frame_(?P<index>\d+)(\.\w+)?")
"""What video tools call a frame."""


@dataclass(frozen=True)
class DrawnShape:
    """Something drawn on a picture, which may or may not be a B-line."""

    category: str
    """Its name, or its number where the format has no names."""
    as_mark: Callable[[], Mark]
    """Only called for what is stored, so that a fault in a shape of another category stops nothing."""
    guessed_by: str = ""
    """The model that drew it, if the file shows that one did."""
    confluent: bool = False
    """One of its attributes or flags says so."""


@dataclass
class LabelledPicture:
    """One frame's labels, in the pixels of the picture that the labeller saw."""

    name: str
    """The picture or video as the label file names it; empty if it names none."""
    label_file: str
    shapes: list[DrawnShape] = field(default_factory=list)
    categories: frozenset[str] = frozenset()
    """Those that the labeller could choose from, if the format lists them."""
    frame_index: int | None = None
    n_frames: int | None = None
    size: tuple[float, float] | None = None
    """Width and height, if stated."""
    normalised: bool = False
    """Coordinates run from 0 to 1."""
    reviewed: bool = False
    """The file says that the picture is finished, so having no shapes means having no B-lines."""
    tagged_b_lines: bool = False
    """A tag or flag on the whole picture says that it shows B-lines, so it is never a negative."""
    other_names: tuple[str, ...] = ()
    """Where else the picture may lie, for formats that only imply its name."""
    picture_file: Path | None = None
    """The picture itself, if it lies with its labels."""
    original_name: str = ""
    """What the picture was called before a labelling tool renamed it."""
    re_encoded: bool = False
    """The tool saves its pictures anew, so `picture_file` need not have the bytes that were ingested."""
    axes: dict[int, Axis] = field(default_factory=dict)
    """For a mask from a volume, what its header says."""
    uid: str = ""
    """The SOP Instance UID of the DICOM file that was labelled."""
    in_pixels: Callable[[tuple[float, float], float], list[DrawnShape]] | None = None
    """For shapes in millimetres: makes them, given a pixel's width and height in mm, and the picture's height."""
    labeller: str = ""
    labeller_kind: LabellerKind | None = None
    exported: bool = False
    """It is from one of our exports: `labeller` says whose work it was then, not who has edited it since."""

    def __str__(self) -> str:
        name = self.name or f"the video of {self.label_file}"
        return name if self.frame_index is None else f"{name}, frame {self.frame_index}"
