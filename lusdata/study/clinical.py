"""Joining clinical tables to treatments by the hospital's id and the date. Neither is carried over."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, zip_longest
from pathlib import Path

from lusdata.advice import Option
from lusdata.errors import LusError
from lusdata.identity.names import words
from lusdata.identity.treatments import Scans
from lusdata.identity.visit_names import phase_of
from lusdata.labels.count_tables.entries import Listing, Place, Visit, fill_down
from lusdata.labels.count_tables.headings import Role, role_of
from lusdata.labels.count_tables.matching import NoMatchError, Study, with_excel_day
from lusdata.manifests.schemas import Phase
from lusdata.spreadsheets import HEADER_WITHIN_ROWS, column_name, read_sheets
from lusdata.study.clinical_columns import Reason, Value, analysis_name, decimal_mark, is_date, read_column, unambiguous
from lusdata.study.results import ClinicalJoin
from lusdata.wording import count

EXAMPLE = """A clinical table looks like:
  Patient,Date,UF volume (L),Weight pre (kg),Weight post (kg)
  0042,2026-03-01,2.4,74.1,71.8"""

Owner = tuple[str, int | None]
"""A patient and the number of a treatment, or None for all their treatments."""

_SUGGESTS_ID = re.compile(r"pa[tcz]|hosp|mrn|(^|_)id($|_)", re.IGNORECASE)
_SHORTEST_SURE_ID = 4
"""A shorter one may be an age or a row's number."""
_COUNTS_TREATMENTS = re.compile(r"((dialysis|hd)_)?(visit|session|treatment)(_(no|nr|num|number))?")


@dataclass
class _Table:
    """The sheets of one file that have the same headings."""

    path: Path
    headings: list[str]
    numbers: set[str] = field(default_factory=set)
    """As in `Sheet`."""
    places: list[Place] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)

    def column(self, index: int) -> list[str]:
        return [cells[index] for cells in self.rows]


@dataclass(frozen=True)
class _Keys:
    """The columns that say whose a row is."""

    patient: int
    date: int | None = None
    number: int | None = None
    phase: int | None = None


