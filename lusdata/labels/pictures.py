"""What every label format is read into, before anything is matched to the workspace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lusdata.labels.shapes import BLine


@dataclass(frozen=True)
class Mark:
    """Something drawn on a picture, which may or may not be a B-line."""

    category: str
    """Its name, or its number where the format has no names."""
    shape: Callable[[], BLine]
    """Called for B-lines alone, so that a fault in another category stops nothing."""
    guessed_by: str = ""


@dataclass
class Picture:
    """One frame's labels, in the pixels of the picture that the labeller saw."""

    name: str
    """As the label file has it; empty where it names no clip."""
    file: str
    """The label file, for messages."""
    marks: list[Mark] = field(default_factory=list)
    categories: frozenset[str] = frozenset()
    """Those that the labeller could choose from, if the format lists them."""
    frame_index: int | None = None
    n_frames: int | None = None
    size: tuple[float, float] | None = None
    """Width and height, if stated."""
    normalised: bool = False
    """Coordinates run from 0 to 1."""
    reviewed: bool = False
    """The file says that the picture is finished, so that no marks mean no B-lines."""
    other_names: tuple[str, ...] = ()
    """Where else the picture may lie, for formats that only imply its name."""
    beside: Path | None = None
    """The picture itself, if it lies with its labels."""
    labeller: str = ""
    labeller_kind: str = ""
    exported: bool = False
    """`labeller` says whose work this was when it left a workspace, not who has edited it since."""

    def __str__(self) -> str:
        name = self.name or f"the video of {self.file}"
        return name if self.frame_index is None else f"{name}, frame {self.frame_index}"
