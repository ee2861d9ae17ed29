"""Importing ratings of whole clips from a table. Only the columns named here are read, so comments stay behind."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lusdata.advice import Advice, Option
from lusdata.b_line_count import POSITIVE_ZONE_COUNT
from lusdata.errors import LusError
from lusdata.labels.agreement import clip_agreement
from lusdata.labels.categories import B_LINES, meaning_of
from lusdata.labels.labellers import UNNAMED, Attribution, checked_kind, checked_name, overwrite_error, stated_kind
from lusdata.labels.names import ClipFinder, UnmatchedError, weaker_matches
from lusdata.labels.outcome import ImportResult, Problems
from lusdata.labels.typed_counts import UnreadableCountError, read_count
from lusdata.manifests.schemas import RATINGS, LabellerKind
from lusdata.spreadsheets import Row, column_name, read_rows
from lusdata.workspace.workspace import Workspace

_CLIP = ("clip_id", "source_sha256", "path", "video_file", "file_name", "filename", "file", "clip", "video")
_PRESENT = ("has_b_lines", "b_lines", "b_line", "blines")
_COUNT = ("b_line_count", "b_lines_count", "n_b_lines", "number_of_b_lines")
_SEVERITY = ("severity", "severity_score")
_RATER = ("labeller", "labeler", "rater", "annotator", "reader")
_VERDICTS = {"yes": True, "y": True, "true": True, "present": True}
_VERDICTS |= {"no": False, "n": False, "false": False, "absent": False}
_BLANKS = ("", "-", "?", "na", "n.a", "n/a", "#n/a", "nan", "null")
_SUMMARIES = ("total", "totals", "sum", "mean", "average", "median")
"""What a sheet's last rows may have in place of a clip."""
_NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAX_SEVERITY = 100
_MANY_LINES = re.compile(r"\d|white|many|multiple")


class _ClipRating(NamedTuple):
    has_b_lines: bool | None
    b_line_count: int | None
    severity: float | None
    assessable: bool | None = None
    """False where a person who watched the clip could not count it. A table's `n/a` does not say as much."""


_NO_RATING = _ClipRating(None, None, None)


def has_ratings(rows: list[list[str]]) -> bool:
    """Whether a sheet that begins with these rows rates clips that it names."""
    headers = (set(map(column_name, cells)) for cells in rows)
    return any(names & set(_CLIP) and names & {*_PRESENT, *_COUNT, *_SEVERITY} for names in headers)


def import_ratings(
    path: Path, workspace: Workspace, problems: Problems, *, labeller: str | None, kind: str | None, replace: bool
) -> ImportResult:
    """The part of `import_labels` that reads a table of clips."""
    rows = read_rows(path, _CLIP, (*_PRESENT, *_COUNT, *_SEVERITY))
    with workspace.change() as change:
        stored = {
            (clip_id, name): (
                LabellerKind(known),
                _ClipRating(*(None if pd.isna(value) else value for value in values)),
            )
            for clip_id, name, known, *values in workspace.read(RATINGS).itertuples(index=False)
        }
        attribution = Attribution(labeller, kind, ((name, known) for (_, name), (known, _) in stored.items()))
        new: dict[tuple[str, str], tuple[LabellerKind, _ClipRating]] = {}
        contested, blank = set(), set()
        for row, clip_id, rating in _rated_clips(path, rows, ClipFinder(workspace), problems):
            rater, in_column = _cell(row, _RATER), _cell(row, ("labeller_kind",)).lower()
            name = attribution.name_for(checked_name(rater) if rater and labeller is None else "")
            key, stated = (clip_id, name), checked_kind(in_column) if in_column else stated_kind(rater)
            if rating == _NO_RATING:
                blank.add(key)
                continue
            if not stated and key in stored and stored[key][1] == rating:
                stated = stored[key][0]
            if new.setdefault(key, (attribution.kind_for(name, stated), rating))[1] != rating:
                contested.add(key)
                problem = f"{path}, line {row.line}: {_cell(row, _CLIP)} has another rating further up."
                problems.impossible.append(
                    Advice("{} Tell raters apart in a `rater` column, and leave out {}.", problem, Option("labeller"))
                )
        new = {key: value for key, value in new.items() if key not in contested}
        skipped = problems.skip_or_raise(workspace, anything_left=bool(new))
        # A sheet often lists every clip and rates some, so only a stated correction takes a rating back.
        withdrawn = (blank & stored.keys()) - new.keys() if replace else set()
        if not new and not withdrawn:
            raise LusError(f"{path} holds no ratings.")
        replaced = Counter(key[1] for key, (_, rating) in new.items() if key in stored and stored[key][1] != rating)
        if replaced[UNNAMED] and not replace and labeller is None:
            raise overwrite_error(UNNAMED, replaced[UNNAMED], "clips")
        kept = {key: value for key, value in stored.items() if key not in withdrawn}
        records = [
            {"clip_id": clip_id, "labeller": name, "labeller_kind": known, **rating._asdict()}
            for (clip_id, name), (known, rating) in (kept | new).items()
        ]
        change.write(RATINGS, RATINGS.rows(records))
        changed = change.commit(f"imported {len(new):,} ratings of clips")
    names = {name for _, name in new}
    return ImportResult(
        "ratings",
        changed,
        tuple(sorted({(name, known.value) for (_, name), (known, _) in new.items()})),
        ratings=len(new),
        replaced=replaced.total() + len(withdrawn),
        skipped=skipped,
        agreement=tuple(pair for pair in clip_agreement(workspace) if names & {pair.labeller, pair.other_labeller}),
    )


