"""Withdrawn consent."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from lusdata.curation.duplicates.dismissals import pruned_dismissals
from lusdata.identity.key import Key, open_key
from lusdata.identity.pseudonyms import marks
from lusdata.identity.roster import settle_patients
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import HELD, STAGING
from lusdata.ingestion.rows import subject_row
from lusdata.manifests import history
from lusdata.manifests.cohort import bridging_links, linked_groups
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.handouts import HANDOUTS, encode_handouts, read_handouts
from lusdata.manifests.runs import RUN_DATA, RUN_DATA_FILE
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
from lusdata.manifests.workspace import Change, StrPath, Workspace
from lusdata.stewardship.describing import TEMPLATE
from lusdata.stewardship.directory import Directory
from lusdata.stewardship.holding import held_receipts
from lusdata.stewardship.masking import Affected
from lusdata.stewardship.traces import delete_pictures
from lusdata.wording import count

FORGOTTEN_MARKER = "forgotten"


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
        names |= _earlier_pseudonyms(opened, clip_ids) - present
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
        _rewrite_history(change, without)
        _rewrite_runs(change, clip_ids)
        if handouts := read_handouts(opened):
            kept = [replace(out, clip_ids=sorted(set(out.clip_ids) - names)) for out in handouts]
            change.write_file(HANDOUTS, encode_handouts(kept))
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


def _earlier_pseudonyms(workspace: Workspace, clip_ids: Collection[str]) -> set[str]:
    """Those that their clips had in stored versions, before a link or a pattern."""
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
        data = RUN_DATA.read(path)
        if (theirs := data["clip_id"].isin(clip_ids)).any():
            data.loc[theirs, ["clip_id", "patient_id", "source_sha256", "sha256"]] = FORGOTTEN_MARKER
            data.loc[theirs, "labels_sha256"] = None
            data.loc[theirs, "frame_id"] = min(0, data["frame_id"].min()) - theirs.cumsum()[theirs]
            change.write_file(path.relative_to(change.workspace.root).as_posix(), RUN_DATA.encode(data))
