"""Honouring a withdrawn consent away from the workspace's own tables."""

import logging
from collections.abc import Iterable
from pathlib import Path

from lusdata.advice import Advice, Command
from lusdata.disk import StrPath
from lusdata.identity.key import KEY_FILE, Key, read_key
from lusdata.identity.pseudonyms import read_subjects
from lusdata.manifests.schemas import FORGOTTEN, SUBJECTS
from lusdata.workspace.workspace import Change, Workspace


def inherit_tombstones(change: Change, key: Key, key_file: StrPath) -> None:
    """Those who were forgotten in the workspace that lends its key stay out of this one too."""
    path = Path(key_file).resolve().with_name(Path(FORGOTTEN.path).name)
    tombstones = set(FORGOTTEN.read(path)["mark"]) if path.exists() else set()
    if key.fingerprint not in tombstones:
        return
    change.put(FORGOTTEN, ({"mark": mark} for mark in tombstones))
    for patient_id in sorted({subject.patient_id for subject in read_subjects(change).values()}):
        if key.pseudonym_tombstone(patient_id) in tombstones:
            forget = Command.PATIENTS_FORGET(patient_id, workspace=change.workspace.root)
            logging.getLogger(__name__).warning(
                Advice("{} was forgotten in the key's workspace, and is still in this one. Run {}.", patient_id, forget)
            )


def forgotten_clips(workspace: Workspace, clip_ids: Iterable[str]) -> set[str]:
    """Those of these clips that were erased when their patient was forgotten."""
    if not (workspace.has_private and (tombstones := set(workspace.read(FORGOTTEN)["mark"]))):
        return set()
    key = read_key(workspace.root / KEY_FILE)
    unknown = set(clip_ids) - set(workspace.read(SUBJECTS, ["clip_id"])["clip_id"])
    return {clip_id for clip_id in unknown if key.clip_tombstone(clip_id) in tombstones}
