"""The workspace that knows a folder's patients, so that the folder itself can be handed on whole."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from lusdata.advice import Option
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.key import KEY_FILE, Key, open_key, read_key
from lusdata.identity.patients import Roster
from lusdata.identity.pseudonyms import Pseudonyms, read_subjects
from lusdata.ingestion.index import FileIndex
from lusdata.ingestion.inputs import Input, is_workspace, stored_path
from lusdata.ingestion.rows import subject_of
from lusdata.ingestion.tasks import FileResult
from lusdata.manifests.predictions import LOOK_UP_TABLES
from lusdata.manifests.schemas import ALIASES, CLIPS, FORGOTTEN, PATIENTS, SUBJECTS, FileStatus, Identity
from lusdata.manifests.table import Record
from lusdata.spreadsheets import write_rows
from lusdata.study.workspaces import workspace_beside, workspace_of
from lusdata.wording import count
from lusdata.workspace.exports import read_exports, record_export
from lusdata.workspace.workspace import Change, Workspace
from lustrain.prediction import version_1
from lustrain.prediction.folder import START_AFRESH, PredictionFolder

_LOOK_UP_COLUMNS = (
    "file",
    "real_id",
    "patient_id",
    "clip_id",
    "visit_order",
    "phase",
    "site",
    "b_line_count",
    "b_line_score",
    "b_line_percent",
    "reason",
)


@dataclass(frozen=True)
class ClipIdentity:
    """The columns of clips.parquet that say whose clip it is, and of which visit and zone."""

    patient_id: str
    identity: str
    doubt: str | None
    visit: str | None
    visit_order: int | None
    phase: str | None
    day: int | None
    site: str | None


def open_workspace(
    folder: PredictionFolder, named: StrPath, key_file: StrPath | None, *, for_new_files: bool
) -> tuple[Workspace, Key | None]:
    """The one that is named; else that of the earlier predictions; else the current folder; else one beside them.

    A shared copy has no key, and so can only score its own clips.
    """
    naming = version_1.naming(folder.root)
    earlier_key = (folder.marker.key or naming.get("key")) if folder.adding else None
    beside = workspace_beside(folder.root)
    earlier = workspace_of(folder.root) or stored_path(naming.get("workspace") or str(beside))
    if Path(named) != Path():
        path = Path(named)
    elif folder.adding and is_workspace(earlier):
        path = earlier
    elif is_workspace(Path()) and key_file is None and naming.get("workspace", True):
        path = Path()
    else:
        path = beside
    # A run that was killed while it made the workspace may have left one with no key yet.
    made_beside = Workspace.open(beside) if is_workspace(beside) and Workspace(beside).has_private else None
    workspace = made_beside if path == beside else Workspace.open(path)
    if workspace and not workspace.has_private:
        if not for_new_files:
            return workspace, None
        logging.getLogger(__name__).warning("%s has no key, so patients get other pseudonyms.", workspace.root)
        workspace = made_beside
    key_files = [*([workspace.root / KEY_FILE] if workspace else []), *([Path(key_file)] if key_file else [])]
    keys = [read_key(path) for path in key_files or folder.root.glob(KEY_FILE)]
    if workspace and len(set(keys)) > 1:
        raise LusError(f"{key_file} is another key than that of {workspace.root}.", "Leave {} out.", Option("key_file"))
    if earlier_key and earlier_key not in (key.fingerprint for key in keys):
        raise LusError(
            f"The pseudonyms in {folder.root} were made with another key, so one patient would become two.",
            "Give the same {} as before, or choose another {}.",
            *(Option("workspace"), Option("out")),
        )
    if workspace:
        return workspace, open_key(workspace)
    if beside.exists() and any(beside.iterdir()) and not (beside / "data_manifests").exists():
        raise LusError(
            f"{beside} is taken, and the patients' identities would go there.", "Choose another {}.", Option("out")
        )
    if not os.access(beside if beside.exists() else beside.parent, os.W_OK):
        raise LusError(
            f"Cannot write {beside}, where the patients' identities would go.",
            "Give the predictions a folder further down, such as {}.",
            Option("out", folder.root / "predictions"),
        )
    workspace = Workspace.create(beside)
    return workspace, open_key(workspace, key_file or next(folder.root.glob(KEY_FILE), None))


def require_known_clips(
    folder: PredictionFolder, workspace: Workspace, tables: Workspace | Change, key: Key | None
) -> None:
    """An earlier clip may leave the folder only because its patient was forgotten."""
    unknown = folder.clips.keys() - set(tables.read(SUBJECTS if key else CLIPS)["clip_id"]) if folder.clips else set()
    if key and unknown:
        tombstones = set(tables.read(FORGOTTEN)["mark"])
        marks = {c: (key.clip_tombstone(c), key.pseudonym_tombstone(folder.patient_of[c])) for c in unknown}
        unknown = {clip_id for clip_id in unknown if tombstones.isdisjoint(marks[clip_id])}
    elif not folder.marker.key and workspace_of(folder.root) == workspace.root.resolve():
        return  # This very copy had them, and a copy keeps no tombstones.
    if unknown:
        raise LusError(
            f"{workspace.root} does not know {count(len(unknown), 'clip')} in {folder.root}.",
            "Name the workspace of those predictions with {}, or if it is read-only, name their files again. {}",
            *(Option("workspace"), START_AFRESH),
        )


def forget_patterns(change: Change, key: Key, results: Mapping[Input, FileResult]) -> None:
    """Take from these files, if they were only predicted, the patient, visit and zone that an earlier pattern gave.

    What a steward has ruled on stays.
    """
    index, subjects, aliases = FileIndex(change, key), read_subjects(change), change.read(ALIASES)
    ruled_on, pseudonyms = {*aliases["alias"], *aliases["patient_id"]}, Pseudonyms(key, subjects.values())
    headers = {result.source_sha256: result.subject for result in results.values() if result.header}
    for entry in index.with_status(FileStatus.PREDICTED):
        if entry.source_sha256 not in headers:
            continue
        subject, said = subjects[entry.clip_id], entry.provenance
        entry.provenance = replace(said, patient="", visit="", site=None)
        fresh = subject_of(str(entry.source_sha256), headers[entry.source_sha256], entry.provenance)
        if said.site and subject.site == said.site:
            subject = replace(subject, site=fresh.site)
        if said.visit and subject.visit_name == said.visit:
            subject = replace(subject, visit_name=fresh.visit_name)
        if subject.identity == Identity.PATH and subject.patient_id not in ruled_on:
            subject = pseudonyms.assign(subject.unidentified())
        subjects[entry.clip_id] = subject
    index.write(change)
    change.write(SUBJECTS, SUBJECTS.rows(map(vars, subjects.values())))


def clip_identities(tables: Workspace | Change, key: Key | None) -> dict[str, ClipIdentity]:
    """For every clip that the workspace knows. Visits are ordered among ingested and predicted clips together."""
    clips = {clip["clip_id"]: clip for clip in CLIPS.records(tables.read(CLIPS))}
    if key:
        roster = Roster.read(tables)
        patients = {patient_id: vars(patient) for patient_id, patient in roster.patients().items()}
        clips = {
            c: clips.get(c, {"site": roster.subjects[c].site}) | vars(visit) | {"patient_id": roster.patient_of[c]}
            for c, visit in roster.visits(key).items()
        }
    else:
        patients = {row["patient_id"]: row for row in PATIENTS.records(tables.read(PATIENTS))}
    first_date: dict[str, date] = defaultdict(lambda: date.max)
    for clip in clips.values():
        first_date[clip["patient_id"]] = min(first_date[clip["patient_id"]], clip["shifted_date"] or date.max)
    return {
        clip_id: ClipIdentity(
            patient_id=clip["patient_id"],
            identity=patients[clip["patient_id"]]["identity"],
            doubt=patients[clip["patient_id"]]["doubt"],
            visit=clip["visit"],
            visit_order=clip["visit_order"],
            phase=clip["phase"],
            day=(clip["shifted_date"] - first_date[clip["patient_id"]]).days if clip["shifted_date"] else None,
            site=clip["site"],
        )
        for clip_id, clip in clips.items()
    }


def record_folder(workspace: Workspace, folder: Path, name: str, rows: Mapping[str, Record]) -> Path:
    """Note the folder, so that forgetting a patient finds it. Returns the table `name` that ties its clips to files."""
    earlier = [export for export in read_exports(workspace) if export.path == str(folder)]
    if (new := rows.keys() - {clip_id for export in earlier for clip_id in export.clip_ids}) or not earlier:
        record_export(workspace, kind="prediction", path=folder, clip_ids=new)
    subjects, path = read_subjects(workspace), workspace.folder(LOOK_UP_TABLES) / f"{name}.csv"
    named = (row | {"real_id": subjects[clip_id].real_id} for clip_id, row in rows.items())
    write_rows(path, _LOOK_UP_COLUMNS, sorted([row[column] for column in _LOOK_UP_COLUMNS] for row in named))
    return path
