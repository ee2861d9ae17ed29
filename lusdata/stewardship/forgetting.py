"""Withdrawn consent: removing patients from a workspace, its stored versions, its runs' records and its predictions."""

import hashlib
import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import pandas as pd

from lusdata.advice import Advice, Command
from lusdata.curation.duplicates.dismissals import pruned_dismissals
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.key import Key, open_key
from lusdata.identity.names import comparable_id, words
from lusdata.identity.patients import Roster, settle_patients
from lusdata.identity.pseudonyms import ClipSubject, tombstones
from lusdata.ingestion.index import FileEntry, read_entries
from lusdata.ingestion.tasks import HELD, STAGING
from lusdata.manifests.predictions import LOOK_UP_TABLES, RATERS_SCORES
from lusdata.manifests.schemas import (
    CLIPS,
    FINGERPRINTS,
    FORGOTTEN,
    FRAMES,
    LINKS,
    PRIVATE,
    PUBLIC,
    RUN_DATA_FILE,
    SUBJECTS,
    FileStatus,
)
from lusdata.manifests.table import Manifest, Record
from lusdata.stewardship.describing import TEMPLATE
from lusdata.stewardship.directory import Directory
from lusdata.stewardship.masking import EXCLUDED, MASKED, Affected, delete_pictures
from lusdata.stewardship.predictions import remove_patients, remove_scores_of, without_lines_of
from lusdata.study.workspaces import prediction_folders
from lusdata.wording import count, listed
from lusdata.workspace import history
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES, bridging_links, linked_groups
from lusdata.workspace.exports import EXPORTS_FILE, ExportRecord, encode_exports, exports_locked, read_exports
from lusdata.workspace.runs import read_record, record_files, rows_of_clips, runs_using
from lusdata.workspace.workspace import Change, Workspace

_FORGOTTEN_MARKER = "forgotten"
_LEAST_TELLING_CHARACTERS = 4
"""A shorter id turns up in anyone's paths."""
_LEAST_SURE_CHARACTERS = 6
"""A shorter id may be a year or a camera's number, which is too little to delete a clip by."""


@dataclass(frozen=True)
class Forgotten:
    patient_ids: tuple[str, ...]
    frames: int
    affected: Affected
    linked_patients: tuple[str, ...]
    """Linked to these patients and perhaps the same people, but not forgotten unless named too."""
    unknown_nearby: tuple[str, ...] = ()
    """Unknown patients whose files lie among theirs, or may bear their id. These too stay unless named."""


def forget_patients(
    patients: Sequence[str], *, workspace: StrPath = ".", confirm: Callable[[Forgotten], bool] = lambda _: True
) -> Forgotten | None:
    """Remove patients from the workspace and its stored versions for good, and keep them from coming back.

    It works for patients who were only held or only predicted too, and clears the workspace's folders of predictions.
    Source files, trained weights and other copies stay; the result names the last two, and names them again if the
    patient is forgotten again. `confirm` sees what would go, and if it says no, nothing does.

    >>> patient = lusdata.list_patients(workspace="study")["patient_id"][0]
    >>> lusdata.forget_patients([patient], workspace="study").patient_ids == (patient,)
    True
    """
    opened, patients = Workspace.open(workspace), listed(patients)
    with exports_locked(opened), opened.change() as change:
        people = _find(change, patients)
        frames = change.read(FRAMES)
        frame_ids = frames["frame_id"][frames["clip_id"].isin(people.clip_ids)].tolist()
        groups = linked_groups(change.read(LINKS))
        their_groups = {groups.get(patient_id) for patient_id in people.patient_ids}
        linked = sorted(p for p, group in groups.items() if group in their_groups and p not in people.patient_ids)
        affected = _affected(opened, people)
        result = Forgotten(tuple(people.patient_ids), len(frame_ids), affected, tuple(linked), _unknown_nearby(people))
        if not people.patient_ids:
            return result
        if not confirm(result):
            return None
        # Before the commit: after it, nothing is left by which a second call could find their rows.
        cleared = _clear_predictions(opened, people)
        _erase(change, people, frame_ids, linked)
        change.commit(f"patients forget: {count(len(people.patient_ids), 'patient')}", history.VersionKind.FORGETTING)
    return replace(result, affected=replace(result.affected, cleared=cleared))


