"""Finding the patients whom a steward has named to be forgotten, with all their pseudonyms, clips and files."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from lusdata.identity.key import Key, open_key
from lusdata.identity.names import comparable_id, words
from lusdata.identity.patients import Roster
from lusdata.identity.pseudonyms import ClipSubject, tombstones
from lusdata.ingestion.index import FileEntry
from lusdata.manifests.schemas import CLIPS, FORGOTTEN, SUBJECTS, FileStatus
from lusdata.manifests.table import Record
from lusdata.stewardship.directory import Directory
from lusdata.workspace import history
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.workspace import Change, Workspace

_SHORTEST_HINT = 4
"""A shorter id turns up in anyone's paths."""
_SHORTEST_SURE_ID = 6
"""A shorter id may be a year or a camera's number, which is too little to delete a clip by."""


@dataclass(frozen=True)
class People:
    """The patients to forget. In a shared copy there is no `directory` or `key`, and there are no `subjects`."""

    patient_ids: list[str]
    pseudonyms: set[str]
    """Their pseudonyms, and those that their clips had earlier."""
    clip_ids: list[str]
    clips: list[Record]
    subjects: list[ClipSubject]
    other_clip_ids: set[str]
    name_tombstones: set[str]
    """By these, a later call recognises the names given, their real ids and their pseudonyms."""
    earlier_tombstones: set[str]
    """Those of the names given that were forgotten before."""
    directory: Directory | None
    key: Key | None


def find_people(change: Change, names: Sequence[str]) -> People:
    """Each of `names` is a pseudonym, a real id, a clip's id or a source file."""
    workspace, all_clips = change.workspace, CLIPS.records(change.read(CLIPS))
    ingested, known = {clip["patient_id"] for clip in all_clips}, {clip["clip_id"] for clip in all_clips}
    # A shared copy has no directory, but can forget a patient by their pseudonym.
    patient_ids, others = ingested.intersection(names), [name for name in names if name not in ingested]
    directory, key, subjects = None, None, []
    name_tombstones, earlier_tombstones = set[str](), set[str]()
    if others or (workspace.root / SUBJECTS.path).exists():
        directory, key = Directory(workspace, with_held=True), open_key(workspace)
        earlier = _forgotten_before(change, key, directory, others)
        patient_ids.update(directory.patient(name) for name in others if name not in earlier)
        patient_ids |= _namesakes(key, directory.roster, patient_ids, ingested)
        patient_ids |= _named_in_paths(directory, patient_ids)
        subjects = [subject for p in sorted(patient_ids) for subject in directory.roster.by_patient.get(p, ())]
        spellings = {*names, *patient_ids, *(subject.real_id for subject in subjects if subject.real_id)}
        name_tombstones = {_name_tombstone(key, name) for name in spellings - earlier}
        earlier_tombstones = {_name_tombstone(key, name) for name in earlier}
        known |= directory.roster.subjects.keys()
    clips = [clip for clip in all_clips if clip["patient_id"] in patient_ids]
    clip_ids = {clip["clip_id"] for clip in clips} | {subject.clip_id for subject in subjects}
    pseudonyms = patient_ids | (_earlier_pseudonyms(workspace, clip_ids) - ingested)
    return People(
        patient_ids=sorted(patient_ids),
        pseudonyms=pseudonyms,
        clip_ids=sorted(clip_ids),
        clips=clips,
        subjects=subjects,
        other_clip_ids=known - clip_ids,
        name_tombstones=name_tombstones,
        earlier_tombstones=earlier_tombstones,
        directory=directory,
        key=key,
    )


def unread_files(entries: Sequence[FileEntry], people: People) -> set[str]:
    """The ids of failed and skipped files that seem theirs: such a file has no patient, but its path may name one."""
    unread = (entry for entry in entries if entry.path and entry.status in (FileStatus.FAILED, FileStatus.SKIPPED))
    seems_theirs = _path_test(entries, people)
    return {entry.file_id for entry in unread if seems_theirs(entry.name)}


