"""Withdrawn consent."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from lusdata.curation.duplicates.dismissals import pruned_dismissals
from lusdata.disk import StrPath
from lusdata.identity.key import Key, open_key
from lusdata.identity.pseudonyms import marks
from lusdata.identity.roster import settle_patients
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import HELD, STAGING
from lusdata.ingestion.rows import subject_row
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.schemas import (
    CLIPS,
    FINGERPRINTS,
    FORGOTTEN,
    FRAMES,
    LINKS,
    ORIGINS,
    PRIVATE,
    PUBLIC,
    SUBJECTS,
)
from lusdata.manifests.table import Manifest
from lusdata.stewardship.describing import TEMPLATE
from lusdata.stewardship.directory import Directory
from lusdata.stewardship.holding import held_receipts
from lusdata.stewardship.masking import Affected
from lusdata.stewardship.past import earlier_pseudonyms, rewrite_history, rewrite_runs
from lusdata.stewardship.traces import delete_pictures
from lusdata.wording import count
from lusdata.workspace import history
from lusdata.workspace.cohort import bridging_links, linked_groups
from lusdata.workspace.exports import EXPORTS_FILE, encode_exports, read_exports
from lusdata.workspace.workspace import Change, Workspace


@dataclass(frozen=True)
class Forgotten:
    patient_ids: tuple[str, ...]
    frames: int
    affected: Affected
    linked_patients: tuple[str, ...]
    """Linked to these patients and perhaps the same people, but not forgotten unless named too."""


def forget_patients(
    patients: Sequence[str], *, workspace: StrPath = ".", confirm: Callable[[Forgotten], bool] = lambda _: True
) -> Forgotten | None:
    """Remove patients from the workspace and its stored versions for good, and keep them from coming back.

    Source files, trained weights and copies outside the workspace stay; the result names the last two.
    `confirm` sees what would go, and if it says no, nothing does.
    """
    opened = Workspace.open(workspace)
    with opened.change() as change:
        all_clips = CLIPS.records(change.read(CLIPS))
        present = {clip["patient_id"] for clip in all_clips}
        others = [name for name in patients if name not in present]
        found = map(Directory(opened).patient, others) if others else ()
        patient_ids = sorted(present.intersection(patients).union(found))
        clips = [clip for clip in all_clips if clip["patient_id"] in patient_ids]
        clip_ids = [clip["clip_id"] for clip in clips]
        frames = change.read(FRAMES)
        frame_ids = frames["frame_id"][frames["clip_id"].isin(clip_ids)].tolist()
        links = change.read(LINKS)
        groups = linked_groups(links)
        own_groups = {groups.get(patient_id) for patient_id in patient_ids}
        linked = sorted(other for other, group in groups.items() if group in own_groups and other not in patient_ids)
        result = Forgotten(tuple(patient_ids), len(frame_ids), Affected.by(opened, clip_ids), tuple(linked))
        if not confirm(result):
            return None

        names = {*patient_ids, *clip_ids, *(clip["source_sha256"] for clip in clips)}
        names |= earlier_pseudonyms(opened, clip_ids) - present
        key = open_key(opened) if (opened.root / SUBJECTS.path).exists() else None
        if key:
            names |= _forget_privately(change, key, clip_ids)

        def without(manifest: Manifest, rows: pd.DataFrame) -> pd.DataFrame:
            return _without(manifest, rows, names, frame_ids)

        for manifest in (*PUBLIC, *PRIVATE) if key else PUBLIC:
            change.write(manifest, without(manifest, change.read(manifest)))
        change.put(LINKS, LINKS.records(bridging_links(links, change.read(LINKS), linked)))
        if key:
            settle_patients(change, key)
        rewrite_history(change, without)
        rewrite_runs(change, clip_ids)
        if handouts := read_exports(opened):
            kept = [replace(out, clip_ids=sorted(set(out.clip_ids) - names)) for out in handouts]
            change.write_file(EXPORTS_FILE, encode_exports(kept))
        delete_pictures(change, clips)
        for path in (STAGING, *(f"frames/{clip_id}" for clip_id in clip_ids)):
            change.delete(path)
        change.commit(f"{history.FORGETTING}: {count(len(patient_ids), 'patient')}")
    return result


def _without(
    manifest: Manifest, rows: pd.DataFrame, names: Collection[str], frame_ids: Collection[int]
) -> pd.DataFrame:
    """The rows that mention none of these patients, clips, files and frames."""
    mentions = pd.Series(False, rows.index)
    for column in manifest.columns:
        if column.name == "frame_id" or column.refers_to == "frames.frame_id":
            mentions |= rows[column.name].isin(frame_ids)
        elif column.name.endswith(("patient_id", "clip_id", "source_sha256")):
            mentions |= rows[column.name].isin(names)
    rows = rows[~mentions]
    return pruned_dismissals(rows, lambda clip_id: clip_id not in names) if manifest is FINGERPRINTS else rows


def _forget_privately(change: Change, key: Key, clip_ids: Collection[str]) -> set[str]:
    """Leave the marks, and clear held clips and the template. Returns the hashes of their held files."""
    subjects = [subject for subject in SUBJECTS.records(change.read(SUBJECTS)) if subject["clip_id"] in clip_ids]
    own_marks = {key.own_mark}.union(*(marks(key, subject) for subject in subjects))
    held = {sha256: found for sha256, found in _held_marks(change.workspace, key).items() if found & own_marks}
    change.put(FORGOTTEN, ({"mark": mark} for mark in own_marks.union(*held.values())))
    for clip_id in map(clip_id_of, held):
        change.delete(f"{HELD}/{clip_id}.png")
        change.delete(f"{HELD}/{clip_id}.json")
    if (template := change.workspace.root / TEMPLATE).exists():
        lines = template.read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if not any(clip_id.encode() in line for clip_id in clip_ids)]
        change.write_file(TEMPLATE, b"".join(kept))
    return set(held)


def _held_marks(workspace: Workspace, key: Key) -> dict[str, set[str]]:
    receipts = held_receipts(workspace)
    found: dict[str, set[str]] = {}
    for origin in ORIGINS.records(workspace.read(ORIGINS).dropna(subset="source_sha256")):
        if receipt := receipts.get(clip_id_of(sha256 := origin["source_sha256"])):
            subject = subject_row(sha256, receipt.subject, Provenance(**json.loads(origin["options"])))
            found.setdefault(sha256, set()).update(marks(key, subject))
    return found
