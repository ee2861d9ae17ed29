"""Which of a workspace's patients a run has seen, also where it was trained in another workspace."""

from collections.abc import Collection

import pandas as pd

from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS
from lusdata.workspace.cohort import linked_groups
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import patient_splits


def seen_patients(workspace: Workspace, data: pd.DataFrame) -> set[str]:
    """Those in these rows of a run's data record, and all who are linked to them.

    Another workspace has other pseudonyms, so a source file's hash tells too, and so do its frames' hashes, which
    outlast a change of header.
    """
    if data.empty:
        return set()
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", "source_sha256"])
    known = clips["patient_id"].isin(data["patient_id"]) | clips["source_sha256"].isin(data["source_sha256"])
    known |= clips["clip_id"].isin(_same_pictures(workspace, data))
    linked = linked_groups(workspace.read(LINKS))
    groups = clips["patient_id"].map(lambda patient: linked.get(patient, patient))
    return set(clips.loc[groups.isin(groups[known]), "patient_id"])


def refuse_seen(workspace: Workspace, data: pd.DataFrame, *, fold: int | None, who: str) -> None:
    """Raise if a run learnt from patients who are now `val` or `test`, or was tuned on any who are now `test`."""
    splits, tuned_on = patient_splits(workspace, fold), data["role"] == "val"
    for rows, forbidden in ((data[~tuned_on], ["val", "test"]), (data[tuned_on], ["test"])):
        seen = splits[splits.index.isin(seen_patients(workspace, rows)) & splits.isin(forbidden)]
        if len(seen):
            named = ", ".join(f"{patient} ({split})" for patient, split in seen.head(3).items())
            raise LusError(
                f"{who} has seen {len(seen)} of the patients who are now held out, such as {named}, so its scores "
                "would be too good. Train it again on the present split, from `lus pretrain` on."
            )


def refuse_any_seen(workspace: Workspace, data: pd.DataFrame, scored: Collection[str], *, who: str) -> None:
    """Raise if a run used any of these patients, for whatever purpose."""
    if both := sorted(seen_patients(workspace, data).intersection(scored)):
        raise LusError(
            f"{who} has seen {len(both)} of the patients to be scored, such as {', '.join(both[:3])}, so its scores "
            "would be too good. Use --split test where it was trained, or a workspace without these patients."
        )


def _same_pictures(workspace: Workspace, data: pd.DataFrame) -> "pd.Series[str]":
    """The clips that show what one of the run's did.

    A title card tells nothing. That is a picture which several of the run's patients have, or the only one that two
    clips share although both have others.
    """
    frames = workspace.read(FRAMES, ["clip_id", "sha256", "blank"])
    here, used = (rows.drop_duplicates(["clip_id", "sha256"]) for rows in (frames[~frames["blank"]], data))
    here, used = (rows.assign(still=~rows["clip_id"].duplicated(keep=False)) for rows in (here, used))
    used = used[used.groupby("sha256")["patient_id"].transform("nunique") == 1]
    shared = here.merge(used, on="sha256", suffixes=("", "_used"))
    telling = shared.duplicated(["clip_id", "clip_id_used"]) | shared["still"] | shared["still_used"]
    return shared.loc[telling, "clip_id"]
