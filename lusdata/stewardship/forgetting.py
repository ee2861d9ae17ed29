"""Withdrawn consent: removing patients from a workspace, its stored versions, its runs' records and its predictions."""

import hashlib
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from lusdata.advice import Advice, Command
from lusdata.curation.duplicates.dismissals import pruned_dismissals
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.key import Key
from lusdata.identity.patients import settle_patients
from lusdata.identity.pseudonyms import tombstones
from lusdata.ingestion.index import read_entries
from lusdata.ingestion.tasks import HELD, STAGING
from lusdata.manifests.predictions import LOOK_UP_TABLES, RATERS_SCORES
from lusdata.manifests.schemas import (
    FINGERPRINTS,
    FORGOTTEN,
    FRAMES,
    LINKS,
    PRIVATE,
    PUBLIC,
    RUN_DATA_FILE,
)
from lusdata.manifests.table import Manifest
from lusdata.stewardship.describing import TEMPLATE
from lusdata.stewardship.directory import Directory
from lusdata.stewardship.masking import EXCLUDED, MASKED, Affected, delete_pictures
from lusdata.stewardship.predictions import remove_patients, remove_scores_of, without_lines_of
from lusdata.stewardship.whom_to_forget import People, find_people, unknown_nearby, unread_files
from lusdata.study.workspaces import prediction_folders
from lusdata.wording import count, listed
from lusdata.workspace import history
from lusdata.workspace.cohort import bridging_links, linked_groups
from lusdata.workspace.exports import EXPORTS_FILE, ExportRecord, encode_exports, exports_locked, read_exports
from lusdata.workspace.runs import IDENTIFYING_COLUMNS, read_record, record_files, rows_of_clips, runs_using
from lusdata.workspace.workspace import Change, Workspace

_FORGOTTEN_MARKER = "forgotten"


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
        people = find_people(change, patients)
        frames = change.read(FRAMES)
        frame_ids = frames["frame_id"][frames["clip_id"].isin(people.clip_ids)].tolist()
        groups = linked_groups(change.read(LINKS))
        their_groups = {groups.get(patient_id) for patient_id in people.patient_ids}
        linked = sorted(p for p, group in groups.items() if group in their_groups and p not in people.patient_ids)
        affected = _affected(opened, people)
        result = Forgotten(tuple(people.patient_ids), len(frame_ids), affected, tuple(linked), unknown_nearby(people))
        if not people.patient_ids:
            return result
        if not confirm(result):
            return None
        # Before the commit: after it, nothing is left by which a second call could find their rows.
        cleared = _clear_predictions(opened, people)
        _erase(change, people, frame_ids, linked)
        change.commit(f"patients forget: {count(len(people.patient_ids), 'patient')}", history.VersionKind.FORGETTING)
    return replace(result, affected=replace(result.affected, cleared=cleared))


def _affected(workspace: Workspace, people: People) -> Affected:
    """The copies and runs that have these patients.

    A run does not record whom it lost. So for a patient forgotten before, every run with a forgotten patient is named.
    """
    affected = Affected.by(workspace, people.clip_ids)
    if not people.earlier_tombstones:
        return affected
    exports = [
        one
        for one in read_exports(workspace)
        if one in affected.exports or people.earlier_tombstones & {*one.forgotten}
    ]
    runs = runs_using(workspace, [*people.clip_ids, _FORGOTTEN_MARKER])
    return replace(affected, runs=tuple(runs), exports=tuple(exports))


def _clear_predictions(workspace: Workspace, people: People) -> tuple[str, ...]:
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


def _erase(change: Change, people: People, frame_ids: Collection[int], linked: Collection[str]) -> None:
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
        change.write_file(
            EXPORTS_FILE, encode_exports(_without_patients(export, names, people.name_tombstones) for export in exports)
        )
    delete_pictures(change, people.clips)
    change.delete(STAGING)
    for clip_id in people.clip_ids:
        for folder in ("frames", EXCLUDED, MASKED):
            change.delete(f"{folder}/{clip_id}")
        for suffix in ("png", "json"):
            change.delete(f"{HELD}/{clip_id}.{suffix}")


def _without_patients(export: ExportRecord, names: set[str], name_tombstones: set[str]) -> ExportRecord:
    if names.isdisjoint(export.clip_ids):
        return export
    return replace(
        export, clip_ids=sorted(set(export.clip_ids) - names), forgotten=sorted({*export.forgotten, *name_tombstones})
    )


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


def _forget_privately(change: Change, key: Key, directory: Directory, people: People) -> set[str]:
    """Leave tombstones, and clear the tables that name files. Returns the hashes and ids of all their files."""
    root, clip_ids = change.workspace.root, set(people.clip_ids)
    digests = {key.fingerprint, *people.name_tombstones, *map(key.pseudonym_tombstone, people.pseudonyms)}
    digests = digests.union(*(tombstones(key, subject) for subject in people.subjects))
    change.put(FORGOTTEN, ({"mark": digest} for digest in digests))
    for table in (*root.glob(TEMPLATE), *root.glob(f"{LOOK_UP_TABLES}/*.csv")):
        change.write_file(table.relative_to(root).as_posix(), without_lines_of(table.read_bytes(), clip_ids))
    hashes = {str(entry.source_sha256) for entry in directory.files if entry.clip_id in clip_ids}
    return hashes | unread_files(read_entries(change), people)


def _rewrite_history(change: Change, without: Callable[[Manifest, pd.DataFrame], pd.DataFrame]) -> None:
    root, manifests = change.workspace.root, {manifest.name: manifest for manifest in PUBLIC}
    log = history.read_log(root)
    new_hash = {}
    for name, sha256 in {item for version in log for item in version.manifests.items()}:
        new_hash[sha256] = sha256
        if (path := root / history.object_path(sha256)).exists():
            data = manifests[name].encode(without(manifests[name], manifests[name].read(path)))
            new_hash[sha256] = hashlib.sha256(data).hexdigest()
            change.write_file(history.object_path(new_hash[sha256]), data)
    for sha256 in new_hash.keys() - new_hash.values():
        change.delete(history.object_path(sha256))
    log = [replace(v, manifests={name: new_hash[sha256] for name, sha256 in v.manifests.items()}) for v in log]
    change.write_file(history.LOG, history.encode_log(log))


def _rewrite_runs(change: Change, clip_ids: Collection[str]) -> None:
    """A run keeps a nameless row for each frame, so that the audit goes on saying that its weights saw them."""
    for path in change.workspace.runs.rglob(RUN_DATA_FILE):
        data = read_record(path.parent)
        if (theirs := rows_of_clips(data, clip_ids)).any():
            data.loc[theirs, IDENTIFYING_COLUMNS] = _FORGOTTEN_MARKER
            data.loc[theirs, ["labels_sha256", "fingerprint"]] = None
            data.loc[theirs, "frame_id"] = min(0, data["frame_id"].min()) - theirs.cumsum()[theirs]
            for name, content in record_files(data).items():
                change.write_file(path.with_name(name).relative_to(change.workspace.root).as_posix(), content)
