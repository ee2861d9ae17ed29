"""Reading a clinical spreadsheet as it was saved: finding its header, and its column of patients' ids."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from pathlib import Path

from lusdata.errors import LusError
from lusdata.identity.names import words
from lusdata.labels.count_tables.entries import Place
from lusdata.labels.count_tables.headings import Role, role_of
from lusdata.labels.count_tables.matching import Study
from lusdata.spreadsheets import HEADER_WITHIN_ROWS, column_name, read_sheets
from lusdata.study.clinical_columns import is_date

EXAMPLE = """A clinical table looks like:
  Patient,Date,UF volume (L),Weight pre (kg),Weight post (kg)
  0042,2026-03-01,2.4,74.1,71.8"""

_SUGGESTS_ID = re.compile(r"pa[tcz]|hosp|mrn|(^|_)id($|_)", re.IGNORECASE)
_SHORTEST_SURE_ID = 4
"""A shorter one may be an age or a row's number."""


@dataclass
class ClinicalTable:
    """The sheets of one file that have the same headings."""

    path: Path
    headings: list[str]
    numbers: set[str] = field(default_factory=set)
    """As in `Sheet`."""
    places: list[Place] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)

    def column(self, index: int) -> list[str]:
        return [cells[index] for cells in self.rows]


def read_tables(path: Path, study: Study) -> tuple[list[ClinicalTable], list[str]]:
    """The file's tables, and a note on each sheet that was not read."""
    notes = []
    tables: dict[tuple[str, ...], ClinicalTable] = {}
    sheets = [sheet for sheet in read_sheets(path, lambda rows: _header(study, rows) is not None) if sheet.rows]
    for sheet in sheets:
        if (header := _header(study, [cells for _, cells in sheet.rows])) is None:
            notes.append(f"Not read: the sheet `{sheet.title}` of {path.name}, which names no patients.")
            continue
        end, headings = header
        width = max(len(cells) for _, cells in sheet.rows[end - 1 :]) if sheet.title else len(headings)
        headings += [""] * (width - len(headings))
        table = tables.setdefault(tuple(map(column_name, headings)), ClinicalTable(path, headings))
        table.numbers.update(sheet.numbers)
        for line, cells in sheet.rows[end:]:
            if cells != sheet.rows[end - 1][1]:  # Tables that were pasted together repeat their header.
                table.places.append(Place(sheet.title if len(sheets) > 1 else "", "row", line))
                table.rows.append(cells + [""] * (width - len(cells)))
    if not tables:
        problem = f"{path} has no header row with a column of patients' ids, such as `Patient` or `MRN`."
        raise LusError(problem, "{}", EXAMPLE)
    return list(tables.values()), notes


def _header(study: Study, rows: Sequence[list[str]]) -> tuple[int, list[str]] | None:
    """The index of the first row of data, and the headings. A title row is known by its fewer cells."""
    top = [(n, cells) for n, cells in enumerate(rows[:HEADER_WITHIN_ROWS]) if len(set(cells) - {""}) > 1]
    named = [(n, cells) for n, cells in top if Role.PATIENT in map(role_of, cells)]
    if not (candidates := named or [(n, cells) for n, cells in top if _is_text(cells)]):
        return None
    number, headings = max(candidates, key=lambda row: len(set(row[1]) - {""}))
    body = rows[number + 1 :]
    if not named and id_column(study, headings, body) is None:
        return None
    below = list(zip_longest(headings, body[0] if body else [], fillvalue=""))
    if body and _is_text(body[0]) and any(role_of(up) is Role.PATIENT and low in ("", up) for up, low in below):
        # A second row has units, or `pre` and `post` under a merged heading.
        groups: Iterator[str] = accumulate([up for up, _ in below], lambda left, up: up or left)
        joined = (
            up if {*words(low)} <= {*words(up)} and low != "%" else f"{over} {low}"
            for over, (up, low) in zip(groups, below, strict=True)
        )
        return number + 2, [heading.strip() for heading in joined]
    return number + 1, list(headings)


def id_column(study: Study, headings: Sequence[str], rows: Sequence[list[str]]) -> int | None:
    """The column with the most known ids. Unless its heading suggests patients, only a long id counts."""
    found: list[tuple[bool, int, int]] = []
    for index, heading in enumerate(headings):
        is_named = role_of(heading) is Role.PATIENT
        if is_named or not any(entry[0] for entry in found):
            shortest = 1 if is_named or _SUGGESTS_ID.search(column_name(heading)) else _SHORTEST_SURE_ID
            ids = {cells[index] for cells in rows if index < len(cells) and len(cells[index]) >= shortest}
            if known := study.how_many_known(ids):
                found.append((is_named, known, -index))
    return -max(found)[2] if found else None


def _is_text(cells: Sequence[str]) -> bool:
    return not any(re.fullmatch(r"[\d\W]*\d[\d\W]*", cell) or is_date(cell) for cell in cells)
