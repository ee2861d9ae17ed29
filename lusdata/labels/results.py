"""What an import did."""

from dataclasses import dataclass

from lusdata.display import Displayed
from lusdata.labels.agreement import Agreement


@dataclass(frozen=True)
class ImportResult(Displayed):
    format: str
    """`coco`, `cvat`, `labelme`, `yolo`, `masks` or `ratings`."""
    changed: bool
    """False if the workspace already held all of it."""
    labellers: tuple[tuple[str, str], ...]
    """Each name and kind that the input was recorded under."""
    frames: int = 0
    b_lines: int = 0
    negatives: int = 0
    """Reviewed frames with no B-lines."""
    unedited_guesses: int = 0
    ratings: int = 0
    replaced: int = 0
    """Frames or clips on which a labeller's earlier work was replaced."""
    outranked: int = 0
    """Frames on which another labeller's work trains."""
    unreviewed: int = 0
    """Pictures left out because they have no B-lines and nothing says that they were looked at."""
    kept: int = 0
    """Of those, the frames on which the labeller's earlier B-lines stay."""
    other_categories: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """Why each was left out. These quote file names."""
    agreement: tuple[Agreement, ...] = ()
