"""Which patients a run learns from, validates on and is tested on, and refusing any that it has seen already."""

import hashlib
from collections.abc import Collection, Iterator

import pandas as pd

from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.manifests.frames import read_frame
from lusdata.manifests.schemas import RUN_DATA, SPLITS, Split
from lusdata.workspace.cohort import require_sound_split, usable_frames
from lusdata.workspace.runs import held_out_but_seen, seen_patients
from lusdata.workspace.workspace import Workspace

TRAINING_SPLITS = (Split.PRETRAIN, Split.TRAIN)
"""The patients who are learnt from."""

LEAVE_OUT_SEEN = Advice("Or pass {} to score the other patients.", Option("leave_out_seen", True))


def patient_splits(workspace: Workspace, fold: int | None) -> "pd.Series[str]":
    """Each patient's split. With a `fold`, that fold is `test`, and the other test patients are `unused`."""
    require_sound_split(workspace)
    splits = workspace.read(SPLITS).set_index("patient_id")
    if fold is None:
        return splits["split"]
    in_fold = (splits["fold"] == fold).fillna(False).astype(bool)
    if not in_fold.any():
        remedy = "Make folds, counted from 0, with {}."
        raise LusError(f"No patient is in fold {fold}.", remedy, Command.SPLIT(folds=Placeholder("K")))
    return splits["split"].replace("test", "unused").mask(in_fold, "test")


def all_frames(workspace: Workspace) -> pd.DataFrame:
    """The usable frames in clip order, whether or not the patients have been split."""
    return usable_frames(workspace).sort_values(["clip_id", "frame_index"], ignore_index=True)


def split_frames(workspace: Workspace, fold: int | None) -> pd.DataFrame:
    """The usable frames in clip order, with `split` as `patient_splits` gives it."""
    splits, frames = patient_splits(workspace, fold), all_frames(workspace)
    return frames.assign(split=frames["patient_id"].map(splits))


def evenly_spaced(frames: pd.DataFrame, per_clip: int) -> pd.DataFrame:
    """At most `per_clip` of each clip's frames, which must be in order; 0 keeps them all."""
    if not per_clip:
        return frames
    clips = frames.groupby("clip_id")["frame_index"]
    stretch = clips.cumcount() * min(per_clip, len(frames)) // clips.transform("size")
    return frames[~frames.assign(stretch=stretch).duplicated(["clip_id", "stretch"])]


def read_pictures(workspace: Workspace, frames: pd.DataFrame) -> Iterator[Grey]:
    """Decode these frames one at a time, checking each against its hash."""
    for path, sha256 in zip(frames["path"], frames["sha256"], strict=True):
        yield read_frame(workspace.root / path, sha256)


def data_rows(frames: pd.DataFrame, role: str) -> pd.DataFrame:
    """Frames as rows of a run's data record."""
    return frames.assign(role=role, labels_sha256=frames.get("labels_sha256"))[list(RUN_DATA.schema.names)]


def data_sha256(data: pd.DataFrame) -> str:
    """A hash of a run's data record that does not depend on the parquet library's version."""
    rows = data.sort_values(list(RUN_DATA.key))[RUN_DATA.schema.names]
    return hashlib.sha256(rows.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def refuse_seen(
    workspace: Workspace, data: pd.DataFrame, *, fold: int | None, who: str, or_else: Advice | str = ""
) -> None:
    """Raise if a run learnt from patients who are now `val` or `test`, or was tuned on any who are now `test`."""
    if len(data) and len(seen := held_out_but_seen(workspace, data, patient_splits(workspace, fold))):
        named = ", ".join(f"{patient} ({split})" for patient, split in seen.head(3).items())
        raise LusError(
            f"{who} has seen {len(seen)} of the patients who are now held out, such as {named}, so its scores would be "
            "too good.",
            Advice.joined([Advice("Train it again on the present split, from {} on.", Command.PRETRAIN), or_else]),
        )


def refuse_any_seen(workspace: Workspace, data: pd.DataFrame, scored: Collection[str], *, who: str) -> None:
    """Raise if a run used any of these patients, for whatever purpose."""
    if both := sorted(seen_patients(workspace, data).intersection(scored)):
        raise LusError(
            f"{who} has seen {len(both)} of the patients to be scored, such as {', '.join(both[:3])}, so its scores "
            "would be too good.",
            "Use {} where it was trained. {}",
            *(Option("split", "test"), LEAVE_OUT_SEEN),
        )
