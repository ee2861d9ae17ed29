"""Finding patients and clips by whatever a steward has to hand: a pseudonym, a real id, a name or a file."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from lusdata.advice import Command, Placeholder
from lusdata.disk import StrPath, normalised
from lusdata.errors import LusError
from lusdata.identity.key import open_key
from lusdata.identity.names import comparable_name
from lusdata.identity.patient_ids import PatientIds
from lusdata.identity.patients import Roster
from lusdata.ingestion.held import held_subjects
from lusdata.ingestion.index import FileEntry, read_entries
from lusdata.manifests.schemas import SUBJECTS
from lusdata.workspace.workspace import Workspace


@dataclass(frozen=True)
class Person:
    patient_id: str
    real_ids: tuple[str, ...]
    names: tuple[str, ...]
    birth_dates: tuple[str, ...]
    files: dict[str, str]
    """Each clip's id and its source file."""


def require_identities(workspace: Workspace) -> None:
    if not (workspace.has_private and (workspace.root / SUBJECTS.path).exists()):
        raise LusError(
            f"{workspace.root} has no private/ tables that you can read.",
            "Ask the steward of the original workspace.",
        )


class Directory:
    """Every clip that the workspace knows, those that were only predicted among them."""

    def __init__(self, workspace: Workspace, *, with_held: bool = False) -> None:
        require_identities(workspace)
        self.roster = Roster.read(workspace)
        if with_held:
            held = held_subjects(workspace, open_key(workspace))
            self.roster = Roster([*self.roster.subjects.values(), *held], self.roster.stands_for)
        self._workspace = workspace

    @cached_property
    def files(self) -> list[FileEntry]:
        return [entry for entry in read_entries(self._workspace) if entry.source_sha256 and entry.path]

    @cached_property
    def file_of(self) -> dict[str, str]:
        """By clip: the file that it was taken from, or else a copy."""
        file_of: dict[str, str] = defaultdict(str)
        for entry in self.files:
            if entry.is_original or entry.clip_id not in file_of:
                file_of[entry.clip_id] = entry.name
        return file_of

    @cached_property
    def _clips(self) -> dict[str, set[str]]:
        clips: dict[str, set[str]] = defaultdict(set)
        for entry in self.files:
            path = PurePosixPath(entry.name)
            endings = ("/".join(path.parts[-n:]) for n in range(1, len(path.parts)))
            for name in (entry.clip_id, path.stem, *endings, str(path)):
                clips[_comparable_path(name)].add(entry.clip_id)
        return clips

    @cached_property
    def _ids(self) -> PatientIds:
        known = (
            (name, patient_id, subject.source)
            for patient_id, subjects in self.roster.by_patient.items()
            for subject in subjects
            for name in (subject.real_id, subject.patient_id, patient_id)
        )
        return PatientIds(self._workspace, known)

    def clips(self, text: str) -> set[str]:
        """The clips with this id, or whose source file's path ends so. Refused files have a clip id too."""
        path = PurePosixPath(text.strip().replace("\\", "/"))
        as_given = self._clips.get(_comparable_path(str(path)))
        return as_given or self._clips.get(_comparable_path(normalised(path).as_posix()), set())

    def with_id(self, text: str, *, zeros_may_be_lost: bool = False) -> set[str]:
        """The patients with this pseudonym or real id, in any spelling that `PatientIds` finds."""
        return self._ids.find(text, zeros_may_be_lost=zeros_may_be_lost)

    def patients(self, text: str, *, zeros_may_be_lost: bool = False) -> set[str]:
        """The patients with this pseudonym or real id, or else those of the clips that it names."""
        by_clip = {self.roster.patient_of[clip_id] for clip_id in self.clips(text) if clip_id in self.roster.patient_of}
        by_id = self.with_id(text, zeros_may_be_lost=zeros_may_be_lost)
        return by_id if text in self._ids else by_id | by_clip

    def clip(self, text: str) -> str:
        if text in self.roster.patient_of:
            return text
        return only_match(self.clips(text) & self.roster.patient_of.keys(), text, "clip")

    def patient(self, text: str, *, zeros_may_be_lost: bool = False) -> str:
        return only_match(self.patients(text, zeros_may_be_lost=zeros_may_be_lost), text, "patient")


def look_up(text: str, *, workspace: StrPath = ".") -> list[Person]:
    """The patients with this pseudonym, real id, name, clip or source file. The result identifies people.

    >>> pseudonym = lusdata.list_patients(workspace="study")["patient_id"][0]
    >>> (person,) = lusdata.look_up(pseudonym, workspace="study")
    >>> lusdata.look_up(person.real_ids[0], workspace="study") == [person]
    True
    """
    directory, name = Directory(Workspace.open(workspace), with_held=True), comparable_name(text)
    roster = directory.roster
    named = {
        roster.patient_of[c] for c, subject in roster.subjects.items() if name and comparable_name(subject.name) == name
    }
    if not (found := directory.patients(text) | named):
        raise _not_found(text, "patient")
    people = []
    for patient_id in sorted(found):
        subjects = roster.by_patient[patient_id]
        columns = zip(*((subject.real_id, subject.name, subject.birth_date) for subject in subjects), strict=True)
        real_ids, names, birth_dates = (tuple(sorted({str(value) for value in values if value})) for values in columns)
        files = {subject.clip_id: directory.file_of[subject.clip_id] for subject in subjects}
        people.append(Person(patient_id, real_ids, names, birth_dates, files))
    return people


def _comparable_path(path: str) -> str:
    """macOS stores an accent apart from its letter, and text that was pasted may have no-break spaces."""
    return unicodedata.normalize("NFKC", path).casefold()


def only_match(found: set[str], text: str, kind: str) -> str:
    """The one patient or clip that `text` was found to fit."""
    if len(found) > 1:
        raise LusError(f"{text!r} fits {len(found)} {kind}s: {', '.join(sorted(found)[:8])}.", "Name one by that id.")
    if not found:
        raise _not_found(text, kind)
    return min(found)


def _not_found(text: str, kind: str) -> LusError:
    if re.fullmatch(r"[\d.,]+E\+\d+", text, re.IGNORECASE):
        problem = f"No {kind} here has the id {text!r}: a spreadsheet has rounded it."
        return LusError(problem, "Format the column as text, and enter the id again.")
    by_name = Command.PATIENTS_LOOKUP(Placeholder("NAME"))
    remedy = "{} shows who is here, and {} finds a patient by their whole name."
    return LusError(f"No {kind} here has the id or file {text!r}.", remedy, Command.PATIENTS_LIST, by_name)
