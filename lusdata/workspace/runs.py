"""The record, in each run's folder, of the data that it used."""

from collections.abc import Collection

import pandas as pd

from lusdata.manifests.schemas import RUN_DATA, RUN_DATA_FILE
from lusdata.workspace.workspace import Workspace


def run_data(workspace: Workspace) -> dict[str, pd.DataFrame]:
    """Each run's name and the frames that it used."""
    return {path.parent.name: RUN_DATA.read(path) for path in sorted(workspace.runs.glob(f"*/{RUN_DATA_FILE}"))}


def runs_using(workspace: Workspace, clip_ids: Collection[str]) -> list[str]:
    return [name for name, data in run_data(workspace).items() if data["clip_id"].isin(clip_ids).any()]