@dataclass(frozen=True)
class _People:
    """The patients to forget. In a shared copy there is no `directory` or `key`, and there are no `subjects`."""

    patient_ids: list[str]
    pseudonyms: set[str]
    """With those that their clips had earlier."""
    clip_ids: list[str]
    clips: list[Record]
    subjects: list[ClipSubject]
    other_clip_ids: set[str]
    marks: set[str]
    """By which a later call knows the names given, their real ids and their pseudonyms."""
    earlier_marks: set[str]
    """Of the names given that were forgotten before."""
    directory: Directory | None
    key: Key | None


def _find(change: Change, names: Sequence[str]) -> _People:
    workspace, all_clips = change.workspace, CLIPS.records(change.read(CLIPS))
    ingested, known = {clip["patient_id"] for clip in all_clips}, {clip["clip_id"] for clip in all_clips}
    # A shared copy has no directory, but can forget a patient by their pseudonym.
    patient_ids, others = ingested.intersection(names), [name for name in names if name not in ingested]
    directory, key, subjects, marks, earlier_marks = None, None, [], set(), set()
    if others or (workspace.root / SUBJECTS.path).exists():
        directory, key = Directory(workspace, with_held=True), open_key(workspace)
        earlier = _forgotten_before(change, key, directory, others)
        patient_ids.update(directory.patient(name) for name in others if name not in earlier)
        patient_ids |= _namesakes(key, directory.roster, patient_ids, ingested)
        patient_ids |= _named_in_paths(directory, patient_ids)
        subjects = [subject for p in sorted(patient_ids) for subject in directory.roster.by_patient.get(p, ())]
        spellings = {*names, *patient_ids, *(subject.real_id for subject in subjects if subject.real_id)}
        marks, earlier_marks = ({_mark(key, name) for name in some} for some in (spellings - earlier, earlier))
        known |= directory.roster.subjects.keys()
    clips = [clip for clip in all_clips if clip["patient_id"] in patient_ids]
    clip_ids = {clip["clip_id"] for clip in clips} | {subject.clip_id for subject in subjects}
    pseudonyms = patient_ids | (_earlier_pseudonyms(workspace, clip_ids) - ingested)
    return _People(
        *(sorted(patient_ids), pseudonyms, sorted(clip_ids), clips, subjects, known - clip_ids),
        *(marks, earlier_marks, directory, key),
    )


def _forgotten_before(change: Change, key: Key, directory: Directory, names: Sequence[str]) -> set[str]:
    """Once `7` is forgotten, that name must not be taken for a spelling of `007`, who is still here."""
    stored = set(change.read(FORGOTTEN)["mark"])
    here = {comparable_id(name) for s in directory.roster.subjects.values() for name in (s.real_id, s.patient_id)}
    gone = (name for name in names if comparable_id(name) not in here and not directory.clips(name))
    return {name for name in gone if _mark(key, name) in stored}


def _mark(key: Key, name: str) -> str:
    return key.digest("forgotten name", comparable_id(name))


def _affected(workspace: Workspace, people: _People) -> Affected:
    """The copies and runs that have these patients. For one who was forgotten before, any run that saw such a one."""
    affected = Affected.by(workspace, people.clip_ids)
    if not people.earlier_marks:
        return affected
    exports = [
        one for one in read_exports(workspace) if one in affected.exports or people.earlier_marks & {*one.forgotten}
    ]
    runs = runs_using(workspace, [*people.clip_ids, _FORGOTTEN_MARKER])
    return replace(affected, runs=tuple(runs), exports=tuple(exports))