def unknown_nearby(people: People) -> tuple[str, ...]:
    """The unknown patients whose files lie among theirs, or have their id or name in the path."""
    if not (directory := people.directory):
        return ()
    unknown = _unknown_clips(directory.roster)
    seems_theirs = _path_test(directory.files, people, ignored=unknown.keys())
    found = {
        unknown[entry.clip_id] for entry in directory.files if entry.clip_id in unknown and seems_theirs(entry.name)
    }
    return tuple(sorted(found - set(people.patient_ids)))


def _forgotten_before(change: Change, key: Key, directory: Directory, names: Sequence[str]) -> set[str]:
    """The names that were forgotten already.

    Once `7` is forgotten, that name must not be taken for a spelling of `007`, who is still here.
    """
    stored = set(change.read(FORGOTTEN)["mark"])
    here = {comparable_id(name) for s in directory.roster.subjects.values() for name in (s.real_id, s.patient_id)}
    gone = (name for name in names if comparable_id(name) not in here and not directory.clips(name))
    return {name for name in gone if _name_tombstone(key, name) in stored}


def _name_tombstone(key: Key, name: str) -> str:
    return key.digest("forgotten name", comparable_id(name))


def _namesakes(key: Key, roster: Roster, patient_ids: Collection[str], ingested: Collection[str]) -> set[str]:
    """Patients who were only held or predicted, and whose files would be turned away once these are forgotten."""
    theirs = {
        mark for p in patient_ids for subject in roster.by_patient.get(p, ()) for mark in tombstones(key, subject)
    }
    return {
        patient_id
        for patient_id, subjects in roster.by_patient.items()
        if patient_id not in ingested and any(tombstones(key, subject) & theirs for subject in subjects)
    }


def _path_test(entries: Sequence[FileEntry], people: People, ignored: Collection[str] = ()) -> Callable[[str], bool]:
    """Whether a file lies in a folder with clips of theirs and of nobody else, or has their id or name in its path."""

    def folders(clip_ids: Collection[str]) -> set[PurePosixPath]:
        return {PurePosixPath(entry.name).parent for entry in entries if entry.clip_id in clip_ids}

    theirs = folders(set(people.clip_ids).difference(ignored)) - folders(people.other_clip_ids.difference(ignored))
    texts = {text for subject in people.subjects for text in (subject.real_id, subject.name) if words(text)}
    spellings = [set(words(text)) for text in texts if len(text) >= _SHORTEST_HINT]
    return lambda path: PurePosixPath(path).parent in theirs or any(map(set(words(path)).issuperset, spellings))


def _named_in_paths(directory: Directory, patient_ids: Collection[str]) -> set[str]:
    """Unknown patients with one of these patients' ids in a file's path, where no other patient's path has it."""
    roster, unknown, found = directory.roster, _unknown_clips(directory.roster), set()
    for real_id in {subject.real_id for p in patient_ids for subject in roster.by_patient.get(p, ())}:
        if len(real_id) >= _SHORTEST_SURE_ID and re.search(r"\d", real_id):
            whole = re.compile(rf"(?<![^\W_]){re.escape(real_id)}(?![^\W_])", re.IGNORECASE)
            named = {entry.clip_id for entry in directory.files if whole.search(entry.name)} & roster.patient_of.keys()
            if all(clip_id in unknown or roster.patient_of[clip_id] in patient_ids for clip_id in named):
                found |= {unknown[clip_id] for clip_id in named & unknown.keys()}
    return found


def _unknown_clips(roster: Roster) -> dict[str, str]:
    """The clips of unknown patients, each with its pseudonym."""
    unknown = {patient_id for patient_id, one in roster.patients().items() if one.identity in UNKNOWN_IDENTITIES}
    return {clip_id: patient_id for clip_id, patient_id in roster.patient_of.items() if patient_id in unknown}


def _earlier_pseudonyms(workspace: Workspace, clip_ids: Collection[str]) -> set[str]:
    """The pseudonyms that their clips had in stored versions, before a link or a pattern."""
    found: set[str] = set()
    for sha256 in {version.manifests[CLIPS.name] for version in history.read_log(workspace.root)}:
        if (path := workspace.root / history.object_path(sha256)).exists():
            clips = CLIPS.read(path, ["clip_id", "patient_id"])
            found.update(clips["patient_id"][clips["clip_id"].isin(clip_ids)])
    return found
