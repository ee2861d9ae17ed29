"""What a labeller may see of a clip: their own work, and a model's or other raters' only where that biases nothing."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lusdata.advice import Command
from lusdata.errors import LusError
from lusdata.geometry import FRAME, Grey
from lusdata.ingestion.tasks import PreparedClip
from lusdata.labels import shapes
from lusdata.labels.clip_labels import NOT_ASSESSABLE, ClipLabels, Count, Work, by_people, consensus_name, in_order
from lusdata.labels.labellers import UNNAMED_MODEL
from lusdata.labels.pre_annotations import PreAnnotator, as_pre_annotations, remembered_drawings
from lusdata.labels.shapes import ImpossibleShapeError, Mark
from lusdata.manifests.predictions import CLIPS_FILE, DETECTIONS_FILE, read_model_record
from lusdata.manifests.schemas import GUESSES, SPLITS, LabellerKind, Split
from lusdata.manifests.table import Record
from lusdata.workspace.cohort import SIDES
from lusdata.workspace.labels import agreed_labels
from lusdata.workspace.workspace import Workspace


class Blind(StrEnum):
    """Why a model's work is withheld."""

    HELD_OUT = auto()
    """The patient is for validation or testing, where labels that lean on a model would flatter it."""
    SECOND_RATER = auto()
    """Another person has marked or counted the clip, and agreement needs work that is independent."""
    NO_NAME = auto()
    """It is not known who is looking."""


@dataclass(frozen=True)
class ModelWork:
    marks: dict[int, tuple[Mark, ...]] = field(default_factory=dict)
    """By frame index, each with `guessed_by`. Only a training patient has any."""
    count: Count | None = None
    key_frame_index: int | None = None
    """Where the count was taken."""


@dataclass(frozen=True)
class LabellerView:
    frames: dict[int, Work]
    """Their own work, by frame index."""
    count: Count | None
    blind: Blind | None
    training: bool
    """The patient is one whom models learn from."""
    disputed_frames: dict[int, dict[str, Work]]
    """For one who settles: by frame index, each rater's work."""
    disputed_counts: dict[str, Count | None]
    """Likewise, each rater's count."""


def labeller_view(workspace: Workspace, labels: ClipLabels, person: str, *, settle: bool = False) -> LabellerView:
    """What `person` is shown. With `settle`, that is their consensus labels, and the work of raters who disagree."""
    name = consensus_name(person) if settle else person
    frames, raters = (labels.frames_to_settle(person), labels.count_to_settle(person)) if settle else ({}, [])
    work = {rater: labels.work_of(rater) for rater in {rater for names in frames.values() for rater in names}}
    return LabellerView(
        labels.work_of(name),
        labels.count_of(name),
        *_blind_and_training(workspace, labels, person),
        {index: {rater: work[rater][index] for rater in names} for index, names in frames.items()},
        {rater: labels.count_of(rater) for rater in raters},
    )


def model_work(workspace: Workspace, labels: ClipLabels, person: str, predictions: Path | None = None) -> ModelWork:
    """What models say of a clip. It is empty if this person must be blind to that.

    On each frame the marks are those of a model's labels, or else its latest pre-annotations, or else `predictions`.
    """
    blind, training = _blind_and_training(workspace, labels, person)
    if blind:
        return ModelWork()
    predicted = _predicted(predictions, labels.clip, with_marks=training) if predictions else ModelWork()
    if not training:
        return predicted
    guesses = workspace.read(GUESSES)
    drawings = remembered_drawings(guesses[guesses["frame_id"].isin(list(labels.frame_indices))])
    marks = predicted.marks | {labels.frame_indices[frame_id]: drawn[-1] for frame_id, drawn in drawings.items()}
    by_models = labels.reviews[labels.reviews["labeller_kind"] == LabellerKind.MODEL]
    for model, chosen in agreed_labels(by_models, labels.annotations).reviews.groupby("labeller")["frame_id"]:
        work = labels.work_of(str(model))
        for index in (labels.frame_indices[frame_id] for frame_id in chosen.tolist()):
            marks[index] = tuple(replace(mark, guessed_by=mark.guessed_by or str(model)) for mark in work[index].marks)
    return replace(predicted, marks=marks)


