"""From the sheets of a table of counts to its entries: each cell of counts, with its patient, visit, zone and rater."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise, zip_longest
from typing import NamedTuple

from lusdata.errors import LusError
from lusdata.identity.zones import parse_zone
from lusdata.labels.count_tables.headings import Role, TableHeader, find_header, rater_in, role_of, visit_in
from lusdata.spreadsheets import HEADER_WITHIN_ROWS, Sheet

EXAMPLE = """A table of counts looks like:
  Patient,Date,Visit,R1,R2,R3,R4,L1,L2,L3,L4
  0042,2026-03-01,pre,3,2-3,>10,white lung,60%,n/a,0,1
or
  Patient,Date,Visit,Zone,B-lines
  0042,2026-03-01,pre,R1,3"""

_DITTO = ('"', "''", "〃", "\u201d")
_SUMMARY = re.compile(r"((grand|sub|right|left) ?)?(totals?|sum|mean|average|median)( .*)?|sd|.* total", re.IGNORECASE)
_PATIENT_ABOVE = re.compile(
    r"(?:(?:patient|pat|pt|subject|mrn|id|no|nr|number)(?![a-z])[ .:#]*)+(?<=[ .:#])([^\s,;]*\d[^\s,;]*).*", re.I
)
_MOST_ROWS_FOR_A_GAP = 10
"""In a column that otherwise repeats its values, fewer gaps than one in so many rows are slips."""


class Place(NamedTuple):
    """Where the user finds a row."""

    sheet: str
    """Empty unless several sheets were read."""
    unit: str
    """`row`, or `column` in a table that lies on its side."""
    number: int


class Listing(defaultdict[str, list[Place]]):
    """For each message about a table, the rows that it applies to."""

    def __init__(self) -> None:
        super().__init__(list)

    def lines(self) -> Iterator[tuple[str, str]]:
        """Such as `Rows 4-11, 20:`, and the cause."""
        for cause, places in self.items():
            for (sheet, unit), some in groupby(sorted(set(places)), lambda place: place[:2]):
                numbers = [place.number for place in some]
                runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
                spans = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
                where = f"{unit.capitalize()}{'s' * (len(numbers) > 1)} {spans}"
                yield f"{where} of `{sheet}`:" if sheet else f"{where}:", cause

    def sentences(self) -> list[str]:
        return [f"{where} {cause}." for where, cause in self.lines()]


class Visit(NamedTuple):
    """A visit as the table names it."""

    patient: str
    date: str
    words: tuple[str, ...]
    """Such as `pre`, `visit 2` or `08:30`."""


class Entry(NamedTuple):
    place: Place
    visit: Visit
    zone: str
    rater: str | None
    """Empty if the table names no raters. None if it does, but not this one."""
    cell: str
    as_percent: bool


@dataclass
class CountTable:
    entries: list[Entry] = field(default_factory=list)
    totals: dict[Place, str] = field(default_factory=dict)
    """Each row's total, if the table has one column of totals beside its zones."""
    unread: list[str] = field(default_factory=list)
    """The columns and sheets that were passed over."""


def has_counts(rows: list[list[str]]) -> bool:
    """Whether a sheet that begins with these rows is a table of counts."""
    return _rows_and_header(Sheet("", list(enumerate(rows)))) is not None


def read_table(sheets: Sequence[Sheet], how_many_known: Callable[[set[str]], int]) -> CountTable:
    """`how_many_known` counts the patients among some ids, by which the best of several columns of ids is chosen."""
    table, found = CountTable(), [(sheet.title, _rows_and_header(sheet)) for sheet in sheets if sheet.rows]
    if not any(layout for _, layout in found):
        raise LusError(
            "Nothing was imported: the table has no header row that lus knows.",
            "{}\nTo rate single clips, name each under `file`, beside `B-lines`.",
            EXAMPLE,
        )
    several = sum(layout is not None for _, layout in found) > 1
    for title, layout in found:
        if layout is None:
            table.unread.append(f"the sheet `{title}`")
            continue
        unit, rows, header = layout
        if header.alike:
            raise LusError(
                f"Nothing was imported: the heading `{header.alike[0]}` means the same as another.",
                "Tell such columns apart, as in `R1 pre` and `R1 post`, or `R1 rater A` and `R1 rater B`.\n{}",
                EXAMPLE,
            )
        # In a CSV file, a comma too many moves each later count into the next zone.
        if not title and (long := [line for line, cells in rows[header.end :] if any(cells[len(header.headings) :])]):
            raise LusError(
                f"Nothing was imported: {unit} {long[0]} has more values than there are columns.",
                "Put quotes around any value that holds the separator, or give its column a heading.",
            )
        _read_sheet(table, Place(title if several else "", unit, 0), rows, header, how_many_known)
    return table


def _rows_and_header(sheet: Sheet) -> tuple[str, list[tuple[int, list[str]]], TableHeader] | None:
    """`row` or `column`, the sheet's rows, and its header. A sheet with headings down its side is transposed."""
    top = [cells for _, cells in sheet.rows[: 2 * HEADER_WITHIN_ROWS]]
    headings = [next(filter(None, cells), "") for cells in top]
    roles, zones = list(map(role_of, headings)), [text for text in headings if _names_a_zone(text)]
    if Role.PATIENT in roles and len(zones) > 1:
        ids = list(filter(None, top[roles.index(Role.PATIENT)]))[1:]
        if len(ids) > 1 and not any(role_of(text) or _names_a_zone(text) for text in ids):
            start = next(number for number, role in enumerate(roles) if role)
            columns = map(list, zip_longest(*(cells for _, cells in sheet.rows[start:]), fillvalue=""))
            # What stands beside `Zone` heads a column of counts, as `pre` does.
            turned = [["Visit" if role_of(cell) is Role.ZONE else cell for cell in cells] for cells in columns]
            if header := find_header(turned):
                return "column", list(enumerate(turned, 1)), header
    return ("row", sheet.rows, header) if (header := find_header(top)) else None


