"""Whose clip it is: what is known of its patient, the pseudonym that they get, and whether they were forgotten."""

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import pandas as pd

from lusdata.identity.key import Key
from lusdata.identity.names import comparable_id, comparable_name, names_differ, words
from lusdata.identity.spellings import id_parts, with_any_zeros
from lusdata.manifests.schemas import SUBJECTS, Identity
from lusdata.workspace.workspace import Change, Workspace

DAY_S = 24 * 3600
_LONGEST_LEAD_S = 20 * 3600


def past_midnight[T: (float, "pd.Series[float]")](scan_time_s: T, study_time_s: T) -> T:
    """A clip's time of day, or a column of them, with a day added where it is long before that of its study.

    A header may give a clip a time but no date, and such a clip was recorded after midnight.
    """
    return scan_time_s + DAY_S * ((scan_time_s > 0) & (scan_time_s < study_time_s - _LONGEST_LEAD_S))


@dataclass(frozen=True, kw_only=True)
class ClipSubject:
    """A row of the private `subjects` table, whose definition describes each field."""

    clip_id: str
    patient_id: str = ""
    source: str
    identity: Identity
    real_id: str
    issuer: str
    name: str
    birth_date: date | None
    sex: str
    institution: str
    study_uid: str
    study_date: date | None
    study_time_s: float | None
    visit_name: str
    case: str
    other_identifiers: list[str]
    site: str | None = None
    scan_time_s: float | None = None
    phase: str | None = None

    @property
    def own_time_s(self) -> float | None:
        """When the clip was recorded, in seconds from the start of its study's day."""
        return None if self.scan_time_s is None else past_midnight(self.scan_time_s, self.study_time_s or 0.0)

    @property
    def recorded_at_s(self) -> float | None:
        """For putting clips in order: its own time, or else its study's, counted across days."""
        time_s = self.study_time_s if self.scan_time_s is None else self.own_time_s
        return None if time_s is None else (self.study_date or date.min).toordinal() * DAY_S + time_s

    def unidentified(self) -> "ClipSubject":
        """With no real id, so known only by its study or its file."""
        return replace(self, real_id="", identity=Identity.STUDY if self.study_uid else Identity.FILE)


def read_subjects(tables: Workspace | Change) -> dict[str, ClipSubject]:
    """Every clip that was ingested or predicted, by its id."""
    return subjects_in(tables.read(SUBJECTS))


def subjects_in(table: pd.DataFrame) -> dict[str, ClipSubject]:
    """Rows of `subjects`, by their clip's id."""
    rows = SUBJECTS.records(table)
    for row in rows:
        row["identity"] = Identity(row["identity"])
    return {row["clip_id"]: ClipSubject(**row) for row in rows}


class _Registration(NamedTuple):
    """What can show that two clips with one patient id come from two hospitals."""

    issuer: str
    institution: str
    name: str
    birth_date: date | None

    @classmethod
    def of(cls, subject: ClipSubject) -> "_Registration":
        return cls(subject.issuer, subject.institution, subject.name, subject.birth_date)

    def is_other_hospital(self, other: "_Registration") -> bool:
        if self.issuer and other.issuer:
            return words(self.issuer) != words(other.issuer)
        # One hospital's scanners spell its name in several ways, so the institution alone proves nothing.
        places, births = (words(self.institution), words(other.institution)), (self.birth_date, other.birth_date)
        two_people = names_differ(self.name, other.name) or (all(births) and births[0] != births[1])
        return all(places) and places[0] != places[1] and two_people


class Pseudonyms:
    """Gives each new clip its patient's pseudonym, given the clips that are known already."""

    def __init__(self, key: Key, subjects: Iterable[ClipSubject]) -> None:
        self._key = key
        self._seen: dict[tuple[str, str], dict[str, set[_Registration]]] = defaultdict(lambda: defaultdict(set))
        for subject in subjects:
            if subject.real_id:
                self._seen[_id_of(subject)][subject.patient_id].add(_Registration.of(subject))

    def assign(self, subject: ClipSubject) -> ClipSubject:
        """The subject with a `patient_id`. One id is one person, unless the headers show two hospitals."""
        source, real_id = _id_of(subject)
        if not real_id:
            origin = subject.study_uid if subject.identity == Identity.STUDY else subject.clip_id
            return replace(subject, patient_id=self._key.patient_id(source, subject.identity, origin))
        if not (patient_id := self._existing(subject)):
            patient_id = self._key.patient_id(source, "id", real_id, *words(subject.issuer))
            if patient_id in self._seen[source, real_id]:
                patient_id = self._key.patient_id(patient_id, *words(subject.institution))
        self._seen[source, real_id][patient_id].add(_Registration.of(subject))
        return replace(subject, patient_id=patient_id)

    def is_forgotten(self, subject: ClipSubject, stored_tombstones: Set[str]) -> bool:
        """A patient who is still here under a forgotten id is someone else, from another hospital."""
        if not stored_tombstones or self._existing(subject):
            return False
        theirs = tombstones(self._key, subject)
        if not comparable_name(subject.name):  # Nothing shows that `123` is another person than `00123`.
            theirs |= respelt_tombstones(self._key, subject.source, subject.real_id)
        return not theirs.isdisjoint(stored_tombstones)

    def _existing(self, subject: ClipSubject) -> str | None:
        for patient_id, earlier in sorted(self._seen[_id_of(subject)].items()):
            if not any(map(_Registration.of(subject).is_other_hospital, earlier)):
                return patient_id
        return None


def tombstones(key: Key, subject: ClipSubject) -> set[str]:
    """Keyed hashes by which this clip, or a later one of its patient, is recognised after they were forgotten."""
    found = {key.clip_tombstone(subject.clip_id)}
    if subject.real_id:
        found.add(_id_tombstone(key, *_id_of(subject)))
        if name := comparable_name(subject.name):
            found.add(key.digest("forgotten id and name", subject.source, *id_parts(subject.real_id), *name))
    elif subject.study_uid:
        found.add(key.digest("forgotten study", subject.study_uid))
    if subject.birth_date and (name := comparable_name(subject.name)):
        found.add(key.digest("forgotten person", *name, str(subject.birth_date)))
    return found


def respelt_tombstones(key: Key, source: str, real_id: str) -> set[str]:
    """The tombstones of all the ids that a spreadsheet would show as the same number as this one."""
    return {_id_tombstone(key, source, padded) for padded in with_any_zeros(real_id)}


def _id_tombstone(key: Key, source: str, real_id: str) -> str:
    return key.digest("forgotten id", source, real_id)


def _id_of(subject: ClipSubject) -> tuple[str, str]:
    return subject.source, comparable_id(subject.real_id)
