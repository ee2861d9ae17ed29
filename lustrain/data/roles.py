"""Which patients a run learns from, validates on and is tested on."""

import hashlib

import pandas as pd

from lusdata.errors import LusError
from lusdata.manifests.schemas import RUN_DATA, SPLITS
from lusdata.workspace import cohort
from lusdata.workspace.workspace import Workspace


def patient_splits(workspace: Workspace, fold: int | None) -> "pd.Series[str]":
    """Each patient's split. With a `fold`, that fold is `test`, and the other test patients are `unused`."""
    cohort.require_sound_split(workspace)
    splits = workspace.read(SPLITS).set_index("patient_id")
    if fold is None:
        return splits["split"]
    in_fold = (splits["fold"] == fold).fillna(False).astype(bool)
    if not in_fold.any():
        raise LusError(f"No patient is in fold {fold}. Make folds, counted from 0, with `lus split --folds K`.")
    return splits["split"].replace("test", "unused").mask(in_fold, "test")


def split_frames(workspace: Workspace, fold: int | None) -> pd.DataFrame:
    """The usable frames in clip order, with `split` as `patient_splits` gives it."""
    splits = patient_splits(workspace, fold)
    frames = cohort.usable_frames(workspace).sort_values(["clip_id", "frame_index"], ignore_index=True)
    return frames.assign(split=frames["patient_id"].map(splits))


def evenly_spaced(frames: pd.DataFrame, per_clip: int) -> pd.DataFrame:
    """At most `per_clip` of each clip's frames, which come in order; 0 keeps them all."""
    if not per_clip:
        return frames
    clips = frames.groupby("clip_id")["frame_index"]
    stretch = clips.cumcount() * min(per_clip, len(frames)) // clips.transform("size")
    return frames[~frames.assign(stretch=stretch).duplicated(["clip_id", "stretch"])]


def data_rows(frames: pd.DataFrame, role: str) -> pd.DataFrame:
    """Frames as rows of a run's data record."""
    rows = frames.assign(role=role, labels_sha256=frames.get("labels_sha256"))
    return rows[[column.name for column in RUN_DATA.columns]]


def data_sha256(data: pd.DataFrame) -> str:
    """A hash of a run's data record that does not depend on the parquet library's version."""
    rows = data.sort_values(list(RUN_DATA.key))[RUN_DATA.schema.names]
    return hashlib.sha256(rows.to_csv(index=False, lineterminator="\n").encode()).hexdigest()
