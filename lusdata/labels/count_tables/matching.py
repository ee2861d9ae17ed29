"""Finding the patient and the visit that a table's row means. Real ids and dates are only read here, never stored."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from lusdata.identity.key import open_key
from lusdata.identity.patient_ids import PatientIds
from lusdata.identity.treatments import Scans, bare_name, treatments_of, visits_by_patient
from lusdata.identity.visit_names import DateOrder, VisitName, date_order, phase_of
from lusdata.labels.count_tables.entries import Visit
from lusdata.manifests.schemas import SUBJECTS, Phase
from lusdata.manifests.table import plain_rows
from lusdata.wording import count
from lusdata.workspace.workspace import Workspace

_NEAR_S = 2 * 3600
"""A time that was noted at the bedside is within this of the scanner's. A session of dialysis is longer."""
_EXCEL_DAY = re.compile(r"([3-6]\d{4})([.,]\d+)?")
_EXCEL_EPOCH = date(1899, 12, 30)
_PATIENT_WORD = re.compile(r"^(patient|pat|pt|subject|mrn|id|no)?[ .:#]*", re.IGNORECASE)


class NoMatchError(Exception):
    """The message is a clause that says why."""


class _When(NamedTuple):
    """What a row says of its visit. `days` has its date for each order of day and month that fits."""

    days: dict[DateOrder, date]
    time_s: float | None
    phase: Phase | None
    name: tuple[str, ...]
    """Without words that any visit has: `visit 2` and `V2` are `2`."""

    @property
    def number(self) -> int | None:
        return int(self.name[0][:9]) if len(self.name) == 1 and self.name[0].isdecimal() else None


