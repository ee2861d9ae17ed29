"""Checks that nobody is both learnt from and tested on, and that somebody is on each side."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.identities import links_in_headers
from lusdata.audit.manifests import Snapshot
from lusdata.curation.splits.settings import resolve_settings
from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS, PATIENTS, SPLITS
from lusdata.workspace.cohort import FILL_SPLITS, UNKNOWN_IDENTITIES, is_usable, leaks, linked_groups

_PAIR = ["patient_id", "other_patient_id"]
_WAYS_OUT = "Run `lus split --by-patient` for the ways out, or `lus split --by-patient --reshuffle` to start afresh."


def check_leaks(snapshot: Snapshot, duplicates: pd.DataFrame) -> Iterator[Finding]:
    patients = snapshot.read(PATIENTS)
    placed = snapshot.read(SPLITS)["patient_id"]
    links = pd.concat([snapshot.read(LINKS)[_PAIR], duplicates[_PAIR], links_in_headers(snapshot)[_PAIR]])
    splits = snapshot.tables[SPLITS].reset_index(drop=True)
    yield from errors(
        "split_leak",
        (_places(splits[splits["patient_id"].isin(group)]) for group in leaks(splits, links)),
        "Patients, or groups of linked patients, that lie on two sides of the split",
        _WAYS_OUT,
    )
    unknown, in_split = patients["identity"].isin(UNKNOWN_IDENTITIES), patients["patient_id"].isin(placed)
    yield from errors(
        "unknown_patient_in_split",
        patients.loc[unknown & in_split, "patient_id"],
        "Patients in a split who could be anyone",
        "Run `lus split --by-patient` to take them out. Or say who they are with `lus patients link`.",
    )
    yield from warnings(
        "not_split",
        patients.loc[~unknown & ~in_split, "patient_id"],
        "Patients who are in no split yet",
        "Run `lus split --by-patient`.",
    )
    yield from warnings(
        "duplicate_recording",
        (f"{one} and {other}" for one, other in duplicates[["clip_id", "other_clip_id"]].to_numpy()),
        "Pairs of clips that seem to be one recording under two patients",
        "`lus split --by-patient` keeps each pair on one side. If they are one person, run `lus patients link`.",
    )
    frames = snapshot.read(FRAMES, ["clip_id", "sha256", "blank"]).merge(
        snapshot.read(CLIPS, ["clip_id", "patient_id"])
    )
    frames = frames[~frames["blank"] & frames["sha256"].duplicated(keep=False)].drop_duplicates(["sha256", "clip_id"])
    groups = linked_groups(links)
    frames = frames.assign(group=[groups.get(patient_id, patient_id) for patient_id in frames["patient_id"].tolist()])
    shared = frames[frames.groupby("sha256")["group"].transform("nunique") > 1]
    clips_by_frame = defaultdict(list)
    for sha256, clip_id in zip(shared["sha256"].tolist(), shared["clip_id"].tolist(), strict=True):
        clips_by_frame[sha256].append(clip_id)
    yield from warnings(
        "identical_frames",
        sorted(set(map(" and ".join, clips_by_frame.values()))),
        "Clips of unlinked patients that have a frame in common",
        "Unless it is a title card, run `lus clips exclude` on one clip. "
        "If they are one person, run `lus patients link`.",
    )


def check_splits_filled(snapshot: Snapshot) -> Iterator[Finding]:
    """Linking, forgetting or excluding can leave nobody to learn from, tune on or test on."""
    splits, clips = snapshot.read(SPLITS), snapshot.read(CLIPS)
    if splits.empty:
        return
    settings = resolve_settings(splits, {}, reshuffle=False)
    usable = splits[splits["patient_id"].isin(clips.loc[is_usable(clips), "patient_id"])]
    empty = [split for split in settings.fine_tuning_shares if split not in set(usable["split"])]
    empty += [f"fold {fold}" for fold in sorted(set(range(settings.folds)) - set(usable["fold"].dropna()))]
    yield from warnings("empty_split", empty, "Splits or folds with no patient", FILL_SPLITS)


def _places(rows: pd.DataFrame) -> str:
    return ", ".join(
        f"{patient_id} in {split}{'' if pd.isna(fold) else f' (fold {fold})'}"
        for patient_id, split, fold in rows[["patient_id", "split", "fold"]].to_numpy()
    )