def _clear_predictions(workspace: Workspace, people: _People) -> tuple[str, ...]:
    """Remove the patients from predictions, and return the folders that changed. One that fails is passed over."""
    cleared = []
    for folder in prediction_folders(workspace):
        try:
            if remove_patients(folder, people.pseudonyms, people.clip_ids, people.other_clip_ids):
                cleared.append(str(folder))
        except LusError as error:
            again = Command.PREDICT(out=folder)
            logging.getLogger(__name__).warning(Advice("{} Its next {} removes them.", error.problem, again))
    try:
        remove_scores_of(workspace.root / RATERS_SCORES, people.pseudonyms)
    except (OSError, ValueError, KeyError) as error:
        logging.getLogger(__name__).warning("Cannot clear %s (%s). Delete it.", workspace.root / RATERS_SCORES, error)
    return tuple(cleared)


def _erase(change: Change, people: _People, frame_ids: Collection[int], linked: Collection[str]) -> None:
    links, key = change.read(LINKS), people.key
    names = {*people.pseudonyms, *people.clip_ids, *(clip["source_sha256"] for clip in people.clips)}
    if people.directory and key:
        names |= _forget_privately(change, key, people.directory, people)

    def without(manifest: Manifest, rows: pd.DataFrame) -> pd.DataFrame:
        return _without(manifest, rows, names, frame_ids)

    for manifest in (*PUBLIC, *PRIVATE) if key else PUBLIC:
        change.write(manifest, without(manifest, change.read(manifest)))
    change.put(LINKS, LINKS.records(bridging_links(links, change.read(LINKS), linked)))
    if key:
        settle_patients(change, key)
    _rewrite_history(change, without)
    _rewrite_runs(change, people.clip_ids)
    if exports := read_exports(change.workspace):
        change.write_file(EXPORTS_FILE, encode_exports(_unnamed(export, names, people.marks) for export in exports))
    delete_pictures(change, people.clips)
    change.delete(STAGING)
    for clip_id in people.clip_ids:
        for folder in ("frames", EXCLUDED, MASKED):
            change.delete(f"{folder}/{clip_id}")
        for suffix in ("png", "json"):
            change.delete(f"{HELD}/{clip_id}.{suffix}")


def _unnamed(export: ExportRecord, names: set[str], marks: set[str]) -> ExportRecord:
    if names.isdisjoint(export.clip_ids):
        return export
    return replace(export, clip_ids=sorted(set(export.clip_ids) - names), forgotten=sorted({*export.forgotten, *marks}))


def _namesakes(key: Key, roster: Roster, patient_ids: Collection[str], ingested: Collection[str]) -> set[str]:
    """Patients who were only held or predicted, and whose files would be turned away once these are forgotten."""
    marks = {mark for p in patient_ids for subject in roster.by_patient.get(p, ()) for mark in tombstones(key, subject)}
    return {
        patient_id
        for patient_id, subjects in roster.by_patient.items()
        if patient_id not in ingested and any(tombstones(key, subject) & marks for subject in subjects)
    }


def _without(
    manifest: Manifest, rows: pd.DataFrame, names: Collection[str], frame_ids: Collection[int]
) -> pd.DataFrame:
    """The rows that mention none of these patients, clips, files and frames."""
    mentions = pd.Series(False, rows.index)
    for column in manifest.columns:
        if column.name == "frame_id" or column.refers_to == "frames.frame_id":
            mentions |= rows[column.name].isin(frame_ids)
        elif column.name.endswith(("patient_id", "clip_id", "file_id", "source_sha256")):
            mentions |= rows[column.name].isin(names)
    rows = rows[~mentions]
    return pruned_dismissals(rows, lambda clip_id: clip_id not in names) if manifest is FINGERPRINTS else rows


def _forget_privately(change: Change, key: Key, directory: Directory, people: _People) -> set[str]:
    """Leave tombstones, and clear the tables that name files. Returns the hashes and ids of all their files."""
    root, clip_ids = change.workspace.root, set(people.clip_ids)
    marks = {key.fingerprint, *people.marks, *map(key.pseudonym_tombstone, people.pseudonyms)}
    marks = marks.union(*(tombstones(key, subject) for subject in people.subjects))
    change.put(FORGOTTEN, ({"mark": mark} for mark in marks))
    for table in (*root.glob(TEMPLATE), *root.glob(f"{LOOK_UP_TABLES}/*.csv")):
        change.write_file(table.relative_to(root).as_posix(), without_lines_of(table.read_bytes(), clip_ids))
    hashes = {str(entry.source_sha256) for entry in directory.files if entry.clip_id in clip_ids}
    return hashes | _unread_files(read_entries(change), people)


