"""Joining clinical tables to treatments by the hospital's id and the date. Neither is carried over."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from lusdata.advice import Option
from lusdata.errors import LusError
from lusdata.identity.treatments import Scans
from lusdata.identity.visit_names import phase_of
from lusdata.labels.count_tables.entries import Listing, Visit, fill_down
from lusdata.labels.count_tables.headings import Role, role_of
from lusdata.labels.count_tables.matching import NoMatchError, Study, with_excel_day
from lusdata.manifests.schemas import Phase
from lusdata.spreadsheets import HEADER_WITHIN_ROWS, column_name
from lusdata.study.clinical_columns import Reason, Value, analysis_name, decimal_mark, is_date, read_column, unambiguous
from lusdata.study.clinical_tables import EXAMPLE, ClinicalTable, id_column, read_tables
from lusdata.study.results import ClinicalJoin
from lusdata.wording import count

Owner = tuple[str, int | None]
"""A patient and the number of a treatment, or None for all their treatments."""

_COUNTS_TREATMENTS = re.compile(r"((dialysis|hd)_)?(visit|session|treatment)(_(no|nr|num|number))?")


@dataclass(frozen=True)
class _Keys:
    """The columns that say whose a row is."""

    patient: int
    date: int | None = None
    number: int | None = None
    phase: int | None = None

    @property
    def when(self) -> int | None:
        """The column that says which treatment a row is of. With none, a row is of all its patient's treatments."""
        return self.number if self.date is None else self.date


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
        tables = []
        for path in paths:
            in_file, notes = read_tables(path, self._study)
            tables += in_file
            self._notes += notes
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
            columns=self._columns,
            numeric=tuple(self._numeric),
            left_out=self._left_out,
            rows=self._rows,
            joined_rows=self._joined,
            treatments_without_row=without,
            problems=tuple(self._problems),
            notes=tuple(self._notes),
        )

    def _join(self, table: ClinicalTable) -> None:
        width, name = len(table.headings), table.path.name
        if (patient := id_column(self._study, table.headings, table.rows)) is None:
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
        alone = ", each to all of its patient's treatments" if keys.when is None else ""
        self._notes.append(f"Joined {joined:,} of {count(len(table.rows), 'row')} in {name} by {by}{alone}.")
        self._problems += (f"{name}: {sentence}" for sentence in problems.sentences())

    def _keys(self, table: ClinicalTable, patient: int) -> _Keys:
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

    def _how_many_fit(self, table: ClinicalTable, keys: _Keys) -> int:
        return sum(not isinstance(found, NoMatchError) for found in self._owners(table, keys))

    def _owners(self, table: ClinicalTable, keys: _Keys) -> Iterator[Owner | NoMatchError]:
        if keys.when is None:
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
        for visit, when in zip(visits, table.column(keys.when), strict=True):
            if not when and visit.patient:
                yield NoMatchError(f"it has no {'number' if keys.date is None else 'date'}")
            elif isinstance(found := matches[visit], Scans):
                number = self._treatment_of.get((found.patient_id, found.visit))
                yield (found.patient_id, number) if number else NoMatchError("its scans are not among those scored")
            else:
                yield found

    def _carried(
        self, table: ClinicalTable, keys: _Keys, owners: Mapping[int, Owner], problems: Listing
    ) -> dict[tuple[str, str, bool], dict[int, Value]]:
        """For each harmless column, by its name, its heading and whether it holds numbers: the value in each row."""
        # Rows that found no scan still show what a column holds. A row of totals names no patient.
        whose = self._study.patients(table.column(keys.patient))
        rows = [row for row, one in enumerate(whose) if isinstance(one, str) or row in owners]
        patients = [str(whose[row]) for row in rows]
        others = (n for n in range(len(table.headings)) if n not in (keys.patient, keys.date, keys.phase))
        columns = {n: [table.rows[row][n] for row in rows] for n in others}
        self._left_out[table.headings[keys.patient]] = Reason.ID
        if keys.date is not None:
            self._left_out[table.headings[keys.date]] = Reason.DATE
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
                full_name = name + end
                while (full_name, heading, column.numeric) in carried:
                    full_name += "_again"
                carried[full_name, heading, column.numeric] = dict(zip(rows, values, strict=True))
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
                full_name = self._free_name(f"{name}_{phase}" if phase else name)
                self._columns[full_name] = f"{heading}, {phase}" if phase else heading
                self._numeric += [full_name] * numeric
                for owner, rows in rows_of.items():
                    for row in rows:
                        if (value := values[row]) is not None and (not phase or phases[row] == phase):
                            self._values[owner][full_name] = value

    def _free_name(self, name: str) -> str:
        name = f"clinical_{name}" if name in self._taken else name
        names = (name, *(f"{name}_{number}" for number in range(2, len(self._columns) + 3)))
        return next(one for one in names if one not in self._columns)


def _has_runs_of_gaps(ids: Sequence[str]) -> bool:
    """Whether each id stands only in its patient's first row. Otherwise a gap is a slip, and may be anyone's."""
    return 4 * ids.count("") >= len(ids) and not any(above == below for above, below in pairwise(ids) if below)


def _mostly_dates(cells: Iterable[str]) -> bool:
    sample = list(dict.fromkeys(filter(None, cells)))[:HEADER_WITHIN_ROWS]
    return 2 * sum(is_date(with_excel_day(cell)) for cell in sample) > len(sample)


def _tells_rows_apart(table: ClinicalTable, index: int, keys: tuple[int, int]) -> bool:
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