def _names_a_zone(text: str) -> bool:
    """A bare number may as well be a patient's."""
    return not text.isdecimal() and parse_zone(text) is not None


def _read_sheet(
    table: CountTable,
    sheet: Place,
    rows: list[tuple[int, list[str]]],
    header: TableHeader,
    how_many_known: Callable[[set[str]], int],
) -> None:
    width = len(header.headings)
    body = list(_body(rows, header))
    patients = header.roles.get(Role.PATIENT, [width])
    patient = max(patients, key=lambda index: how_many_known({cells[index] for _, cells in body}))
    date, zone, rater = (header.roles.get(role, [None])[0] for role in (Role.DATE, Role.ZONE, Role.RATER))
    visits, totals = header.roles.get(Role.VISIT, []), header.roles.get(Role.TOTAL, [])
    keys = sorted(index for index in (patient, date, zone, rater, *visits) if index is not None)
    read = {*keys, *totals, *(column.index for column in header.counts)}
    named = {index: heading for index, heading in enumerate(header.headings) if heading}
    table.unread += [f"`{heading}`" for index, heading in named.items() if index not in read]
    unnamed = {n for _, cells in rows[header.end :] for n, cell in enumerate(cells) if cell and n not in named}
    table.unread += [f"column {index + 1}, which has no heading" for index in sorted(unnamed)]
    fill_down([cells for _, cells in body], [index for index in keys if index not in (zone, width)])
    raters = {cells[rater] for _, cells in body} - {""} if rater is not None else set()
    only_rater = None if len(raters) > 1 else min(raters, default=rater_in(sheet.sheet))
    # Under `Week`, a 2 is not the second visit.
    units = ["".join(re.findall(r"(?i)^(?:week|month|day)\b", header.headings[index])) for index in visits]
    of_sheet = visit_in(sheet.sheet)
    for line, cells in body:
        place = sheet._replace(number=line)
        words = [
            f"{unit} {cells[i]}" if cells[i].isdecimal() else cells[i] for unit, i in zip(units, visits, strict=True)
        ]
        said = (*(word.strip() for word in words if word), *of_sheet)
        visit = Visit(cells[patient], "" if date is None else cells[date], said)
        row_zone, row_rater = "" if zone is None else cells[zone], "" if rater is None else cells[rater]
        for column in header.counts:
            its_visit = visit._replace(words=(*said, *column.visit)) if column.visit else visit
            name = column.rater or row_rater or only_rater
            table.entries.append(
                Entry(place, its_visit, column.zone or row_zone, name, cells[column.index], column.as_percent)
            )
        if len(totals) == 1 and zone is None and len({(one.visit, one.rater) for one in header.counts}) == 1:
            table.totals[place] = cells[totals[0]]


def _body(rows: list[tuple[int, list[str]]], header: TableHeader) -> Iterator[tuple[int, list[str]]]:
    """The rows under the header, without its repeats and without totals.

    Each gets one more cell, for a patient who is named in a row of their own, as `Patient 0042`.
    """
    width, patient, waiting = len(header.headings), "", ""
    repeats = [cells[:width] + [""] * (width - len(cells)) for _, cells in rows[max(header.end - 2, 0) : header.end]]
    keys = [
        index for role, indices in header.roles.items() if role not in (Role.TOTAL, Role.RATER) for index in indices
    ]
    in_column = header.roles.get(Role.PATIENT, [])
    summaries = set(filter(_SUMMARY.fullmatch, {cell for _, cells in rows for cell in cells}))
    for number, (line, given) in enumerate(rows):
        cells = given[:width] + [""] * (width - len(given))
        values = list(dict.fromkeys(filter(None, given)))
        named = _PATIENT_ABOVE.fullmatch(" ".join(values)) if len(values) <= 2 else None
        if named and (len(values) == 1 or not in_column):
            patient = waiting = named[1]
        elif (
            number < header.end or cells in repeats or (summaries and any(cells[index] in summaries for index in keys))
        ):
            continue
        elif (
            len(values) == 1 and in_column and cells[in_column[0]] and cells.count(values[0]) > 2 and len(values[0]) > 2
        ):
            waiting = values[0]  # It is merged across the table, and too long for a row of equal counts.
        else:
            for index in in_column:
                cells[index] = cells[index] or waiting
            waiting = ""
            yield line, [*cells, patient]


def fill_down(rows: list[list[str]], columns: Iterable[int]) -> None:
    """Give an empty cell the value above it, as long as nothing to its left has changed.

    Each row ends with one more cell, for a patient who is named above it.
    """
    changed = [False, *(cells[-1] != above[-1] for above, cells in pairwise(rows))]
    for index in columns:
        values = [cells[index] for cells in rows]
        repeats = any(above == value for above, value in pairwise(values) if value and value not in _DITTO)
        has_slips = repeats and values.count("") * _MOST_ROWS_FOR_A_GAP < len(values)
        for number, (above, cells) in enumerate(pairwise(rows), 1):
            if cells[index] in _DITTO or not (cells[index] or changed[number] or has_slips):
                cells[index] = above[index]
            changed[number] |= cells[index] != above[index]