def _rated_clips(
    path: Path, rows: list[Row], finder: ClipFinder, problems: Problems
) -> list[tuple[Row, str, _ClipRating]]:
    """Each row that names a clip, with the clip's id. `problems` gets the rows that are wrong."""
    # Under `B-lines`, 0 and 1 alone mean no and yes; with larger numbers they are counts.
    counted = any(map(_is_a_count, {_tidy(_cell(row, _PRESENT)) for row in rows}))
    found = []
    for row in rows:
        if column_name(name := _cell(row, _CLIP)) in _SUMMARIES:
            continue
        try:
            rating = _rating(row, counted)
            found.append((row, finder.find([name]), rating))
        except UnreadableCountError as error:
            problems.unskippable.append(f"{path}, line {row.line}: {error}.")
        except ValueError as error:
            problems.impossible.append(f"{path}, line {row.line}: {error}.")
        except UnmatchedError as error:
            if rating != _NO_RATING:
                problems.add_unmatched(f"Line {row.line}: {name or 'an empty name'}", error)
    weaker = weaker_matches({clip for _, clip, _ in found})
    for row, clip, rating in found:
        if rating == _NO_RATING:
            continue
        if clip in weaker:
            problems.add_unmatched(_cell(row, _CLIP), weaker[clip])
        elif clip.frame_index is not None:
            problems.impossible.append(f"{path}, line {row.line}: ratings are of whole clips, not of frames.")
    return [(row, c.clip_id, rating) for row, c, rating in found if c not in weaker and c.frame_index is None]


def _rating(row: Row, counted: bool) -> _ClipRating:
    said, count = _tidy(_cell(row, _PRESENT)), _count(_tidy(_cell(row, _COUNT)))
    present = _VERDICTS.get(said)
    if present is None and said not in _BLANKS:
        if not (counted or _MANY_LINES.search(said) or meaning_of(said) in B_LINES):
            raise ValueError(f"{said!r} is not yes, no or a count")
        number = _count(said)
        present, count = None if number is None else bool(number), number if counted and count is None else count
    if present and count == 0:
        raise ValueError("it has B-lines, and a count of 0")
    # Some raters call a clip with one or two B-lines negative, so such a count does not overrule a verdict.
    if present is False and count is not None and count >= POSITIVE_ZONE_COUNT:
        raise ValueError(f"it has no B-lines, and a count of {count}")
    present = count > 0 if present is None and count is not None else present
    return _ClipRating(present, count, _severity(_tidy(_cell(row, _SEVERITY))))


def _count(text: str) -> int | None:
    return value.b_line_count if (value := read_count(text)) else None


def _is_a_count(text: str) -> bool:
    """Whether this can only be a count, and not a verdict."""
    with suppress(UnreadableCountError):
        return (_count(text) or 0) > 1
    return False


def _severity(text: str) -> float | None:
    if text in _BLANKS:
        return None
    if (number := _number(text)) is None or number > _MAX_SEVERITY:
        raise ValueError(f"{text!r} is not a severity, which is a number from 0 to {_MAX_SEVERITY}")
    return number


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _tidy(text: str) -> str:
    """In lower case and ordinary letters, without a full stop at the end."""
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".")


def _cell(row: Row, headings: tuple[str, ...]) -> str:
    return next((row.cells[heading] for heading in headings if row.cells.get(heading)), "")
