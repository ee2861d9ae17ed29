"""Importing labels: all of an input or none of it."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace as changed
from pathlib import Path

from lusdata.curation.labels.agreement import frame_agreement
from lusdata.curation.labels.categories import b_line_categories
from lusdata.curation.labels.formats import read_pictures
from lusdata.curation.labels.guesses import Guesses, model_shapes, recognised
from lusdata.curation.labels.labellers import UNNAMED, Attribution, refuse_overwrite
from lusdata.curation.labels.matching import ingest_command
from lusdata.curation.labels.pictures import Picture
from lusdata.curation.labels.placing import Placed, place_pictures
from lusdata.curation.labels.problems import Problems
from lusdata.curation.labels.ratings import import_ratings
from lusdata.curation.labels.results import ImportResult
from lusdata.curation.labels.shapes import Shape
from lusdata.curation.labels.work import Review, Work, read_work, write_work
from lusdata.errors import LusError
from lusdata.manifests.labels import chosen_reviews
from lusdata.manifests.schemas import REVIEWS
from lusdata.manifests.workspace import StrPath, Workspace

_log = logging.getLogger(__name__)


def import_labels(
    path: StrPath,
    *,
    workspace: StrPath = ".",
    labeller: str | None = None,
    kind: str | None = None,
    replace: bool = False,
    empty_is_negative: bool = False,
    categories: Collection[str] = (),
    line_width: float | None = None,
    clip: str | None = None,
    format: str | None = None,
    skip_unmatched: bool = False,
    skip_impossible: bool = False,
) -> ImportResult:
    """Import COCO, CVAT XML, LabelMe, YOLO or masks from a file, folder or zip archive, or ratings from a CSV file.

    Args:
        labeller: Who or what made the labels; by default, whoever the file names.
        kind: `human`, `model` or `unknown`. Nothing is taken for a person's work unless you or an export say so.
        replace: The input corrects earlier work. Naming the labeller says so too.
        empty_is_negative: Every listed picture was looked at, so one without shapes has no B-lines.
        categories: The names, class numbers or mask values that are B-lines, if their names do not tell.
        line_width: The width of B-lines drawn as lines, in the labelled pictures' pixels.
        clip: The video that numbered frames belong to, as a file name or a clip id.
        format: Which to read from a folder that holds several.
        skip_unmatched: Leave out pictures that match no frame, instead of refusing the input.
        skip_impossible: Likewise, pictures with a shape, size or rating that cannot be right.
    """
    path, problems = Path(path), Problems()
    if path.suffix.lower() in (".csv", ".tsv"):
        opened = Workspace.open(workspace)
        return import_ratings(path, opened, labeller, kind, replace, skip_unmatched, skip_impossible)
    if line_width is not None and not 0 < line_width < math.inf:
        raise LusError(f"A line's width is a positive number of pixels, not {line_width:g}.")
    format, listed = read_pictures(path, only=format, line_width=line_width)
    opened = _open(workspace, listed)
    used = {mark.category for picture in listed for mark in picture.marks}
    b_lines = b_line_categories(used, [categories] if isinstance(categories, str) else categories)
    pictures = [p for p in listed if p.reviewed or empty_is_negative or any(m.category in b_lines for m in p.marks)]
    with opened.change() as change:
        work = read_work(opened)
        attribution = Attribution.of(labeller, kind, opened.read(REVIEWS))
        placed = place_pictures(opened, pictures, b_lines, clip, problems)
        new, vouched = _attribute(placed, attribution, model_shapes(opened, work), work, problems)
        skipped = problems.skipped(
            opened, skip_unmatched=skip_unmatched, skip_impossible=skip_impossible, anything_left=bool(new)
        )
        replaced = {key for key, review in new.items() if key in work and work[key].shapes != review.shapes}
        if not replace and (doubtful := Counter(name for _, name in replaced - vouched)):
            raise refuse_overwrite(*doubtful.most_common(1)[0], "frames")
        shapes = [shape for review in new.values() for shape in review.shapes]
        if differs := any(work.get(key) != review for key, review in new.items()):
            write_work(change, work | new)
            change.commit(f"imported {len(shapes):,} B-lines on {len(new):,} frames from {format}")
        chosen = chosen_reviews(opened)
    names = {name for _, name in new}
    return ImportResult(
        format,
        differs,
        tuple(sorted({(name, review.kind) for (_, name), review in new.items()})),
        frames=len({frame_id for frame_id, _ in new}),
        b_lines=len(shapes),
        negatives=sum(not review.shapes for review in new.values()),
        unedited_guesses=sum(bool(shape.guessed_by) for shape in shapes),
        replaced=len(replaced),
        outranked=len(new.keys() - set(zip(chosen["frame_id"], chosen["labeller"], strict=True))),
        unreviewed=len(listed) - len(pictures),
        other_categories=tuple(sorted(used - b_lines)),
        skipped=skipped,
        agreement=tuple(pair for pair in frame_agreement(work | new) if names & {pair.labeller, pair.other_labeller}),
    )


def _open(workspace: StrPath, pictures: list[Picture]) -> Workspace:
    try:
        return Workspace.open(workspace)
    except LusError as error:
        if not (at_hand := [picture.beside for picture in pictures if picture.beside]):
            raise
        command = ingest_command(at_hand, Workspace(Path(workspace).absolute()))
        raise LusError(f"{error}\nFor these labels' pictures, that is: {command}") from error


def _attribute(
    placed: Iterable[Placed], attribution: Attribution, guesses: Guesses, work: Work, problems: Problems
) -> tuple[Work, set[tuple[int, str]]]:
    """The new work, and the part of it whose labeller the user or the file vouches for."""
    new: Work = {}
    first: dict[tuple[int, str], Placed] = {}
    vouched, contested = set(), set()
    for item in placed:
        name, review = _review(item, attribution, guesses.get(item.frame_id, {}), work)
        key = (item.frame_id, name)
        earlier = first.setdefault(key, item)
        if new.setdefault(key, review).shapes != review.shapes:
            if earlier.match.origin != item.match.origin and item.match.origin and earlier.match.origin:
                _log.warning("%s is a copy of %s with other labels. The first are kept.", item.picture, earlier.picture)
            else:
                contested.add(key)
                problems.impossible.append(
                    f"{item.picture} in {item.picture.file} is the frame that {earlier.picture} in "
                    f"{earlier.picture.file} labels differently; import each rater's work by itself."
                )
        if attribution.labeller or (item.picture.labeller and not item.picture.exported and name != UNNAMED):
            vouched.add(key)
    return {key: review for key, review in new.items() if key not in contested}, vouched


def _review(item: Placed, attribution: Attribution, guesses: dict[str, list[Shape]], work: Work) -> tuple[str, Review]:
    picture, shapes = item.picture, item.shapes
    name = attribution.name(picture.labeller)
    # An export says what its labeller was, which is no evidence that the next one is a person.
    inherited = picture.exported and name != picture.labeller and picture.labeller_kind == "human"
    kind = attribution.kind_of(name, "" if inherited else picture.labeller_kind)
    earlier = work.get((item.frame_id, name))
    if earlier and earlier.shapes == shapes and attribution.kind is None:
        return name, earlier
    if picture.exported and attribution.labeller is None and attribution.kind is None:
        return name, Review(kind, shapes)
    others = {model: drawn for model, drawn in guesses.items() if model != name}
    if others and kind != "model":
        shapes = recognised(shapes, others)
    models = {shape.guessed_by for shape in shapes}
    if not shapes or "" in models:
        return name, Review(kind, shapes)
    # Nothing here shows that a person opened the frame.
    if name == UNNAMED and len(models) == 1:
        name = models.pop()
        own = tuple(changed(shape, guessed_by="") for shape in shapes)
        stored = work.get((item.frame_id, name))
        if stored is None or stored.shapes == own:
            return name, Review("model", own)
        name = UNNAMED
    return name, Review("model", shapes)
