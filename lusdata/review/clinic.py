"""The clinician's screen: what it may be shown of a clip's labels, and its saves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import BaseModel, Field, FiniteFloat

from lusdata.advice import Command
from lusdata.b_line_count import HIGHEST_COUNT
from lusdata.errors import LusError
from lusdata.labels import beams, blinding, queues, shapes
from lusdata.labels.clip_labels import NOT_ASSESSABLE, ClipLabels, Count, Work, counts_in, in_order
from lusdata.labels.marking import MOST_MARKS, ShownCount, count_clip, person_name, save_marks
from lusdata.labels.pre_annotations import PreAnnotator
from lusdata.labels.selecting import choose_frames
from lusdata.labels.shapes import BLine, ImpossibleShapeError, Mark
from lusdata.manifests.predictions import CLIPS_FILE, SCORED_CLIPS
from lusdata.manifests.schemas import CORRECTIONS, FRAMES, RATINGS, SPLITS, WEIGHTS_FILE
from lusdata.preprocess.fan import Fan
from lusdata.review import chest
from lusdata.review.pictures import fan_of, frame_of
from lusdata.review.routes import Call, NotFoundError, Routes, Saved, StaleError
from lusdata.review.state import KeptTables, Review
from lusdata.wording import count as counted
from lusdata.workspace.workspace import Stamp, Workspace

routes = Routes()

_RUN = "runs/finetune"
"""Its detector proposes marks on clips that have not been predicted."""

_Point = tuple[FiniteFloat, FiniteFloat]
_Count = Annotated[int, Field(ge=0, le=HIGHEST_COUNT, strict=True)] | Literal["n/a"] | None


class SentMark(BaseModel):
    """A `Mark` as a page returns it. Only a B-line has `confluent`."""

    box_xyxy: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    polygons: tuple[tuple[FiniteFloat, ...], ...] = ()
    polylines: tuple[tuple[FiniteFloat, ...], ...] = ()
    crowd: bool = False
    guessed_by: str = ""
    confluent: bool | None = None

    def mark(self) -> Mark:
        if self.confluent is None:
            return Mark(**self.model_dump(exclude={"confluent"}))
        return BLine(**self.model_dump())


_Marks = Annotated[list[SentMark], Field(max_length=MOST_MARKS)]


@routes.get("labels/{clip_id}")
def labels(call: Call) -> object:
    """A model's work is sent only with `model`, and the raters' only with `settle`, as far as that is allowed."""
    tables, person, clip = KeptTables.of(call.review), _person(call), call.clip
    stored = tables.at_one_version(lambda: ClipLabels.read(tables, clip["clip_id"]))
    settle = "settle" in call.params
    view = blinding.labeller_view(tables, stored, person, settle=settle)
    ratings = tables.read(RATINGS)
    own = counts_in(ratings[ratings["labeller"] == person])
    answer = vars(view) | chest.described(call, dict(zip(own["clip_id"], own["count"], strict=True)))
    answer["apex"] = None if clip["excluded"] else (fan := fan_of(call.review, clip)) and fan.apex_xy
    if "model" not in call.params or settle:
        return answer
    folder = _predictions(call.review)
    predicted = folder is not None and clip["clip_id"] in _predicted_clips(folder)
    correction = _correction(call, tables)
    # Another person's correction is their count of the clip.
    hidden = view.blind and correction.labeller != person
    return answer | {
        "model": vars(blinding.model_work(tables, stored, person, folder if predicted else None))
        | {
            "predicted": predicted,
            "correction": correction.model_copy(update={"count": None}) if hidden else correction,
        }
        | {"detects": view.training and not view.blind and not predicted and _has_detector(call.review)}
    }


@routes.get("detected/{clip_id}/{frame:int}")
def detected(call: Call) -> object:
    tables, picture = KeptTables.of(call.review), frame_of(call.review, call.clip, int(call.params["frame"]))
    if not _has_detector(call.review):
        raise NotFoundError("This workspace has no trained detector.")
    run = call.workspace.root / _RUN
    detector = _detector(call.review.services["load_detector"], run, call.workspace.stamp(f"{_RUN}/{WEIGHTS_FILE}"))
    stored = ClipLabels.read(tables, call.clip["clip_id"])
    return blinding.detected_marks(tables, stored, _person(call), picture, detector, f"model {run.name}")


class Drawn(BaseModel):
    frame: int
    tool: Literal["line", "band", "pleura"]
    points: tuple[_Point, _Point]
    pleura: _Marks = []


class Moved(BaseModel):
    mark: SentMark
    across: FiniteFloat = 0
    down: FiniteFloat = 0
    widen: FiniteFloat = Field(1, gt=0)


@routes.get("outline/{clip_id}")
def outline(call: Call) -> object:
    """The shape for two clicks. It is not stored, so that the page can show it before the save is done."""
    drawn = Drawn.model_validate_json(call.params.get("drawn", ""))
    with _shaping(call, drawn.tool) as fan:
        if drawn.tool == "pleura":
            return beams.pleura_through(*drawn.points, fan)
        picture, pleura = frame_of(call.review, call.clip, drawn.frame), map(_checked, drawn.pleura)
        return beams.b_line_through(*drawn.points, fan, picture, confluent=drawn.tool == "band", pleura=pleura)


@routes.get("adjusted/{clip_id}")
def adjusted(call: Call) -> object:
    moved = Moved.model_validate_json(call.params.get("moved", ""))
    with _shaping(call, "mark") as fan:
        return beams.adjusted(_checked(moved.mark), fan, across=moved.across, down=moved.down, widen=moved.widen)


class SentWork(BaseModel):
    marks: _Marks = []
    finished: bool = False


class Marked(BaseModel):
    frame: int
    marks: _Marks = []
    no_b_lines: bool = False
    settle: bool = False
    shown: SentWork = SentWork()


@routes.action("marks")
def marks(call: Call, body: Marked) -> Saved:
    work = save_marks(
        *(call.workspace, call.clip["clip_id"], body.frame, (sent.mark() for sent in body.marks)),
        labeller=call.person,
        no_b_lines=body.no_b_lines,
        settle=body.settle,
        shown=Work(in_order(sent.mark() for sent in body.shown.marks), body.shown.finished),
    )
    what = counted(len(work.marks), "mark") if any(isinstance(mark, BLine) for mark in work.marks) else "no B-lines"
    return Saved(f"Frame {body.frame + 1}: {what if work.finished else 'not labelled yet'}")


class Counted(BaseModel):
    count: _Count
    shown: _Count = None
    settle: bool = False


@routes.action("count")
def count(call: Call, body: Counted) -> Saved:
    clip_id, shown = call.clip["clip_id"], ShownCount(body.shown)
    count_clip(clip_id, body.count, labeller=call.person, settle=body.settle, shown=shown, workspace=call.workspace)
    return Saved(_in_words(body.count, "Counted {}", "Count taken back"))


class Correction(BaseModel):
    count: _Count = None
    labeller: str = ""
    zone: str | None = None
    """If it is a correction of the clip's whole zone, which would outrank one of the clip."""


