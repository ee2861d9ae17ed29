"""Importing labels, all of an input or none of it, and settling whose work each frame is."""

import gc
import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lusdata.advice import Advice, Option
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.labels.agreement import frame_agreement, matched_ious
from lusdata.labels.categories import B_LINES, STORED, find_meanings
from lusdata.labels.count_tables.entries import has_counts
from lusdata.labels.count_tables.job import import_counts
from lusdata.labels.files import LabelFile
from lusdata.labels.formats import check_all_negative, read_pictures
from lusdata.labels.labellers import UNNAMED, Attribution, overwrite_error
from lusdata.labels.outcome import ImportResult, Problems, ingest_call
from lusdata.labels.pictures import LabelledPicture
from lusdata.labels.placing import PlacedPicture, place_pictures
from lusdata.labels.pre_annotations import Drawing, model_drawings, restore_unedited
from lusdata.labels.ratings import has_ratings, import_ratings
from lusdata.labels.reviews import Review, Reviews, labellers_of, read_reviews, write_reviews
from lusdata.manifests.schemas import LabellerKind
from lusdata.spreadsheets import HEADER_WITHIN_ROWS, TABLE_SUFFIXES, read_sheets
from lusdata.wording import listed
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.workspace import Workspace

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
    protocol: int | str | None = None,
    skip_unmatched: bool = False,
    skip_impossible: bool = False,
) -> ImportResult:
    """Import COCO, CVAT XML, LabelMe, Slicer, YOLO or masks from a file, folder or zip archive, or a table.

    Args:
        labeller: Who or what made the labels; by default, whoever the file names.
        kind: `human`, `model` or `unknown`. Nothing is taken for a person's work unless you or an export say so.
        replace: The input corrects earlier work. Naming the labeller says so too.
        empty_is_negative: Every listed picture was looked at, so one without shapes has no B-lines.
        categories: More names, class numbers or mask values that are B-lines. To give one another meaning, write
            `2=confluent`, `2=pleura` or `2=other`.
        line_width: The width of B-lines drawn as lines, in the labelled pictures' pixels.
        clip: The video that numbered frames belong to, as a file name or a clip id.
        format: Which to read from a folder that holds several.
        protocol: 4, 6, 8, 12, 28 or a list of zones, where a table names its zones otherwise than the clips do. The
            workspace keeps it, as for `score_visits`.
        skip_unmatched: Leave out pictures and rows that match nothing here, instead of refusing the input.
        skip_impossible: Likewise, pictures with a shape or size that cannot be right, and rows that contradict others.

    >>> result = lusdata.import_labels("labels.json", workspace="study")
    >>> result.format, result.changed  # The workspace holds these labels already.
    ('coco', False)
    """
    path, problems = Path(path), Problems(skip_unmatched, skip_impossible)
    if _is_table(path):
        with _without_garbage_collection():
            opened = Workspace.open(workspace)
            sheets = read_sheets(path, lambda top: has_ratings(top) or has_counts(top))
            if any(has_ratings([cells for _, cells in sheet.rows[:HEADER_WITHIN_ROWS]]) for sheet in sheets):
                return import_ratings(path, opened, problems, labeller=labeller, kind=kind, replace=replace)
            return import_counts(
                path, sheets, opened, problems, labeller=labeller, kind=kind, replace=replace, protocol=protocol
            )
    if line_width is not None and not 0 < line_width < math.inf:
        raise LusError(f"A line's width is a positive number of pixels, not {line_width:g}.")
    format, pictures = read_pictures(path, only=format)
    opened = _open(workspace, pictures)
    used = {shape.category for picture in pictures for shape in picture.shapes}
    declared = {name for picture in pictures for name in picture.categories}
    # LabelMe lists no categories, and its pictures are only negatives where the labeller has flagged them.
    optional = format == "labelme" and not empty_is_negative
    meanings = find_meanings(used, declared, listed(categories), b_lines_optional=optional)
    if B_LINES.isdisjoint(map(meanings.get, used)):
        check_all_negative(path, format, pictures, all_looked_at=empty_is_negative)
    with opened.change() as change:
        stored = read_reviews(opened)
        # Unedited pre-annotations do not show that their labeller is a model.
        kinds = ((name, LabellerKind.UNKNOWN if r.only_pre_annotations else r.kind) for (_, name), r in stored.items())
        attribution = Attribution(labeller, kind, kinds)
        finished, unreviewed, unclear, emptied = list[PlacedPicture](), 0, [], set()
        only_tagged = 0
        for item in place_pictures(opened, pictures, meanings, line_width, clip, problems):
            key = item.frame_id, attribution.name_for(item.picture.labeller)
            unknown = any(shape.category not in meanings for shape in item.picture.shapes)
            if not item.b_lines and item.picture.tagged_b_lines:
                only_tagged += 1
            elif not item.b_lines and unknown:
                unclear.append(key)
            elif item.b_lines or item.picture.reviewed or empty_is_negative:
                finished.append(item)
            elif key in stored:
                # This labeller has looked at the frame before, so what is missing now was deleted.
                finished.append(item)
                emptied |= {key} if stored[key].b_lines else set()
            else:
                unreviewed += 1
        new, named = _attribute(finished, attribution, model_drawings(opened, stored), stored, problems)
        skipped = problems.skip_or_raise(opened, anything_left=bool(new))
        if not replace:
            _check_deletions(emptied, new, stored)
        replaced = {key for key, review in new.items() if key in stored and stored[key].marks != review.marks}
        if not replace and (not_named := Counter(name for _, name in replaced - named)):
            raise overwrite_error(*not_named.most_common(1)[0], "frames")
        b_lines = [b_line for review in new.values() for b_line in review.b_lines]
        if changed := any(stored.get(key) != review for key, review in new.items()):
            write_reviews(change, stored | new)
            change.commit(f"imported {len(b_lines):,} B-lines on {len(new):,} frames from {format}")
        chosen = chosen_labels(opened)
    names, for_training = {name for _, name in new}, dict(chosen.reviews[["frame_id", "labeller"]].to_numpy().tolist())
    return ImportResult(
        format,
        changed,
        labellers_of(new),
        frames=len({frame_id for frame_id, _ in new}),
        b_lines=len(b_lines),
        confluent=sum(b_line.confluent for b_line in b_lines),
        pleura_marks=sum(len(review.pleura) for review in new.values()),
        negatives=sum(not review.b_lines for review in new.values()),
        unedited_guesses=sum(bool(b_line.guessed_by) for b_line in b_lines),
        replaced=len(replaced),
        outranked=sum(for_training.get(frame_id, name) != name for frame_id, name in new),
        disputed=len({frame_id for frame_id, _ in new}.intersection(chosen.disputed)),
        crowd_regions=sum(b_line.crowd for b_line in b_lines),
        unreviewed=unreviewed,
        other_categories=tuple(sorted(name for name in used if meanings.get(name) not in STORED)),
        unknown_categories=tuple(sorted(used - meanings.keys())),
        only_tagged=only_tagged,
        unclear=len(unclear),
        kept=sum(key in stored and key not in new and bool(stored[key].b_lines) for key in unclear),
        skipped=skipped,
        agreement=tuple(pair for pair in frame_agreement(stored | new) if names & {pair.labeller, pair.other_labeller}),
    )


