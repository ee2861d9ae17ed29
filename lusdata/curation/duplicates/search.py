"""The duplicate search."""

import pandas as pd

from lusdata.manifests.workspace import Workspace


def find_duplicates(workspace: Workspace) -> pd.DataFrame:
    """Pairs of clips of two patients that show one recording. The search is not written yet."""
    names = ["clip_id", "other_clip_id", "patient_id", "other_patient_id"]
    return pd.DataFrame({name: pd.Series(dtype="str") for name in names} | {"similarity": pd.Series(dtype=float)})