class Study:
    """The patients and visits of `clips`, which is the result of `known_clips`."""

    def __init__(self, workspace: Workspace, clips: pd.DataFrame) -> None:
        columns = ["clip_id", "patient_id", "source", "real_id"]
        subjects = workspace.read(SUBJECTS, columns) if workspace.has_private else SUBJECTS.rows()[columns]
        rows = clips[columns[:2]].merge(subjects.rename(columns={"patient_id": "alias"}), on="clip_id", how="left")
        ids = plain_rows(rows[["real_id", "alias", "patient_id", "source"]].drop_duplicates())
        self._ids = PatientIds(workspace, ((name, row[2], row[3] or "") for row in ids for name in row[:3]))
        self._has_private, self._clips = workspace.has_private, clips
        key = open_key(workspace) if len(subjects) else None
        self._visits = visits_by_patient(clips, {row[2]: key.date_shift(row[2]) for row in ids} if key else None)

    def with_clips(self) -> list[Scans]:
        """Every visit, after giving each its `clips`."""
        scans = {(one.patient_id, one.visit): one for visits in self._visits.values() for one in visits}
        best_first = self._clips.sort_values(["excluded", "n_frames", "clip_id"], ascending=[True, False, True])
        for patient_id, visit, clip_id, zone in plain_rows(best_first[["patient_id", "visit", "clip_id", "zone"]]):
            scans[patient_id, visit or ""].clips.append((clip_id, zone or ""))
        return list(scans.values())

    def how_many_known(self, ids: Iterable[str]) -> int:
        return sum(bool(self._ids.find(text)) for text in ids if text)

    def is_id_of(self, text: str, patient_id: str) -> bool:
        return patient_id in self._ids.find(text, zeros_may_be_lost=True)

    def patients(self, ids: Sequence[str]) -> list[str | NoMatchError]:
        """The patient for each of a table's ids."""
        zeros_may_be_lost = not any(text.lstrip("'=\"").startswith("0") for text in set(ids))
        found = {text: self._patient(text, zeros_may_be_lost) for text in set(ids)}
        return [found[text] for text in ids]

    def match(self, visits: Collection[Visit], rated: Collection[Visit]) -> dict[Visit, Scans | NoMatchError]:
        """Give it all of a table's visits at once, since each may show how the others are meant.

        `rated` are those that have a count.
        """
        found, by_patient, order = self._read(visits)
        for patient_id, whens in by_patient.items():
            found |= _match_visits(whens, rated, self._visits[patient_id], order)
        return found

    def match_treatments(self, visits: Collection[Visit]) -> dict[Visit, Scans | NoMatchError]:
        """As `match`, for rows that are each about a whole treatment. Each gets one of that treatment's visits."""
        found, by_patient, order = self._read(visits)
        for patient_id, whens in by_patient.items():
            firsts = [replace(treatment[0], phase=None) for treatment in treatments_of(self._visits[patient_id])]
            found |= _match_visits({v: when._replace(phase=None) for v, when in whens.items()}, (), firsts, order)
            # After midnight, a row for `post` has the next day's date.
            posts = {visit: when for visit, when in whens.items() if when.days and when.phase is Phase.POST}
            late = _match_visits(posts, (), self._visits[patient_id], order)
            found |= {visit: one for visit, one in late.items() if isinstance(one, Scans) and one.phase}
        return found

    def _read(
        self, visits: Collection[Visit]
    ) -> tuple[dict[Visit, Scans | NoMatchError], dict[str, dict[Visit, _When]], DateOrder | None]:
        """The visits that cannot be read, the others by patient, and the order of their dates."""
        unread: dict[Visit, Scans | NoMatchError] = {}
        by_patient: dict[str, dict[Visit, _When]] = defaultdict(dict)
        for visit, patient in zip(visits, self.patients([visit.patient for visit in visits]), strict=True):
            if isinstance(patient, NoMatchError):
                unread[visit] = patient
                continue
            try:
                by_patient[patient][visit] = _when(visit.date, visit.words)
            except NoMatchError as error:
                unread[visit] = error
        order = date_order(text for visit in visits for text in (visit.date, *visit.words))
        return unread, by_patient, order or self._order_that_fits(by_patient)

    def _patient(self, text: str, zeros_may_be_lost: bool) -> str | NoMatchError:
        if not text:
            return NoMatchError("it names no patient")
        for spelling in (text, _PATIENT_WORD.sub("", unicodedata.normalize("NFKC", text))):
            if len(found := self._ids.find(spelling, zeros_may_be_lost=zeros_may_be_lost)) == 1:
                return min(found)
            if found:
                return NoMatchError(f"the id {text!r} fits {' and '.join(sorted(found))}; write one of those instead")
        if re.fullmatch(r"[\d.,]+E\+\d+", text, re.IGNORECASE):
            return NoMatchError(f"a spreadsheet has rounded the id {text!r}; format the column as text, and retype it")
        without = "" if self._has_private else "; without private/, only pseudonyms can be matched"
        return NoMatchError(f"no patient here has the id {text!r}{without}")

    def _order_that_fits(self, by_patient: dict[str, dict[Visit, _When]]) -> DateOrder | None:
        """Where no date shows which comes first, day or month, the days on which the patients were scanned may."""
        fits = Counter[DateOrder]()
        for patient_id, whens in by_patient.items():
            days = {scans.day for scans in self._visits[patient_id]}
            fits.update(order for when in whens.values() for order, day in when.days.items() if day in days)
        first, second = sorted(DateOrder, key=lambda order: -fits[order])
        return first if fits[first] > fits[second] else None


def _match_visits(
    whens: dict[Visit, _When], rated: Collection[Visit], visits: list[Scans], order: DateOrder | None
) -> dict[Visit, Scans | NoMatchError]:
    """Match one patient's rows to their visits."""
    found: dict[Visit, Scans | NoMatchError] = {}
    numbers = {when.number for when in whens.values() if when.number is not None}
    phases: dict[Scans, set[Phase]] = defaultdict(set)
    for visit, when in whens.items():
        try:
            found[visit] = scans = _the_visit(when, visits, order, numbers)
            if when.phase and visit in rated:
                phases[scans].add(when.phase)
        except NoMatchError as error:
            found[visit] = error
    both = NoMatchError("its pre and post rows fit the same visit, whose clips do not say which it is")
    return {visit: both if isinstance(one, Scans) and len(phases[one]) > 1 else one for visit, one in found.items()}


def _the_visit(when: _When, visits: list[Scans], order: DateOrder | None, numbers: set[int]) -> Scans:
    fitting, there = visits, ""
    if when.days:
        days = {when.days[order]} if order in when.days else set(when.days.values())
        fitting, there = _on_days(days, visits, when.phase), f" on {min(days)}"
        if len(fitting) > 1 and when.name:
            fitting = [scans for scans in fitting if scans.name == when.name] or fitting
    elif when.name:
        fitting, there = _named(when, visits, numbers), " of that name"
    if when.phase:
        fitting = _in_phase(when.phase, fitting, there)
    if len(fitting) > 1 and (time_s := when.time_s) is not None:
        fitting = [one for one in fitting if one.time_s is not None and abs(one.time_s - time_s) < _NEAR_S] or fitting
    if len(fitting) > 1:
        add = "`pre` or `post`, or the time" if len({scans.day for scans in fitting}) == 1 else "the date"
        add = "the date or the time" if when.phase else add
        raise NoMatchError(f"it could be any of the patient's {len(fitting)} visits{there}; add {add}")
    return fitting[0]