def detected_marks(
    workspace: Workspace, labels: ClipLabels, person: str, picture: Grey, detector: PreAnnotator, model: str
) -> tuple[Mark, ...]:
    """A detector's B-lines on one frame, under the rules of `model_work`, for a clip that was not predicted."""
    if _blind_and_training(workspace, labels, person) != (None, True):
        return ()
    clip = PreparedClip.of_row(labels.clip)
    (found,) = detector.detect([picture], masks=True)
    return in_order(as_pre_annotations(found, clip.placement.area_on_frame(clip.area), model))


def _blind_and_training(workspace: Workspace, labels: ClipLabels, person: str) -> tuple[Blind | None, bool]:
    """Why this person is blind on this clip, and whether its patient is a training patient."""
    splits = workspace.read(SPLITS, ["patient_id", "split"])
    side = next(
        (SIDES[split] for split in splits.loc[splits["patient_id"] == labels.clip["patient_id"], "split"]), None
    )
    if side in (Split.VAL, Split.TEST):
        return Blind.HELD_OUT, False
    others = {*by_people(labels.reviews)["labeller"], *by_people(labels.counts)["labeller"]} - {person}
    return Blind.NO_NAME if not person else Blind.SECOND_RATER if others else None, side == Split.TRAIN


def _predicted(folder: Path, clip: Record, *, with_marks: bool) -> ModelWork:
    if not (rows := _rows_of(folder / CLIPS_FILE, clip)):
        return ModelWork()
    row = rows[0]
    count: Count = NOT_ASSESSABLE if row["b_line_count"] is None or row.get("blank") else row["b_line_count"]
    if not with_marks:
        return ModelWork({}, count, row.get("key_frame_index"))
    drawn: dict[int, list[Mark]] = defaultdict(list)
    for found in _rows_of(folder / DETECTIONS_FILE, clip):
        if found["lasting"]:
            with suppress(ImpossibleShapeError):
                outline = shapes.from_polygons([found["outline"]])
                drawn[found["frame_index"]].append(shapes.as_b_line(outline, confluent=found["confluent"]))
    for line in row.get("pleura") or ():
        with suppress(ImpossibleShapeError):
            drawn[row["key_frame_index"]].append(shapes.from_line(line))
    model = _model_name(folder)
    marks = {index: _on_the_frame(found, clip, model) for index, found in drawn.items()}
    return ModelWork(marks, count, row.get("key_frame_index"))


def _on_the_frame(marks: Iterable[Mark], clip: Record, model: str) -> tuple[Mark, ...]:
    """From source pixels."""
    placement, found = PreparedClip.of_row(clip).placement, []
    for mark in marks:
        with suppress(ImpossibleShapeError):
            moved = shapes.placed(mark, FRAME, placement.scale_xy, (placement.offset_x, placement.offset_y))
            found.append(replace(moved, guessed_by=model))
    return in_order(found)


def _rows_of(path: Path, clip: Record) -> list[Record]:
    """Only the parts of the table that may hold this clip are read."""
    try:
        with path.open("rb") as file:
            rows: list[Record] = pq.read_table(
                file, filters=[("source_sha256", "=", clip["source_sha256"])]
            ).to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise LusError(f"{path} cannot be read ({error}).", "Run {} again.", Command.PREDICT(overwrite=True)) from error
    return rows


def _model_name(folder: Path) -> str:
    """A folder's name is the user's, and could name a person, so a model is told by its weights."""
    with suppress(LusError):
        weights = read_model_record(folder).weights_sha256
        return f"{UNNAMED_MODEL} {weights[:8] if weights else 'built-in'}"
    return UNNAMED_MODEL
