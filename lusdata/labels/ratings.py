"""Ratings of whole clips, from a table. Only the columns named here are read, so comments stay behind."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lusdata.errors import LusError
from lusdata.labels.agreement import clip_agreement
from lusdata.labels.labellers import UNNAMED, Attribution, checked_kind, checked_name, refuse_overwrite, stated_kind
from lusdata.labels.matching import Matcher, UnmatchedError, outmatched
from lusdata.labels.problems import Problems
from lusdata.labels.results import ImportResult
from lusdata.manifests.schemas import RATINGS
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
_LARGEST = 1000


class _Rating(NamedTuple):
    has_b_lines: bool | None
    b_line_count: int | None
    severity: float | None


def import_ratings(
    path: Path,
    workspace: Workspace,
    labeller: str | None,
    kind: str | None,
    replace: bool,
    skip_unmatched: bool,
    skip_impossible: bool,
) -> ImportResult:
    rows, problems = read_rows(path, _CLIP, (*_PRESENT, *_COUNT, *_SEVERITY)), Problems()
    with workspace.change() as change:
        table = workspace.read(RATINGS)
        stored = {
            (clip_id, name): (known, _Rating(*(None if pd.isna(value) else value for value in values)))
            for clip_id, name, known, *values in table.itertuples(index=False)
        }
        attribution = Attribution.of(labeller, kind, zip(table["labeller"], table["labeller_kind"], strict=True))
        new: dict[tuple[str, str], tuple[str, _Rating]] = {}
        contested = set()
        for row, clip_id, rating in _rated_clips(path, rows, Matcher(workspace), problems):
            rater = _cell(row, _RATER)
            name = attribution.name(checked_name(rater) if rater and labeller is None else "")
            key, stated = (clip_id, name), _cell(row, ("labeller_kind",)).lower() or stated_kind(rater, "")
            if not stated and key in stored and stored[key][1] == rating:
                stated = stored[key][0]
            if new.setdefault(key, (attribution.kind_of(name, stated and checked_kind(stated)), rating))[1] != rating:
                contested.add(key)
                problems.impossible.append(
                    f"{path}, line {row.line}: {_cell(row, _CLIP)} has another rating further up. "
                    "Tell raters apart in a `rater` column, and leave out `--labeller`."
                )
        new = {key: value for key, value in new.items() if key not in contested}
        skipped = problems.skipped(
            workspace, skip_unmatched=skip_unmatched, skip_impossible=skip_impossible, anything_left=bool(new)
        )
        if not new:
            raise LusError(f"{path} holds no ratings.")
        replaced = Counter(key[1] for key, (_, rating) in new.items() if key in stored and stored[key][1] != rating)
        if replaced[UNNAMED] and not replace and labeller is None:
            raise refuse_overwrite(UNNAMED, replaced[UNNAMED], "clips")
        records = [
            {"clip_id": clip_id, "labeller": name, "labeller_kind": known, **rating._asdict()}
            for (clip_id, name), (known, rating) in (stored | new).items()
        ]
        change.write(RATINGS, RATINGS.rows(records))
        changed = change.commit(f"imported {len(new):,} ratings of clips")
    names = {name for _, name in new}
    return ImportResult(
        "ratings",
        changed,
        tuple(sorted({(name, known) for (_, name), (known, _) in new.items()})),
        ratings=len(new),
        replaced=replaced.total(),
        skipped=skipped,
        agreement=tuple(pair for pair in clip_agreement(workspace) if names & {pair.labeller, pair.other_labeller}),
    )


def _rated_clips(path: Path, rows: list[Row], matcher: Matcher, problems: Problems) -> list[tuple[Row, str, _Rating]]:
    # Under `B-lines`, 0 and 1 alone mean no and yes; with larger numbers they are counts.
    counted = any(re.fullmatch(r"([2-9]|[1-9]\d+)([.,]0*)?", _cell(row, _PRESENT)) for row in rows)
    found = []
    for row in rows:
        name = _cell(row, _CLIP)
        try:
            if (rating := _rating(row, counted)) != (None, None, None):
                found.append((row, matcher.match([name]), rating))
        except ValueError as error:
            problems.impossible.append(f"{path}, line {row.line}: {error}.")
        except UnmatchedError as error:
            problems.add_unmatched(f"Line {row.line}: {name or 'an empty name'}", error)
    beaten = outmatched({match for _, match, _ in found})
    for row, match, _ in found:
        if match in beaten:
            problems.add_unmatched(_cell(row, _CLIP), UnmatchedError(f"is not {match.origin}, which another name fits"))
        elif match.frame_index is not None:
            problems.impossible.append(f"{path}, line {row.line}: ratings are of whole clips, not of frames.")
    return [(row, m.clip_id, rating) for row, m, rating in found if m not in beaten and m.frame_index is None]


def _rating(row: Row, counted: bool) -> _Rating:
    said, count = _cell(row, _PRESENT).lower(), _count(_cell(row, _COUNT))
    present = _VERDICTS.get(said)
    if present is None and (number := _count(said)) is not None:
        present, count = number > 0, number if counted and count is None else count
    if present and count == 0:
        raise ValueError("it has B-lines, and a count of 0")
    # Some raters call a clip with one or two B-lines negative, so a count does not overrule a verdict.
    return _Rating(
        count > 0 if present is None and count is not None else present, count, _number(_cell(row, _SEVERITY))
    )


def _count(text: str) -> int | None:
    if (number := _number(text)) is not None and not number.is_integer():
        raise ValueError(f"{text!r} is not a whole number")
    return None if number is None else int(number)


def _number(text: str) -> float | None:
    if text.lower() in _BLANKS:
        return None
    if (
        not re.fullmatch(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text)
        or (number := float(text.replace(",", "."))) >= _LARGEST
    ):
        raise ValueError(f"{text!r} is not a rating; B-lines are yes, no or a count, and severity is a number from 0")
    return number


def _cell(row: Row, headings: tuple[str, ...]) -> str:
    return next((row.cells[heading] for heading in headings if row.cells.get(heading)), "")