def _on_days(days: set[date], visits: list[Scans], phase: Phase | None) -> list[Scans]:
    fitting, dates = [scans for scans in visits if scans.day in days], " or ".join(map(str, sorted(days)))
    if not fitting:
        if not (scanned := {scans.day for scans in visits if scans.day}):
            raise NoMatchError("the patient's clips have no dates; name the visit or give its number instead")
        nearest = min(scanned, key=lambda day: (min(abs(day - other) for other in days), day))
        raise NoMatchError(f"the patient has no scan on {dates}; the nearest is {nearest}")
    if len(days) > 1:
        raise NoMatchError(f"its date may be {dates}; write dates year first")
    if phase is Phase.POST and fitting[-1].phase == Phase.PRE:
        # A treatment may run past midnight.
        later = visits[visits.index(fitting[-1]) + 1 :][:1]
        fitting += [scans for scans in later if scans.phase == Phase.POST and scans.day == min(days) + timedelta(1)]
    return fitting


def _named(when: _When, visits: list[Scans], numbers: set[int]) -> list[Scans]:
    """The visits of this name. Where none has a number, one counts the visits, or with a phase the treatments."""
    if named := [scans for scans in visits if scans.name == when.name]:
        return named
    if (number := when.number) is None or any(scans.name[:1] and scans.name[0].isdecimal() for scans in visits):
        raise NoMatchError(f"the patient has no visit called `{' '.join(when.name)}`; give its date")
    if len(visits) > 1 and not all(scans.order for scans in visits):
        raise NoMatchError("the patient's visits are in no known order; give the date")
    treatments = treatments_of(visits)
    counted = treatments if when.phase else [[scans] for scans in visits]
    # If a visit's scans are missing, each later number would fall to the wrong visit.
    if min(numbers) < 1 or max(numbers) > len(counted) or max(numbers) <= len(treatments) < len(counted) > 2:
        span = f"{min(numbers)} to {max(numbers)}"
        has = count(len(counted), "treatment" if when.phase else "visit")
        raise NoMatchError(f"the table numbers visits {span}, and the patient has scans of {has}; give dates")
    return counted[number - 1]


def _in_phase(phase: Phase, visits: list[Scans], there: str) -> list[Scans]:
    """Of a day's two visits that say nothing themselves, the earlier is `pre`."""
    if said := [scans for scans in visits if scans.phase == phase]:
        return said
    if len(visits) == 2 and len(treatments_of(visits)) == 1 and all(scans.order for scans in visits):
        visits = [visits[phase is Phase.POST]]
    if not (unsaid := [scans for scans in visits if not scans.phase]):
        raise NoMatchError(f"the patient has no `{phase}` visit{there}")
    return unsaid


@lru_cache(maxsize=16384)
def _when(date_text: str, texts: tuple[str, ...]) -> _When:
    names = [VisitName.parse(with_excel_day(text)) for text in (date_text, *texts)]
    if date_text and not names[0].readings and not phase_of(date_text):
        raise NoMatchError(f"{date_text!r} is not a whole date; write it as 2026-03-01")
    phases = set(filter(None, (phase_of(name.rest) for name in names)))
    if len(phases) > 1:
        raise NoMatchError("it says both `pre` and `post`")
    return _When(
        next((name.readings for name in names if name.readings), {}),
        next((name.time_s for name in names if name.time_s is not None), None),
        min(phases, default=None),
        bare_name(" ".join(name.rest for name in names)),
    )


def with_excel_day(text: str) -> str:
    """A date that has lost its format is a number of days."""
    if not (match := _EXCEL_DAY.fullmatch(text)):
        return text
    minutes = min(round(float(f"0.{(match[2] or '.')[1:]}") * 1440), 1439)
    return f"{_EXCEL_EPOCH + timedelta(int(match[1]))}" + f" {minutes // 60}:{minutes % 60:02}" * bool(minutes)
