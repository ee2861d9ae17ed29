"""Storing one person's marks on one frame, or their count of one clip, at once and without a file in between."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lusdata.b_line_count import HIGHEST_COUNT
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.geometry import FRAME
from lusdata.ingestion.tasks import PreparedClip
from lusdata.labels.beams import Point, b_line_through, pleura_through
from lusdata.labels.clip_labels import (
    NOT_ASSESSABLE,
    ClipLabels,
    Count,
    Work,
    consensus_name,
    in_order,
)
from lusdata.labels.labellers import UNNAMED, Attribution, checked_name
from lusdata.labels.reviews import Review, annotation_entries
from lusdata.labels.shapes import BLine, ImpossibleShapeError, Mark, checked, placed
from lusdata.manifests.frames import frame_id_of, frame_path, read_frame
from lusdata.manifests.schemas import ANNOTATIONS, RATINGS, REVIEWS, ZONE_RATINGS, LabellerKind
from lusdata.manifests.table import Record
from lusdata.preprocess.fan import find_fan
from lusdata.wording import count as counted
from lusdata.workspace.labels import CONSENSUS
from lusdata.workspace.undoing import StaleError
from lusdata.workspace.workspace import Workspace

MOST_MARKS = 100
"""On one frame."""
_FRAMES_FOR_THE_FAN = 12


@dataclass(frozen=True)
class ShownCount:
    """The count that a person saw as their own when they gave another. None if they had given none."""

    count: Count | None


def mark_frame(
    clip_id: str,
    frame_index: int,
    *,
    labeller: str,
    lines: Iterable[Sequence[Point]] = (),
    bands: Iterable[Sequence[Point]] = (),
    pleura: Iterable[Sequence[Point]] = (),
    no_b_lines: bool = False,
    settle: bool = False,
    workspace: StrPath = ".",
) -> Work:
    """Label a frame from two points for each mark, in the place of this person's earlier work on it.

    A point is x and y in the pixels of the 616x480 frame. With no marks and no `no_b_lines`, their work is taken back.

    Args:
        lines: Separate B-lines, each as two points along it, or one on each of its edges.
        bands: Confluent B-lines, likewise.
        pleura: The pleura of each rib space, as its two ends.
        no_b_lines: The frame has none. The pleura alone does not say so.
        settle: This decides between other raters who disagree on the frame.

    >>> clip_id = min(Path("study/frames").glob("C*")).name
    >>> work = lusdata.mark_frame(clip_id, 0, labeller="rater-1", lines=[((308, 150), (308, 400))], workspace="study")
    >>> len(work.marks), work.finished
    (1, True)
    """
    opened = Workspace.open(workspace)
    row = _labels_to_change(opened, clip_id, frame_index).clip
    clip, indices = PreparedClip.of_row(row), np.linspace(0, row["n_frames"] - 1, _FRAMES_FOR_THE_FAN).round()
    frames = [read_frame(opened.root / frame_path(clip_id, int(index))) for index in np.unique(indices)]
    picture = read_frame(opened.root / frame_path(clip_id, frame_index))
    fan, marks = find_fan(frames, clip.placement.area_on_frame(clip.area), clip.probe), list[Mark]()
    try:
        for kind, pairs in (("pleura", pleura), ("line", lines), ("band", bands)):
            for one, other in pairs:
                if fan is None:
                    raise ImpossibleShapeError("is on a clip that shows nothing")
                marks.append(
                    pleura_through(one, other, fan)
                    if kind == "pleura"
                    else b_line_through(one, other, fan, picture, confluent=kind == "band", pleura=marks)
                )
    except ImpossibleShapeError as error:
        raise LusError(f"The {kind} from {tuple(one)} to {tuple(other)} {error}.") from error
    return save_marks(opened, clip_id, frame_index, marks, labeller=labeller, no_b_lines=no_b_lines, settle=settle)


def save_marks(
    workspace: Workspace,
    clip_id: str,
    frame_index: int,
    marks: Iterable[Mark],
    *,
    labeller: str,
    no_b_lines: bool = False,
    settle: bool = False,
    shown: Work | None = None,
) -> Work:
    """As `mark_frame`, with finished shapes. It is refused if the person's stored work is no longer the one `shown`.

    A mark with `guessed_by` stays model-labelled. The frame is finished by `no_b_lines`, or by a B-line without it.
    """
    work = _checked_work(marks, no_b_lines)
    with workspace.change() as change:
        labels = _labels_to_change(workspace, clip_id, frame_index)
        name = person = person_name(workspace, labeller)
        if settle:
            name = consensus_name(person)
            if frame_index not in labels.frames_to_settle(person):
                raise _nothing_to_settle("frame")
        if shown is not None and shown != labels.work_of(name).get(frame_index, Work()):
            raise StaleError("Your marks on this frame have changed since they were shown.", "Look at them again.")
        frame_id, reviews, annotations = frame_id_of(clip_id, frame_index), *map(change.read, (REVIEWS, ANNOTATIONS))
        review = {"frame_id": frame_id, "labeller": name, "labeller_kind": LabellerKind.HUMAN}
        change.write(REVIEWS, _replacing(reviews, "frame_id", frame_id, name, REVIEWS.rows([review] * work.finished)))
        entries = annotation_entries({(frame_id, name): Review.of(LabellerKind.HUMAN, work.marks)})
        first_id = int(annotations["id"].max()) + 1 if len(annotations) else 1
        new = ANNOTATIONS.rows(entry | {"id": number} for number, entry in enumerate(entries, first_id))
        change.write(ANNOTATIONS, _replacing(annotations, "image_id", frame_id, name, new))
        change.commit(f"{name} labelled frame {frame_index} of {clip_id}: {counted(len(work.marks), 'mark')}")
    return work


def count_clip(
    clip_id: str,
    count: Count | None,
    *,
    labeller: str,
    settle: bool = False,
    shown: ShownCount | None = None,
    workspace: StrPath = ".",
) -> None:
    """Store a person's own count of a clip, as a rating that `label_agreement` and `score_visits` use.

    Args:
        count: From 0 to 10, or `n/a` for a clip that cannot be assessed. None takes their count back.
        settle: This decides between other raters whose counts differ.
        shown: Refuse it if their stored count is no longer this one.

    >>> lusdata.count_clip(min(Path("study/frames").glob("C*")).name, 3, labeller="rater-1", workspace="study")
    """
    if isinstance(count, bool) or count not in (None, NOT_ASSESSABLE, *range(HIGHEST_COUNT + 1)):
        raise LusError(f"A count is a whole number from 0 to {HIGHEST_COUNT}, or `{NOT_ASSESSABLE}`, not {count!r}.")
    opened = Workspace.open(workspace)
    with opened.change() as change:
        labels = _labels_to_change(opened, clip_id)
        name = person = person_name(opened, labeller)
        if settle:
            name = consensus_name(person)
            if not labels.count_to_settle(person):
                raise _nothing_to_settle("count")
        if shown is not None and shown.count != labels.count_of(name):
            raise StaleError("Your count of this clip has changed since it was shown.", "Look at it again.")
        ratings = change.read(RATINGS)
        earlier = RATINGS.records(ratings[(ratings["clip_id"] == clip_id) & (ratings["labeller"] == name)])
        rating: Record = {"clip_id": clip_id, "labeller": name, "labeller_kind": LabellerKind.HUMAN}
        rating["severity"] = earlier[0]["severity"] if earlier else None
        if count == NOT_ASSESSABLE:
            rating["assessable"] = False
        elif count is not None:
            rating |= {"b_line_count": int(count), "has_b_lines": int(count) > 0}
        new = RATINGS.rows([rating] if count is not None or rating["severity"] is not None else [])
        if count != labels.count_of(name):
            change.write(RATINGS, _replacing(ratings, "clip_id", clip_id, name, new))
            change.commit(f"{name} counted {clip_id}")


def person_name(workspace: Workspace, name: str) -> str:
    """A person's name as their earlier labels spell it. One that would pass their work off as another's is refused."""
    name = checked_name(name)
    tables = (workspace.read(manifest, ["labeller", "labeller_kind"]) for manifest in (REVIEWS, RATINGS, ZONE_RATINGS))
    known = {(one, LabellerKind(kind)) for table in tables for one, kind in table.drop_duplicates().to_numpy().tolist()}
    drawn = workspace.read(ANNOTATIONS, ["labeller", "guessed_by"]).drop_duplicates()
    begun = ((one, LabellerKind.UNKNOWN) for one in drawn["labeller"])
    name = Attribution(name, None, [*known, *begun]).name_for("")
    remedy = "Give your own name or code, such as `rater-1`."
    if name.casefold() == UNNAMED or CONSENSUS in name.casefold():
        raise LusError(f"`{name}` does not name one person.", remedy)
    # A person's import of a model's unedited pre-annotations is model-labelled too.
    left_unedited = drawn.loc[drawn["labeller"] == name, "guessed_by"].notna().any()
    if {kind for one, kind in known if one == name} == {LabellerKind.MODEL} and not left_unedited:
        raise LusError(f"`{name}` is the name of a model here.", remedy)
    return name


def _checked_work(marks: Iterable[Mark], no_b_lines: bool) -> Work:
    if len(marks := list(marks)) > MOST_MARKS:
        raise LusError(f"A frame takes at most {MOST_MARKS} marks.")
    try:
        marks = in_order(
            {replace(placed(checked(m), FRAME), guessed_by=m.guessed_by and checked_name(m.guessed_by)) for m in marks}
        )
    except ImpossibleShapeError as error:
        raise LusError(f"The frame {error}.") from error
    b_lines = [mark for mark in marks if isinstance(mark, BLine)]
    if no_b_lines and b_lines:
        raise LusError("A frame cannot both have B-lines marked and have none.")
    return Work(marks, no_b_lines or any(not b_line.guessed_by for b_line in b_lines))


def _labels_to_change(workspace: Workspace, clip_id: str, frame_index: int = 0) -> ClipLabels:
    labels = ClipLabels.read(workspace, clip_id)
    if labels.clip["excluded"]:
        raise LusError(f"{clip_id} is excluded, so it takes no labels.")
    if frame_index not in range(n_frames := labels.clip["n_frames"]):
        raise LusError(f"{clip_id} has no frame {frame_index}: its frames run from 0 to {n_frames - 1}.")
    return labels


def _nothing_to_settle(what: str) -> StaleError:
    return StaleError(
        f"This {what} is not yours to settle.",
        "That takes raters who disagree, and a third person who is not among them, before anyone else has.",
    )


def _replacing(rows: pd.DataFrame, item: str, key: object, labeller: str, new: pd.DataFrame) -> pd.DataFrame:
    """With `new` in the place of this labeller's rows on one frame or clip."""
    return pd.concat([rows[(rows[item] != key) | (rows["labeller"] != labeller)], new])
