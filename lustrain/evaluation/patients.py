"""Which patients are scored, and which of them a model has seen."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import pandas as pd

from lusdata.errors import LusError
from lusdata.manifests.cohort import UNKNOWN_IDENTITIES, linked_groups
from lusdata.manifests.schemas import CLIPS, FRAMES, LINKS, PATIENTS, SPLITS
from lusdata.manifests.table import Manifest
from lusdata.manifests.workspace import Workspace


class AllHeldOut(Workspace):
    """A workspace read as if every patient were in `test`, whether or not it was ever split."""

    def read(self, manifest: Manifest, columns: Sequence[str] | None = None) -> pd.DataFrame:
        if manifest is not SPLITS:
            return super().read(manifest, columns)
        everyone = SPLITS.rows(
            {"patient_id": patient, "split": "test"} for patient in self.read(PATIENTS)["patient_id"]
        )
        return everyone[list(columns or everyone.columns)]


def unidentified(workspace: Workspace) -> list[str]:
    patients = workspace.read(PATIENTS)
    return patients.loc[patients["identity"].isin(UNKNOWN_IDENTITIES), "patient_id"].tolist()


def resampling_links(workspace: Workspace) -> pd.DataFrame:
    """The links, and one chain through the patients of unknown identity, who may all be one person."""
    chain = pd.DataFrame(list(pairwise(unidentified(workspace))), columns=["patient_id", "other_patient_id"])
    return pd.concat([workspace.read(LINKS, list(chain.columns)), chain])


def recognised(workspace: Workspace, data: pd.DataFrame) -> pd.DataFrame:
    """A run's data record as this workspace's clips: all those of each patient whom it used, or who is linked to one.

    Another workspace has other pseudonyms, so a source file's hash tells too, and so does a frame's, which outlasts
    a change of header. A picture that several of the run's patients share, such as a title screen, tells nothing.
    """
    clips = workspace.read(CLIPS, ["clip_id", "patient_id", "source_sha256"])
    frames = workspace.read(FRAMES, ["clip_id", "sha256", "blank"])
    linked = linked_groups(workspace.read(LINKS))
    groups = clips["patient_id"].map(lambda patient: linked.get(patient, patient))
    owners = data.groupby("sha256")["patient_id"].nunique()
    frames = frames[~frames["blank"] & frames["sha256"].isin(owners.index[owners == 1])]
    parts = []
    for role, rows in data.groupby("role"):
        known = clips["patient_id"].isin(rows["patient_id"]) | clips["source_sha256"].isin(rows["source_sha256"])
        known |= clips["clip_id"].isin(frames.loc[frames["sha256"].isin(rows["sha256"]), "clip_id"])
        parts.append(clips[groups.isin(groups[known])].assign(role=str(role)))
    return pd.concat(parts)


def refuse_any(seen: pd.DataFrame, scored: Collection[str], *, who: str) -> None:
    if both := sorted(set(seen["patient_id"]).intersection(scored)):
        raise LusError(
            f"{who} has seen {len(both)} of the patients to be scored, such as {', '.join(both[:3])}, so its scores "
            "would be too good. Use --split test where it was trained, or a workspace without these patients."
        )
