"""The frames and clips that a comparison trains and tests on."""

import hashlib
from dataclasses import dataclass
from typing import Self

import pandas as pd

from lusdata.advice import Command, Option, Placeholder
from lusdata.errors import LusError
from lusdata.manifests.schemas import SPLITS, Split
from lusdata.workspace.cohort import require_sound_split
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import IMPORT_LABELS, Labelled, Rated, labelled_frames
from lustrain.data.roles import TRAINING_SPLITS, split_frames


@dataclass(frozen=True)
class Fold:
    training: Labelled
    validation: Labelled
    test: Labelled
    rated: Rated
    """The test patients' rated clips."""


@dataclass(frozen=True)
class Cohort:
    folds: dict[int | None, Fold]
    """By number. Without cross-validation there is one, under None, which is the workspace's split."""
    hashes: dict[str, str]
    """Of the frames and split, the labels and the ratings, so that a comparison notices a change to any."""

    @classmethod
    def read(cls, workspace: Workspace, *, folds: bool) -> Self:
        by_number: dict[int | None, Fold] = {}
        digests = {name: hashlib.sha256() for name in ("frames or split", "labels", "ratings")}
        for number in _fold_numbers(workspace) if folds else [None]:
            labelled, frames = labelled_frames(workspace, number), split_frames(workspace, number)
            rated = Rated.among(workspace, frames[frames["split"].isin([Split.TEST])])
            training, validation, test = map(labelled.within, (TRAINING_SPLITS, [Split.VAL], [Split.TEST]))
            by_number[number] = Fold(training, validation, test, rated)
            hashed = (
                frames.dropna(subset="split")[["frame_id", "sha256", "patient_id", "split"]],
                labelled.frames.dropna(subset="split")[["frame_id", "labels_sha256"]],
                rated.clips[["clip_id", "has_b_lines"]],
            )
            for digest, rows in zip(digests.values(), hashed, strict=True):
                digest.update(rows.to_csv(index=False, lineterminator="\n").encode())
        if not any(fold.test.line_count for fold in by_number.values()):
            raise LusError("No test patient has a labelled B-line.", "Label some, and run {}.", IMPORT_LABELS)
        return cls(by_number, {name: digest.hexdigest() for name, digest in digests.items()})

    @property
    def test(self) -> Labelled:
        """The folds' test frames, one fold after another."""
        parts = [fold.test for fold in self.folds.values()]
        return Labelled(pd.concat([part.frames for part in parts]), [lines for part in parts for lines in part.lines])

    @property
    def clips(self) -> pd.DataFrame:
        """The folds' rated test clips, likewise."""
        return pd.concat([fold.rated.clips for fold in self.folds.values()])


def _fold_numbers(workspace: Workspace) -> list[int | None]:
    require_sound_split(workspace)
    if not (numbers := sorted(set(workspace.read(SPLITS)["fold"].dropna()))):
        remedy = "Make them with {}, or leave {} out."
        raise LusError("The split has no folds.", remedy, Command.SPLIT(folds=Placeholder("K")), Option("folds"))
    return [int(number) for number in numbers]
