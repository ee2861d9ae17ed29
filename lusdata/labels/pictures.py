"""What every label format is read into, and which of its shapes are B-lines. Nothing here knows a workspace."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lusdata.advice import Option
from lusdata.errors import LusError
from lusdata.labels.shapes import BLine
from lusdata.manifests.schemas import LabellerKind
from lusdata.spreadsheets import column_name

NUMBERED_FRAME = re.compile(r"frame_(?P<index>\d+)(\.\w+)?")
"""What video tools call a frame."""

_B_LINE = r"b_?lines?"
_IS_B_LINE = re.compile(rf"((single|separate|discrete|confluent|coalescent|merged)_)?{_B_LINE}(_?\d+)?")
_NO_B_LINE = re.compile(rf"(no|non|not|without)_?{_B_LINE}")
_MENTIONS_B_LINE = re.compile(rf"(^|_){_B_LINE}")


@dataclass(frozen=True)
class DrawnShape:
    """Something drawn on a picture, which may or may not be a B-line."""

    category: str
    """Its name, or its number where the format has no names."""
    as_b_line: Callable[[], BLine]
    """Only called for B-lines, so that a fault in a shape of another category stops nothing."""
    guessed_by: str = ""
    """The model that drew it, if the file shows that one did."""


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
    other_names: tuple[str, ...] = ()
    """Where else the picture may lie, for formats that only imply its name."""
    picture_file: Path | None = None
    """The picture itself, if it lies with its labels."""
    labeller: str = ""
    labeller_kind: LabellerKind | None = None
    exported: bool = False
    """It is from one of our exports: `labeller` says whose work it was then, not who has edited it since."""

    def __str__(self) -> str:
        name = self.name or f"the video of {self.label_file}"
        return name if self.frame_index is None else f"{name}, frame {self.frame_index}"


def split_categories(pictures: Sequence[LabelledPicture], chosen: Collection[str]) -> tuple[set[str], set[str]]:
    """The categories that are B-lines, and the others that were drawn.

    B-lines are the `chosen` categories, or else those that are called B-lines, or else a lone class number.
    """
    used = {shape.category for picture in pictures for shape in picture.shapes}
    names = {category: column_name(category) for category in used.union(*{p.categories for p in pictures})}
    if chosen:
        wanted = set(map(column_name, chosen))
        found = {category for category, name in names.items() if name in wanted}
        clear = wanted <= set(names.values())
    else:
        found = {c for c, name in names.items() if _IS_B_LINE.fullmatch(name) or (len(names) == 1 and c.isdecimal())}
        others = (names[category] for category in used - found)
        clear = bool(found) and not any(_MENTIONS_B_LINE.search(n) and not _NO_B_LINE.fullmatch(n) for n in others)
    if used and not clear:
        listed = ", ".join(f"`{category}`" for category in sorted(names)[:40])
        raise LusError(
            f"Nothing was imported: it is not clear which shapes are B-lines. The categories are {listed}.",
            "Name each that is a B-line with {}.",
            Option("categories"),
        )
    return found, used - found


def says_reviewed(tag: str) -> bool:
    """Whether a tag or flag on a whole picture marks it as finished."""
    return column_name(tag) == "reviewed" or bool(_NO_B_LINE.fullmatch(column_name(tag)))