class Overruled(BaseModel):
    count: _Count
    shown: Correction = Correction()


@routes.action("overrule")
def overrule(call: Call, body: Overruled) -> Saved:
    from lusdata.study.corrections import correct_count

    clip_id, person, edit = call.clip["clip_id"], person_name(call.workspace, call.person), call.edit
    assert edit
    check_clip = edit.check

    def check() -> None:
        check_clip()
        now, shown = _correction(call, call.workspace), body.shown
        if (now.labeller, now.zone) != (shown.labeller, shown.zone) or shown.count not in (None, now.count):
            raise StaleError("This count has been corrected since it was shown.", "Look at it again.")

    edit.check = check
    correct_count(body.count, labeller=person, clip=clip_id, zone=body.shown.zone, workspace=call.workspace)
    return Saved(_in_words(body.count, "Overruled the model: {}", "The model's count stands"))


class _Chosen:
    """The frames to mark. Each label changes what would be chosen next, so one choice lasts until it is done."""

    stamps: object = None
    frames: pd.DataFrame


@routes.get("queue/{name}")
def queue(call: Call) -> object:
    tables, person = KeptTables.of(call.review), _person(call)
    match call.params["name"]:
        case "frames":
            return _frames_to_mark(call.review, anew="more" in call.params)
        case "counts":
            return queues.clips_to_count(tables, person)
        case "second":
            return queues.second_opinions(tables, person)
        case "settle":
            return queues.disagreements(tables, person)
        case "check":
            if not (folder := _predictions(call.review)):
                raise LusError("No model has counted these clips yet.", "Run {}.", Command.PREDICT(out="predictions"))
            predicted, corrected = _predicted_clips(folder), set(tables.read(CORRECTIONS)["clip_id"])
            tasks = (task for task in queues.clips_to_count(tables, person) if task.clip_id in predicted)
            return [replace(task, done=task.clip_id in corrected) for task in tasks]
    raise NotFoundError("There is no such queue.")


