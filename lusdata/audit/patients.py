"""Checks of who the patients are, that nobody is both learnt from and tested on, and that no split is empty."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from lusdata.advice import Advice, Command
from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.manifests import Snapshot, UnusableManifestError
from lusdata.curation.splits.settings import resolve_settings
from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS, PATIENTS, SPLITS
from lusdata.workspace.cohort import FILL_SPLITS, PLACE_UNKNOWN, UNKNOWN_IDENTITIES, is_usable, leaks, linked_groups

_PAIR = ["patient_id", "other_patient_id"]
_SPLIT, _LINK = Command.SPLIT, Command.PATIENTS_LINK
_LINK_IF_ONE_PERSON = Advice("If they are one person, run {}.", _LINK)


def check_identities(snapshot: Snapshot) -> Iterator[Finding]:
    """Find unknown patients, conflicts between headers, and links that the headers call for but `links` lacks."""
    patients = snapshot.read(PATIENTS)
    unknown = patients.loc[patients["identity"].isin(UNKNOWN_IDENTITIES), "patient_id"]
    yield from warnings("unknown_patient", unknown, "Patients with no usable id, who join no split", PLACE_UNKNOWN)
    conflicts = patients.dropna(subset="doubt")[["patient_id", "doubt"]].to_numpy()
    yield from warnings(
        "doubtful_identity",
        (f"{patient_id}: {conflict.replace('_', ' ')}" for patient_id, conflict in conflicts),
        "Patients whose headers disagree about who they are",
        Advice("Look them up with {}. Join two ids of one person with {}.", Command.PATIENTS_LOOKUP, _LINK),
    )
    groups = linked_groups(snapshot.read(LINKS))
    yield from errors(
        "link_missing",
        (
            f"{one} and {other}: {reason.replace('_', ' ')}"
            for one, other, reason in snapshot.header_links[list(LINKS.key)].to_numpy()
            if groups.get(one, one) != groups.get(other, other)
        ),
        "Patients who belong together by their headers, but whom no link keeps on one side",
        Advice.joined([Advice("Run {}, which stores the link.", _SPLIT), _LINK_IF_ONE_PERSON]),
    )


def check_leaks(snapshot: Snapshot, duplicates: pd.DataFrame) -> Iterator[Finding]:
    """Check the split against the stored links, the headers, and the `duplicates` that a fresh search found."""
    patients = snapshot.read(PATIENTS)
    in_split = patients["patient_id"].isin(snapshot.read(SPLITS)["patient_id"])
    links = pd.concat([snapshot.read(LINKS)[_PAIR], duplicates[_PAIR]])
    with suppress(UnusableManifestError):  # `check_identities` says that the headers could not be read.
        links = pd.concat([links, snapshot.header_links[_PAIR]])
    # The stored rows, since `read` would hide a patient who is listed in two splits.
    splits = snapshot.tables[SPLITS].reset_index(drop=True)
    yield from errors(
        "split_leak",
        (_describe_places(splits[splits["patient_id"].isin(group)]) for group in leaks(splits, links)),
        "Patients, or groups of linked patients, that lie on two sides of the split",
        Advice("Run {} to see how to mend it, or {} to start afresh.", _SPLIT, _SPLIT(reshuffle=True)),
    )
    unknown = patients["identity"].isin(UNKNOWN_IDENTITIES)
    yield from errors(
        "unknown_patient_in_split",
        patients.loc[unknown & in_split, "patient_id"],
        "Patients in a split who could be anyone",
        Advice.joined([Advice("Run {} to take them out.", _SPLIT), Advice("Or say who they are with {}.", _LINK)]),
    )
    unsplit = patients.loc[~unknown & ~in_split, "patient_id"]
    yield from warnings("not_split", unsplit, "Patients who are in no split yet", Advice("Run {}.", _SPLIT))
    yield from warnings(
        "duplicate_recording",
        (f"{one} and {other}" for one, other in duplicates[["clip_id", "other_clip_id"]].to_numpy()),
        "Pairs of clips that seem to be one recording under two patients",
        Advice.joined([Advice("{} keeps each pair on one side.", _SPLIT), _LINK_IF_ONE_PERSON]),
    )
    exclude_one = Advice("Unless it is a title card, run {} on one clip.", Command.CLIPS_EXCLUDE)
    yield from warnings(
        "identical_frames",
        _clips_sharing_a_frame(snapshot, linked_groups(links)),
        "Clips of unlinked patients that have a frame in common",
        Advice.joined([exclude_one, _LINK_IF_ONE_PERSON]),
    )


def check_splits_filled(snapshot: Snapshot) -> Iterator[Finding]:
    """Linking, forgetting or excluding can leave nobody to learn from, tune on or test on."""
    splits, clips = snapshot.read(SPLITS), snapshot.read(CLIPS)
    if splits.empty:
        return
    settings = resolve_settings(splits, {}, reshuffle=False)
    usable = splits[splits["patient_id"].isin(clips.loc[is_usable(clips), "patient_id"])]
    empty = [str(split) for split in settings.fine_tuning_shares if split not in set(usable["split"])]
    empty += [f"fold {fold}" for fold in sorted(set(range(settings.folds)) - set(usable["fold"].dropna()))]
    yield from warnings("empty_split", empty, "Splits or folds with no patient", FILL_SPLITS)


def _clips_sharing_a_frame(snapshot: Snapshot, groups: dict[str, str]) -> list[str]:
    """Each set of clips, as `A and B`, that has an identical frame under patients of different `groups`."""
    clips = snapshot.read(CLIPS, ["clip_id", "patient_id"])
    clips = clips.assign(group=[groups.get(patient_id, patient_id) for patient_id in clips["patient_id"]])
    frames = snapshot.read(FRAMES, ["clip_id", "sha256", "blank"]).merge(clips)
    frames = frames[~frames["blank"] & frames["sha256"].duplicated(keep=False)].drop_duplicates(["sha256", "clip_id"])
    shared = frames[frames.groupby("sha256")["group"].transform("nunique") > 1]
    clips_with = defaultdict(list)
    for sha256, clip_id in shared[["sha256", "clip_id"]].to_numpy():
        clips_with[sha256].append(clip_id)
    return sorted(set(map(" and ".join, clips_with.values())))


def _describe_places(splits: pd.DataFrame) -> str:
    return ", ".join(
        f"{patient_id} in {split}{'' if pd.isna(fold) else f' (fold {fold})'}"
        for patient_id, split, fold in splits[["patient_id", "split", "fold"]].to_numpy()
    )