class ClinicalValues:
    """The values of clinical tables, by treatment. `treatment_of` has the number for each patient and visit."""

    def __init__(
        self, study: Study, treatment_of: Mapping[tuple[str, str], int], *, keep: Iterable[str], taken: Collection[str]
    ) -> None:
        self._study, self._treatment_of, self._taken = study, treatment_of, taken
        self._keep = {analysis_name(name): name for name in keep}
        self._values: dict[Owner, dict[str, float | str]] = defaultdict(dict)
        self._columns: dict[str, str] = {}
        self._numeric: list[str] = []
        self._left_out: dict[str, str] = {}
        self._notes: list[str] = []
        self._problems: list[str] = []
        self._rows = self._joined = 0

    def read(self, paths: Sequence[Path]) -> None:
        tables = [table for path in paths for table in self._tables(path)]
        headings = {analysis_name(heading) for table in tables for heading in table.headings}
        if unknown := [name for plain, name in self._keep.items() if plain not in headings]:
            remedy = f"Give {{}} one of {', '.join(sorted(headings))}."
            raise LusError(f"The clinical table has no column called {unknown[0]!r}.", remedy, Option("keep"))
        for table in tables:
            self._join(table)

    def has_row(self, patient_id: str, treatment: int) -> bool:
        """Whether a row is about this very treatment."""
        return (patient_id, treatment) in self._values

    def of(self, patient_id: str, treatment: int) -> dict[str, float | str]:
        return self._values.get((patient_id, None), {}) | self._values.get((patient_id, treatment), {})

    def outcome(self, treatments: Iterable[Owner]) -> ClinicalJoin:
        by_treatment = any(number for _, number in self._values)
        without = sum((p, number if by_treatment else None) not in self._values for p, number in treatments)
        return ClinicalJoin(
            *(self._columns, tuple(self._numeric), self._left_out, self._rows, self._joined, without),
            *(tuple(self._problems), tuple(self._notes)),
        )

    def _tables(self, path: Path) -> list[_Table]:
        tables: dict[tuple[str, ...], _Table] = {}
        sheets = [sheet for sheet in read_sheets(path, lambda rows: self._header(rows) is not None) if sheet.rows]
        for sheet in sheets:
            if (header := self._header([cells for _, cells in sheet.rows])) is None:
                self._notes.append(f"Not read: the sheet `{sheet.title}` of {path.name}, which names no patients.")
                continue
            end, headings = header
            width = max(len(cells) for _, cells in sheet.rows[end - 1 :]) if sheet.title else len(headings)
            headings += [""] * (width - len(headings))
            table = tables.setdefault(tuple(map(column_name, headings)), _Table(path, headings))
            table.numbers.update(sheet.numbers)
            for line, cells in sheet.rows[end:]:
                if cells != sheet.rows[end - 1][1]:  # Tables that were pasted together repeat their header.
                    table.places.append(Place(sheet.title if len(sheets) > 1 else "", "row", line))
                    table.rows.append(cells + [""] * (width - len(cells)))
        if not tables:
            problem = f"{path} has no header row with a column of patients' ids, such as `Patient` or `MRN`."
            raise LusError(problem, "{}", EXAMPLE)
        return list(tables.values())

    def _header(self, rows: Sequence[list[str]]) -> tuple[int, list[str]] | None:
        """How many rows there are down to the header's last, and the headings. Titles have fewer cells than it has."""
        top = [(n, cells) for n, cells in enumerate(rows[:HEADER_WITHIN_ROWS]) if len(set(cells) - {""}) > 1]
        named = [(n, cells) for n, cells in top if Role.PATIENT in map(role_of, cells)]
        if not (candidates := named or [(n, cells) for n, cells in top if _is_text(cells)]):
            return None
        number, headings = max(candidates, key=lambda row: len(set(row[1]) - {""}))
        body = rows[number + 1 :]
        if not named and self._id_column(headings, body) is None:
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

    def _id_column(self, headings: Sequence[str], rows: Sequence[list[str]]) -> int | None:
        """The column with the most known ids. Unless its heading suggests patients, only a long id counts."""
        found: list[tuple[bool, int, int]] = []
        for index, heading in enumerate(headings):
            is_named = role_of(heading) is Role.PATIENT
            if is_named or not any(entry[0] for entry in found):
                shortest = 1 if is_named or _SUGGESTS_ID.search(column_name(heading)) else _SHORTEST_SURE_ID
                ids = {cells[index] for cells in rows if index < len(cells) and len(cells[index]) >= shortest}
                if known := self._study.how_many_known(ids):
                    found.append((is_named, known, -index))
        return -max(found)[2] if found else None

    def _join(self, table: _Table) -> None:
        width, name = len(table.headings), table.path.name
        if (patient := self._id_column(table.headings, table.rows)) is None:
            raise LusError(
                f"No id in {table.path} is that of a patient here.",
                "Its column `Patient` needs the ids that the scanner has, or the pseudonyms.\n{}",
                EXAMPLE,
            )
        keys, problems = self._keys(table, patient), Listing()
        owners: dict[int, Owner] = {}
        for row, found in enumerate(self._owners(table, keys)):
            if any(table.rows[row][width:]):
                found = NoMatchError("it has more values than there are columns; quote any that hold the separator")
            if isinstance(found, NoMatchError):
                problems[f"not joined, since {found}"].append(table.places[row])
            else:
                owners[row] = found
        carried = self._carried(table, keys, owners, problems)
        phases = {row: phase_of(table.rows[row][keys.phase]) for row in owners} if keys.phase is not None else {}
        rows_of: dict[Owner, list[int]] = defaultdict(list)
        for row, owner in owners.items():
            rows_of[owner].append(row)
        for owner, rows in list(rows_of.items()):
            if _contradict(carried.values(), rows, phases):
                what = "the same treatment" if owner[1] else "the same patient, with no date,"
                problems[f"not joined, since rows of {what} differ"] += (
                    table.places[row] for row in rows_of.pop(owner)
                )
        self._store(carried, rows_of, phases)
        joined = sum(map(len, rows_of.values()))
        self._rows, self._joined = self._rows + len(table.rows), self._joined + joined
        by = " and ".join(f"`{table.headings[n]}`" for n in (keys.patient, keys.date, keys.number) if n is not None)
        alone = ", each to all of its patient's treatments" * (keys.date is keys.number is None)
        self._notes.append(f"Joined {joined:,} of {count(len(table.rows), 'row')} in {name} by {by}{alone}.")
        self._problems += (f"{name}: {sentence}" for sentence in problems.sentences())

    def _keys(self, table: _Table, patient: int) -> _Keys:
        """The columns that identify a row. Of several columns of dates, the one that fits the scans is taken."""
        others = [index for index in range(len(table.headings)) if index != patient]
        named = [index for index in others if role_of(table.headings[index]) is Role.DATE]
        dates = named or [index for index in others if _mostly_dates(table.column(index))]
        fits = {
            date: len(dates) == len(named) == 1 or self._how_many_fit(table, _Keys(patient, date)) for date in dates
        }
        date = max(dates, key=fits.__getitem__, default=None)
        if date is not None and not named:
            patients = [one for one in self._study.patients(table.column(patient)) if isinstance(one, str)]
            if not fits[date] or (len(set(patients)) == len(patients) > 2 * fits[date]):
                date = None
        numbered = [n for n in others if _COUNTS_TREATMENTS.fullmatch(column_name(table.headings[n]))]
        number = next((n for n in numbered if date is None and re.search(r"\d", "".join(table.column(n)))), None)
        when = date if number is None else number
        if when is None:
            return _Keys(patient)
        padded = [[*cells, ""] for cells in table.rows]
        phase = next((n for n in others if _tells_rows_apart(table, n, (patient, when))), None)
        is_written_once = {patient: _has_runs_of_gaps(table.column(patient)), when: phase is not None}
        fill_down(padded, sorted(index for index, once in is_written_once.items() if once))
        table.rows = [cells[:-1] for cells in padded]
        return _Keys(patient, date, number, phase)

    def _how_many_fit(self, table: _Table, keys: _Keys) -> int:
        return sum(not isinstance(found, NoMatchError) for found in self._owners(table, keys))

    def _owners(self, table: _Table, keys: _Keys) -> Iterator[Owner | NoMatchError]:
        if keys.date is keys.number is None:
            patients = self._study.patients(table.column(keys.patient))
            yield from ((found, None) if isinstance(found, str) else found for found in patients)
            return
        visits = [
            Visit(
                cells[keys.patient],
                "" if keys.date is None else cells[keys.date],
                tuple(cells[index] for index in (keys.number, keys.phase) if index is not None and cells[index]),
            )
            for cells in table.rows
        ]
        matches = self._study.match_treatments(dict.fromkeys(visits))
        for visit, when in zip(visits, table.column(keys.number or 0 if keys.date is None else keys.date), strict=True):
            if not when and visit.patient:
                yield NoMatchError(f"it has no {'number' if keys.date is None else 'date'}")
            elif isinstance(found := matches[visit], Scans):
                number = self._treatment_of.get((found.patient_id, found.visit))
                yield (found.patient_id, number) if number else NoMatchError("its scans are not among those scored")
            else:
                yield found

    def _carried(
        self, table: _Table, keys: _Keys, owners: Mapping[int, Owner], problems: Listing
    ) -> dict[tuple[str, str, bool], dict[int, Value]]:
        """For each harmless column, by its name, its heading and whether it holds numbers: the value in each row."""
        # Rows that found no scan still show what a column holds. A row of totals names no patient.
        whose = self._study.patients(table.column(keys.patient))
        rows = [row for row, one in enumerate(whose) if isinstance(one, str) or row in owners]
        patients = [str(whose[row]) for row in rows]
        columns = {n: [table.rows[row][n] for row in rows] for n in range(len(table.headings))}
        self._left_out[table.headings[keys.patient]] = Reason.ID
        if keys.date is not None:
            self._left_out[table.headings[keys.date]] = Reason.DATE
        for index in {keys.patient, keys.date, keys.phase} - {None}:
            del columns[index or 0]
        mark = decimal_mark(set().union(*columns.values()) - table.numbers)
        carried = {}
        for index, cells in columns.items():
            if not (name := analysis_name(heading := table.headings[index])):
                self._left_out |= {f"column {index + 1}": "as it has no heading"} if any(cells) else {}
                continue
            plain = [unambiguous(cell) if cell in table.numbers else cell for cell in cells]
            column = read_column(
                heading, plain, patients, is_id_of=self._study.is_id_of, usual_mark=mark, keep=name in self._keep
            )
            if isinstance(column, Reason):
                self._left_out[heading] = column
                continue
            for end, values in column.values.items():
                own = name + end
                while (own, heading, column.numeric) in carried:
                    own += "_again"
                carried[own, heading, column.numeric] = dict(zip(rows, values, strict=True))
            for number in column.unread:
                if rows[number] in owners:
                    cause = f"`{heading}` is left empty, since {cells[number]!r} is no number like the others"
                    problems[cause].append(table.places[rows[number]])
            self._notes += filter(None, [column.note])
        return carried

    def _store(
        self,
        carried: Mapping[tuple[str, str, bool], Mapping[int, Value]],
        rows_of: Mapping[Owner, Sequence[int]],
        phases: Mapping[int, Phase | None],
    ) -> None:
        """Where a treatment has a row for pre and one for post, a column in which they differ becomes two."""
        for owner in rows_of:
            self._values.setdefault(owner, {})
        for (name, heading, numeric), values in carried.items():
            is_split = bool(phases) and any(_contradict([values], rows, {}) for rows in rows_of.values())
            for phase in Phase if is_split else [None]:
                own = self._free_name(f"{name}_{phase}" if phase else name)
                self._columns[own] = f"{heading}, {phase}" if phase else heading
                self._numeric += [own] * numeric
                for owner, rows in rows_of.items():
                    for row in rows:
                        if (value := values[row]) is not None and (not phase or phases[row] == phase):
                            self._values[owner][own] = value

    def _free_name(self, name: str) -> str:
        name = f"clinical_{name}" if name in self._taken else name
        names = (name, *(f"{name}_{number}" for number in range(2, len(self._columns) + 3)))
        return next(one for one in names if one not in self._columns)


