"""The record, in each run's folder, of the data that it used."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa

from lusdata.manifests.table import Column, Manifest
from lusdata.manifests.workspace import Workspace

RUN_DATA_FILE = "data.parquet"

RUN_DATA = Manifest(
    "data",
    "frame that a run, or the run that its backbone came from, used",
    ("role", "frame_id"),
    (
        Column("role", pa.string(), "What the frame was used for.", values=("pretrain", "train", "val")),
        Column("frame_id", pa.int64(), "The frame."),
        Column("clip_id", pa.string(), "Its clip."),
        Column("patient_id", pa.string(), "Its patient at the time."),
        Column("source_sha256", pa.string(), "Hash of the clip's source file."),
        Column("sha256", pa.string(), "Hash of the frame at the time."),
        Column("labels_sha256", pa.string(), "Hash of its labels at the time, if they were used.", nullable=True),
    ),
)


def run_data(workspace: Workspace) -> dict[str, pd.DataFrame]:
    """Each run's name and the frames that it used."""
    return {path.parent.name: RUN_DATA.read(path) for path in sorted(workspace.runs.glob(f"*/{RUN_DATA_FILE}"))}


def runs_using(workspace: Workspace, clip_ids: Collection[str]) -> list[str]:
    return [name for name, data in run_data(workspace).items() if data["clip_id"].isin(clip_ids).any()]