def _is_table(path: Path) -> bool:
    """Whether this is a table. A text file is one if it has words, which YOLO's have not."""
    if path.suffix.lower() == ".txt" and path.is_file():
        return bool(re.search(r"[a-z]{4}.*[,;\t|]", LabelFile.at(path).read_text()[:10_000], re.IGNORECASE))
    return path.suffix.lower() in TABLE_SUFFIXES


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A large table is many small objects that all stay in use. Searching them for cycles adds a third to the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _open(workspace: StrPath, pictures: list[LabelledPicture]) -> Workspace:
    """Open the workspace. If there is none and the labelled pictures are at hand, say how to ingest them."""
    try:
        return Workspace.open(workspace)
    except LusError as error:
        if not (at_hand := [picture.picture_file for picture in pictures if picture.picture_file]):
            raise
        call = ingest_call(at_hand, Path(workspace).absolute())
        remedy = Advice("{}\nFor these labels' pictures, that is: {}", error.remedy, call)
        raise LusError(error.problem, remedy) from error


def _check_deletions(emptied: set[tuple[int, str]], new: Reviews, stored: Reviews) -> None:
    """Refuse an input that wipes out most of the earlier work that it covers, with nothing to say that this is meant.

    A labeller's second batch looks like that, if the tool lists the first batch's pictures too.
    """
    redrawn = sum(bool(review.b_lines and key in stored and stored[key].b_lines) for key, review in new.items())
    if len(emptied) > max(redrawn, 1):
        raise LusError(
            f"Nothing was imported: it has no B-lines on {len(emptied):,} frames where `{min(emptied)[1]}` drew some "
            "before, and nothing marks those pictures as reviewed.",
            "If the lines were deleted on purpose, add {}. If this is another batch, give it another {}.",
            Option("replace", True),
            Option("labeller"),
        )


