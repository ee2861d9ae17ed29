"""Importing labels: all of an input or none of it."""

import math
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.labels.agreement import frame_agreement
from lusdata.labels.attributing import attribute
from lusdata.labels.categories import b_line_categories
from lusdata.labels.formats.__init__ import read_pictures
from lusdata.labels.guesses import model_drawings
from lusdata.labels.labellers import Attribution, refuse_overwrite
from lusdata.labels.matching import ingest_command
from lusdata.labels.pictures import Picture
from lusdata.labels.placing import Placed, place_pictures
from lusdata.labels.problems import Problems
from lusdata.labels.ratings import import_ratings
from lusdata.labels.results import ImportResult
from lusdata.labels.work import read_work, write_work
from lusdata.workspace.labels import chosen_reviews
from lusdata.workspace.workspace import Workspace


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
    format, pictures = read_pictures(path, only=format, line_width=line_width)
    opened = _open(workspace, pictures)
    used = {mark.category for picture in pictures for mark in picture.marks}
    declared = set[str]().union(*{picture.categories for picture in pictures})
    b_lines = b_line_categories(used, declared, [categories] if isinstance(categories, str) else categories)
    with opened.change() as change:
        work = read_work(opened)
        earlier = ((name, "unknown" if review.only_guesses else review.kind) for (_, name), review in work.items())
        attribution = Attribution.of(labeller, kind, earlier)
        finished, unreviewed = list[Placed](), list[tuple[int, str]]()
        for item in place_pictures(opened, pictures, b_lines, clip, problems):
            if item.shapes or item.picture.reviewed or empty_is_negative:
                finished.append(item)
            else:
                unreviewed.append((item.frame_id, attribution.name(item.picture.labeller)))
        new, vouched = attribute(finished, attribution, model_drawings(opened, work), work, problems)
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
        unreviewed=len(unreviewed),
        kept=sum(key in work and key not in new and bool(work[key].shapes) for key in unreviewed),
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
