"""Importing ratings of whole clips from a table. Only the columns named here are read, so comments stay behind."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lusdata.advice import Advice, Option
from lusdata.errors import LusError
from lusdata.labels.agreement import clip_agreement
from lusdata.labels.labellers import UNNAMED, Attribution, checked_kind, checked_name, overwrite_error, stated_kind
from lusdata.labels.names import ClipFinder, UnmatchedError, outmatched
from lusdata.labels.outcome import ImportResult, Problems
from lusdata.manifests.schemas import RATINGS, LabellerKind
from lusdata.spreadsheets import Row, read_rows
from lusdata.workspace.workspace import Workspace

_CLIP = ("clip_id", "source_sha256", "path", "video_file", "file_name", "filename", "file", "clip", "video")
_PRESENT = ("has_b_lines", "b_lines", "b_line", "blines")
_COUNT = ("b_line_count", "b_lines_count", "n_b_lines", "number_of_b_lines")
_SEVERITY = ("severity", "severity_score")
_RATER = ("labeller", "labeler", "rater", "annotator", "reader")
_VERDICTS = {"yes": True, "y": True, "true": True, "present": True}
_VERDICTS |= {"no": False, "n": False, "false": False, "absent": False}
_BLANKS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null")
_NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_TOO_LARGE = 1000


class _Rating(NamedTuple):
    has_b_lines: bool | None
    b_line_count: int | None
    severity: float | None


def import_ratings(
    path: Path, workspace: Workspace, problems: Problems, *, labeller: str | None, kind: str | None, replace: bool
) -> ImportResult:
    """The part of `import_labels` that reads a table."""
    rows = read_rows(path, _CLIP, (*_PRESENT, *_COUNT, *_SEVERITY))
    with workspace.change() as change:
        stored = {
            (clip_id, name): (LabellerKind(known), _Rating(*(None if pd.isna(value) else value for value in values)))
            for clip_id, name, known, *values in workspace.read(RATINGS).itertuples(index=False)
        }
        attribution = Attribution(labeller, kind, ((name, known) for (_, name), (known, _) in stored.items()))
        new: dict[tuple[str, str], tuple[LabellerKind, _Rating]] = {}
        contested = set()
        for row, clip_id, rating in _rated_clips(path, rows, ClipFinder(workspace), problems):
            rater, in_column = _cell(row, _RATER), _cell(row, ("labeller_kind",)).lower()
            name = attribution.name_for(checked_name(rater) if rater and labeller is None else "")
            key, stated = (clip_id, name), checked_kind(in_column) if in_column else stated_kind(rater)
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
        if not new:
            raise LusError(f"{path} holds no ratings.")
        replaced = Counter(key[1] for key, (_, rating) in new.items() if key in stored and stored[key][1] != rating)
        if replaced[UNNAMED] and not replace and labeller is None:
            raise overwrite_error(UNNAMED, replaced[UNNAMED], "clips")
        records = [
            {"clip_id": clip_id, "labeller": name, "labeller_kind": known, **rating._asdict()}
            for (clip_id, name), (known, rating) in new.items()
        ]
        change.put(RATINGS, records)
        changed = change.commit(f"imported {len(new):,} ratings of clips")
    names = {name for _, name in new}
    return ImportResult(
        "ratings",
        changed,
        tuple(sorted({(name, known.value) for (_, name), (known, _) in new.items()})),
        ratings=len(new),
        replaced=replaced.total(),
        skipped=skipped,
        agreement=tuple(pair for pair in clip_agreement(workspace) if names & {pair.labeller, pair.other_labeller}),
    )


def _rated_clips(path: Path, rows: list[Row], finder: ClipFinder, problems: Problems) -> list[tuple[Row, str, _Rating]]:
    """Each row that rates a clip, with the clip's id. `problems` gets the rows that are wrong."""
    # Under `B-lines`, 0 and 1 alone mean no and yes; with larger numbers they are counts.
    counted = any(re.fullmatch(r"([2-9]|[1-9]\d+)([.,]0*)?", _cell(row, _PRESENT)) for row in rows)
    found = []
    for row in rows:
        name = _cell(row, _CLIP)
        try:
            if (rating := _rating(row, counted)) != (None, None, None):
                found.append((row, finder.find([name]), rating))
        except ValueError as error:
            problems.impossible.append(f"{path}, line {row.line}: {error}.")
        except UnmatchedError as error:
            problems.add_unmatched(f"Line {row.line}: {name or 'an empty name'}", error)
    beaten = outmatched({clip for _, clip, _ in found})
    for row, clip, _ in found:
        if clip in beaten:
            problems.add_unmatched(_cell(row, _CLIP), beaten[clip])
        elif clip.frame_index is not None:
            problems.impossible.append(f"{path}, line {row.line}: ratings are of whole clips, not of frames.")
    return [(row, c.clip_id, rating) for row, c, rating in found if c not in beaten and c.frame_index is None]


def _rating(row: Row, counted: bool) -> _Rating:
    said, count = _cell(row, _PRESENT).lower(), _count(_cell(row, _COUNT))
    present = _VERDICTS.get(said)
    if present is None and (number := _count(said)) is not None:
        present, count = number > 0, number if counted and count is None else count
    if present and count == 0:
        raise ValueError("it has B-lines, and a count of 0")
    # Some raters call a clip with one or two B-lines negative, so a count does not overrule a verdict.
    present = count > 0 if present is None and count is not None else present
    return _Rating(present, count, _number(_cell(row, _SEVERITY)))


def _count(text: str) -> int | None:
    if (number := _number(text)) is not None and not number.is_integer():
        raise ValueError(f"{text!r} is not a whole number")
    return None if number is None else int(number)


def _number(text: str) -> float | None:
    if text.lower() in _BLANKS:
        return None
    if not _NUMBER.fullmatch(text) or (number := float(text.replace(",", "."))) >= _TOO_LARGE:
        raise ValueError(f"{text!r} is not a rating; B-lines are yes, no or a count, and severity is a number from 0")
    return number


def _cell(row: Row, headings: tuple[str, ...]) -> str:
    return next((row.cells[heading] for heading in headings if row.cells.get(heading)), "")