def _attribute(
    items: Iterable[PlacedPicture],
    attribution: Attribution,
    drawings: Mapping[int, Sequence[Drawing]],
    stored: Reviews,
    problems: Problems,
) -> tuple[Reviews, set[tuple[int, str]]]:
    """The new reviews, and the keys of those whose labeller the user or the file has named."""
    new: Reviews = {}
    first: dict[tuple[int, str], PlacedPicture] = {}
    named, contested = set(), set()
    for item in items:
        name, review = _review(item, attribution, drawings.get(item.frame_id, ()), stored)
        key, picture = (item.frame_id, name), item.picture
        earlier = first.setdefault(key, item)
        if new.setdefault(key, review).marks != review.marks:
            # Public sets hold byte-identical pictures that were labelled twice. If the B-lines match, either will do.
            if len({earlier.origin, item.origin} - {""}) == 2:
                both = new[key].b_lines, review.b_lines
                if len(matched_ious(*both)) < max(map(len, both)):
                    contested.add(key)
                    _log.warning("%s is a copy of %s with other B-lines. Both are left out.", picture, earlier.picture)
            else:
                contested.add(key)
                problems.impossible.append(
                    f"{picture} in {picture.label_file} is the frame that {earlier.picture} in "
                    f"{earlier.picture.label_file} labels differently; import each rater's work by itself."
                )
        if attribution.labeller or (picture.labeller and not picture.exported and name != UNNAMED):
            named.add(key)
    return {key: review for key, review in new.items() if key not in contested}, named


def _review(
    item: PlacedPicture, attribution: Attribution, drawings: Sequence[Drawing], stored: Reviews
) -> tuple[str, Review]:
    """A picture's labeller and review. Work that is still all as a model drew it counts as model-labelled."""
    picture, b_lines, pleura = item.picture, item.b_lines, item.pleura
    name = attribution.name_for(picture.labeller)
    # An export says what its own labeller was, which is no evidence that the next one is a person.
    inherited = picture.exported and name != picture.labeller and picture.labeller_kind is LabellerKind.HUMAN
    kind = attribution.kind_for(name, None if inherited else picture.labeller_kind)
    earlier = stored.get((item.frame_id, name))
    if earlier and earlier.marks == b_lines + pleura and attribution.kind is None:
        return name, earlier
    if picture.exported and attribution.labeller is None and attribution.kind is None:
        return name, Review(kind, b_lines, pleura)
    by_others = [drawing for drawing in drawings if drawing[0].guessed_by != name]
    if by_others and kind is not LabellerKind.MODEL:
        b_lines, unedited = restore_unedited(b_lines, by_others)
    else:
        unedited = Review(kind, b_lines, pleura).only_pre_annotations
    if not unedited:
        return name, Review(kind, b_lines, pleura)
    # Nothing shows that anyone opened this frame, so without a labeller it is the model's alone.
    model = b_lines[0].guessed_by
    by_model = Review(LabellerKind.MODEL, tuple(replace(b_line, guessed_by="") for b_line in b_lines), pleura)
    if name == UNNAMED and earlier is None and stored.get((item.frame_id, model), by_model) == by_model:
        return model, by_model
    return name, Review(LabellerKind.MODEL, b_lines, pleura)
