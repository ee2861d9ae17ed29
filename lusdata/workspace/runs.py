"""Each run's record of the data that it used, and which of a workspace's patients a run has therefore seen.

A record that is handed to another hospital is `disguised`. Patients are recognised from either kind.
"""

import hashlib
from collections.abc import Collection
from functools import cache

import pandas as pd

from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS, RUN_DATA, RUN_DATA_FILE, Split
from lusdata.workspace.cohort import linked_groups
from lusdata.workspace.workspace import Workspace

TELLING_COLUMNS = ["patient_id", "clip_id", "source_sha256", "sha256"]
"""Those by which a run's frames are recognised."""


def run_data(workspace: Workspace) -> dict[str, pd.DataFrame]:
    """Each run's name and the frames that it used."""
    return {path.parent.name: RUN_DATA.read(path) for path in sorted(workspace.runs.glob(f"*/{RUN_DATA_FILE}"))}


def runs_using(workspace: Workspace, clip_ids: Collection[str]) -> list[str]:
    """The names of the runs that used any of these clips."""
    return [name for name, data in run_data(workspace).items() if data["clip_id"].isin(clip_ids).any()]


def disguised(rows: pd.DataFrame, salt: str) -> pd.DataFrame:
    """The rows with a salted hash in place of each id and hash, and with the salt in a column of its own."""

    @cache
    def salted(value: str) -> str:
        return hashlib.sha256(f"{salt}{value}".encode()).hexdigest()[:24]

    columns = rows.columns.intersection(TELLING_COLUMNS)
    return rows.assign(salt=salt, **{column: rows[column].map(salted).astype(str) for column in columns})


def seen_patients(workspace: Workspace, data: pd.DataFrame) -> set[str]:
    """The workspace's patients who are in these rows of a run's record, and all who are linked to them.

    Another workspace has other pseudonyms, so a source file's hash tells too, and so do its frames' hashes, which
    outlast a change of header.
    """
    if data.empty:
        return set()
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", "source_sha256"])
    frames = workspace.read(FRAMES, ["clip_id", "sha256", "blank"])
    linked = linked_groups(workspace.read(LINKS))
    patients = clips["patient_id"]
    if "salt" in data:
        clips, frames = (disguised(rows, data["salt"].iloc[0]) for rows in (clips, frames))
    known = clips["patient_id"].isin(data["patient_id"]) | clips["source_sha256"].isin(data["source_sha256"])
    known |= clips["clip_id"].isin(_clips_with_same_pictures(frames[~frames["blank"]], data))
    groups = patients.map(lambda patient: linked.get(patient, patient))
    return set(patients[groups.isin(groups[known])])


def held_out_but_seen(workspace: Workspace, data: pd.DataFrame, splits: "pd.Series[str]") -> "pd.Series[str]":
    """The entries of `splits`, which go by patient, that make a run's scores too good.

    They are the `val` and `test` patients whom it learnt from, and the `test` patients whom it was tuned on.
    """
    tuned_on = data["role"] == Split.VAL
    learnt = splits.index.isin(seen_patients(workspace, data[~tuned_on])) & splits.isin([Split.VAL, Split.TEST])
    tuned = splits.index.isin(seen_patients(workspace, data[tuned_on])) & (splits == Split.TEST)
    return splits[learnt | tuned]


def _clips_with_same_pictures(frames: pd.DataFrame, data: pd.DataFrame) -> "pd.Series[str]":
    """The clips in `frames` that show what one of the run's did.

    A title card tells nothing. That is a picture which several of the run's patients have, or the only one that two
    clips share although both have others.
    """
    here, used = (rows.drop_duplicates(["clip_id", "sha256"]) for rows in (frames, data))
    here, used = (rows.assign(still=~rows["clip_id"].duplicated(keep=False)) for rows in (here, used))
    used = used[used.groupby("sha256")["patient_id"].transform("nunique") == 1]
    shared = here.merge(used, on="sha256", suffixes=("", "_used"))
    telling = shared.duplicated(["clip_id", "clip_id_used"]) | shared["still"] | shared["still_used"]
    return shared.loc[telling, "clip_id"]