def _is_text(cells: Sequence[str]) -> bool:
    return not any(re.fullmatch(r"[\d\W]*\d[\d\W]*", cell) or is_date(cell) for cell in cells)


def _has_runs_of_gaps(ids: Sequence[str]) -> bool:
    """Whether each id stands only in its patient's first row. Otherwise a gap is a slip, and may be anyone's."""
    return 4 * ids.count("") >= len(ids) and not any(above == own for above, own in pairwise(ids) if own)


def _mostly_dates(cells: Iterable[str]) -> bool:
    sample = list(dict.fromkeys(filter(None, cells)))[:HEADER_WITHIN_ROWS]
    return 2 * sum(is_date(with_excel_day(cell)) for cell in sample) > len(sample)


def _tells_rows_apart(table: _Table, index: int, keys: tuple[int, int]) -> bool:
    """Whether the column says `pre` or `post` of its row, and not of a transplant or of the dilution."""
    cells = table.column(index)
    if not any(cells) or not all(phase_of(cell) for cell in cells if cell):
        return False
    repeats = len({(row[keys[0]], row[keys[1]]) for row in table.rows}) <= len(table.rows) * 2 / 3
    return repeats or role_of(table.headings[index]) in (Role.VISIT, Role.DATE)


def _contradict(
    columns: Iterable[Mapping[int, Value]], rows: Sequence[int], phases: Mapping[int, Phase | None]
) -> bool:
    """Whether two of these rows, which are not one of pre and one of post, have different values in a column."""
    if len(rows) < 2:
        return False
    groups = ([row for row in rows if phases.get(row) in (phase, None)] for phase in Phase)
    columns = list(columns)
    return any(len({values[row] for row in group} - {None}) > 1 for group in groups for values in columns)
