"""Refusing to train or score a model on held-out patients whom it has seen."""

from collections.abc import Collection

import pandas as pd

from lusdata.advice import Command, Option
from lusdata.errors import LusError
from lusdata.workspace.runs import held_out_but_seen, seen_patients
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import patient_splits


def refuse_seen(workspace: Workspace, data: pd.DataFrame, *, fold: int | None, who: str) -> None:
    """Raise if a run learnt from patients who are now `val` or `test`, or was tuned on any who are now `test`."""
    if len(seen := held_out_but_seen(workspace, data, patient_splits(workspace, fold))):
        named = ", ".join(f"{patient} ({split})" for patient, split in seen.head(3).items())
        raise LusError(
            f"{who} has seen {len(seen)} of the patients who are now held out, such as {named}, so its scores would be "
            "too good.",
            "Train it again on the present split, from {} on.",
            Command.PRETRAIN,
        )


def refuse_any_seen(workspace: Workspace, data: pd.DataFrame, scored: Collection[str], *, who: str) -> None:
    """Raise if a run used any of these patients, for whatever purpose."""
    if both := sorted(seen_patients(workspace, data).intersection(scored)):
        raise LusError(
            f"{who} has seen {len(both)} of the patients to be scored, such as {', '.join(both[:3])}, so its scores "
            "would be too good.",
            "Use {} where it was trained, or a workspace without these patients.",
            Option("split", "test"),
        )