def _unread_files(entries: Sequence[FileEntry], people: _People) -> set[str]:
    """The ids of failed and skipped files that seem theirs: such a file has no patient, but its path may name one."""
    unread = (entry for entry in entries if entry.path and entry.status in (FileStatus.FAILED, FileStatus.SKIPPED))
    seems_theirs = _path_test(entries, people)
    return {entry.file_id for entry in unread if seems_theirs(entry.name)}


def _unknown_nearby(people: _People) -> tuple[str, ...]:
    if not (directory := people.directory):
        return ()
    unknown = _unknown_clips(directory.roster)
    seems_theirs = _path_test(directory.files, people, ignored=unknown.keys())
    found = {
        unknown[entry.clip_id] for entry in directory.files if entry.clip_id in unknown and seems_theirs(entry.name)
    }
    return tuple(sorted(found - set(people.patient_ids)))


def _path_test(entries: Sequence[FileEntry], people: _People, ignored: Collection[str] = ()) -> Callable[[str], bool]:
    """Whether a file lies in a folder with clips of theirs and of nobody else, or has their id or name in its path."""

    def folders(clip_ids: Collection[str]) -> set[PurePosixPath]:
        return {PurePosixPath(entry.name).parent for entry in entries if entry.clip_id in clip_ids}

    theirs = folders(set(people.clip_ids).difference(ignored)) - folders(people.other_clip_ids.difference(ignored))
    texts = {text for subject in people.subjects for text in (subject.real_id, subject.name) if words(text)}
    spellings = [set(words(text)) for text in texts if len(text) >= _LEAST_TELLING_CHARACTERS]
    return lambda path: PurePosixPath(path).parent in theirs or any(map(set(words(path)).issuperset, spellings))


def _named_in_paths(directory: Directory, patient_ids: Collection[str]) -> set[str]:
    """Unknown patients with one of these patients' ids in a file's path, where no other patient's path has it."""
    roster, unknown, found = directory.roster, _unknown_clips(directory.roster), set()
    for real_id in {subject.real_id for p in patient_ids for subject in roster.by_patient.get(p, ())}:
        if len(real_id) >= _LEAST_SURE_CHARACTERS and re.search(r"\d", real_id):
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


def _rewrite_history(change: Change, without: Callable[[Manifest, pd.DataFrame], pd.DataFrame]) -> None:
    root, manifests = change.workspace.root, {manifest.name: manifest for manifest in PUBLIC}
    log = history.read_log(root)
    now_is = {}
    for name, sha256 in {item for version in log for item in version.manifests.items()}:
        now_is[sha256] = sha256
        if (path := root / history.object_path(sha256)).exists():
            data = manifests[name].encode(without(manifests[name], manifests[name].read(path)))
            now_is[sha256] = hashlib.sha256(data).hexdigest()
            change.write_file(history.object_path(now_is[sha256]), data)
    for sha256 in now_is.keys() - now_is.values():
        change.delete(history.object_path(sha256))
    log = [replace(v, manifests={name: now_is[sha256] for name, sha256 in v.manifests.items()}) for v in log]
    change.write_file(history.LOG, history.encode_log(log))


def _rewrite_runs(change: Change, clip_ids: Collection[str]) -> None:
    """A run keeps a nameless row for each frame, so that the audit goes on saying that its weights saw them."""
    for path in change.workspace.runs.rglob(RUN_DATA_FILE):
        data = read_record(path.parent)
        if (theirs := rows_of_clips(data, clip_ids)).any():
            data.loc[theirs, ["clip_id", "patient_id", "source_sha256", "sha256"]] = _FORGOTTEN_MARKER
            data.loc[theirs, ["labels_sha256", "fingerprint"]] = None
            data.loc[theirs, "frame_id"] = min(0, data["frame_id"].min()) - theirs.cumsum()[theirs]
            for name, content in record_files(data).items():
                change.write_file(path.with_name(name).relative_to(change.workspace.root).as_posix(), content)
