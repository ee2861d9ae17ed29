"""Which patients are scored, and which of them are drawn as one."""

from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from lusdata.manifests.schemas import LINKS, PATIENTS, SPLITS
from lusdata.manifests.table import Manifest
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.workspace import Workspace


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