def _frames_to_mark(review: Review, *, anew: bool) -> list[queues.Task]:
    tables, chosen = KeptTables.of(review), review.part(_Chosen)
    stamps = [review.workspace.stamp(manifest.path) for manifest in (FRAMES, SPLITS)]
    if anew or stamps != chosen.stamps:
        chosen.frames, chosen.stamps = choose_frames(review.workspace), stamps
    return queues.frames_to_mark(tables, chosen.frames)


def _person(call: Call) -> str:
    return call.person and person_name(KeptTables.of(call.review), call.person)


def _checked(sent: SentMark) -> Mark:
    return shapes.checked(sent.mark())


@contextmanager
def _shaping(call: Call, what: str) -> Iterator[Fan]:
    if not (fan := fan_of(call.review, call.clip)):
        raise LusError("This clip shows next to nothing, so it takes no marks.")
    try:
        yield fan
    except ImpossibleShapeError as error:
        raise LusError(f"That {what} {error}.") from error


def _in_words(count: Count | None, sentence: str, taken_back: str) -> str:
    return taken_back if count is None else sentence.format("not assessable" if count == NOT_ASSESSABLE else count)


def _has_detector(review: Review) -> bool:
    return "load_detector" in review.services and (review.workspace.root / _RUN / WEIGHTS_FILE).exists()


@lru_cache(maxsize=1)
def _detector(load: Callable[[Path], PreAnnotator], run: Path, _weights: Stamp) -> PreAnnotator:
    return load(run)


def _predictions(review: Review) -> Path | None:
    """Of the workspace's folders of predictions, the one that was written last."""
    from lusdata.study.workspaces import prediction_folders

    folders = [folder for folder in prediction_folders(review.workspace) if (folder / CLIPS_FILE).exists()]
    return max(folders, key=lambda folder: (folder / CLIPS_FILE).stat().st_mtime_ns, default=None)


def _predicted_clips(folder: Path) -> set[str]:
    return set(SCORED_CLIPS.read(folder / CLIPS_FILE, ["clip_id"])["clip_id"].tolist())


def _correction(call: Call, tables: Workspace) -> Correction:
    """The one that stands for the clip: that of its zone at its visit, or else its own."""
    clip, rows = call.clip, tables.read(CORRECTIONS)
    of_visit = [other["clip_id"] for other in chest.clips_of_visit(call)]
    of_zone = rows[rows["clip_id"].isin(of_visit) & (rows["zone"] == clip["site"])]
    own = rows[(rows["clip_id"] == clip["clip_id"]) & rows["zone"].isna()]
    for row in CORRECTIONS.records(of_zone if len(of_zone) else own):
        count = row["b_line_count"] if row["assessable"] else NOT_ASSESSABLE
        return Correction(count=count, labeller=row["labeller"], zone=row["zone"])
    return Correction()
