"""The cohort: which patients must stay on one side of a split, which frames may be used, and how many there are."""

from collections.abc import Collection
from itertools import pairwise

import pandas as pd

from lusdata.advice import Advice, Command
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS, SPLITS, Identity, LinkReason
from lusdata.workspace.workspace import Workspace

UNKNOWN_IDENTITIES = (Identity.STUDY, Identity.FILE)
"""Patients with one of these as their `identity` join no split."""

SIDES = {"pretrain": "train", "train": "train", "val": "val", "test": "test"}
"""Each split's side. `pretrain` and `train` are one side, since a model learns from both."""

NO_SPLIT = "no split"

PLACE_UNKNOWN = Advice(
    "Say who they are with {}, or that each is someone else with {}.", Command.PATIENTS_LINK, Command.PATIENTS_CONFIRM
)
FILL_SPLITS = Advice(
    "Add hospital or labelled patients and run {} again. With three or more unlinked patients, {} also fills it.",
    Command.SPLIT,
    Command.SPLIT(reshuffle=True),
)


def linked_groups(links: pd.DataFrame) -> dict[str, str]:
    """Map each linked patient to their group, which is named after the smallest patient id in it."""
    parent: dict[str, str] = {}

    def root(patient: str) -> str:
        while parent.setdefault(patient, patient) != patient:
            parent[patient] = parent[parent[patient]]
            patient = parent[patient]
        return patient

    for one, other in zip(links["patient_id"], links["other_patient_id"], strict=True):
        smaller, larger = sorted((root(one), root(other)))
        parent[larger] = smaller
    return {patient: root(patient) for patient in parent}


def bridging_links(all_links: pd.DataFrame, kept_links: pd.DataFrame, patient_ids: Collection[str]) -> pd.DataFrame:
    """New links that keep `patient_ids` together where only a clip or patient that is being left out joined them."""
    before, after = linked_groups(all_links), linked_groups(kept_links)
    pieces: dict[str, set[str]] = {}
    for patient_id in before.keys() & set(patient_ids):
        pieces.setdefault(before[patient_id], set()).add(after.get(patient_id, patient_id))
    return LINKS.rows(
        {"patient_id": one, "other_patient_id": other, "reason": LinkReason.THROUGH_OMITTED}
        for group in pieces.values()
        for one, other in pairwise(sorted(group))
    )


def leaks(splits: pd.DataFrame, links: pd.DataFrame) -> list[dict[str, str]]:
    """The groups of linked patients that lie on two sides or in two folds. Each maps its patients to their splits."""
    groups = linked_groups(links)
    group = splits["patient_id"].map(lambda patient_id: groups.get(patient_id, patient_id))
    spread = splits.assign(side=splits["split"].map(SIDES)).groupby(group)[["side", "fold"]].transform("nunique")
    leaking = (spread > 1).any(axis="columns")
    return [
        dict(zip(members["patient_id"], members["split"], strict=True))
        for _, members in splits[leaking].groupby(group[leaking])
    ]


def require_sound_split(workspace: Workspace) -> None:
    """Raise unless patients have been split, and no linked patients lie on two sides."""
    workspace.require_clips()
    splits = workspace.read(SPLITS)
    if splits.empty:
        raise LusError("No patient is in a split yet.", "Run {} first.", Command.SPLIT)
    if found := leaks(splits, workspace.read(LINKS)):
        members = ", ".join(f"{patient} ({split})" for patient, split in found[0].items())
        raise LusError(f"The split leaks: {members} are linked.", "Run {} to see how to mend it.", Command.SPLIT)


def is_usable(clips: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of `clips` training can use."""
    return ~clips["excluded"] & (clips["mode"] == "b_mode")


def usable_frames(workspace: Workspace, *, all_modes: bool = False) -> pd.DataFrame:
    """The frames of clips that are B-mode and not excluded, blank ones included.

    Columns: those of `frames`, then `patient_id`, `source`, `source_sha256`, `scanner`, and `split` and `fold`,
    which are null for a patient in no split.
    """
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", "source", "source_sha256", "scanner", "mode", "excluded"])
    clips = clips[~clips["excluded"] if all_modes else is_usable(clips)].drop(columns=["mode", "excluded"])
    splits = workspace.read(SPLITS, ["patient_id", "split", "fold"])
    return workspace.read(FRAMES).merge(clips.merge(splits, on="patient_id", how="left"), on="clip_id")


def count_by(clips: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """The number of `patients`, `clips` and `frames` for each combination of values in `columns`."""
    groups = clips.groupby(list(columns), as_index=False)
    return groups.agg(patients=("patient_id", "nunique"), clips=("clip_id", "size"), frames=("n_frames", "sum"))
