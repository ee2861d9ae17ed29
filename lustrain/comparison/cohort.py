"""The frames and clips that a comparison stands on."""

import hashlib
from dataclasses import dataclass
from typing import Self

import pandas as pd

from lusdata.errors import LusError
from lusdata.manifests.schemas import SPLITS
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import Labelled, labelled_frames
from lustrain.data.rated import Rated, rated_clips
from lustrain.data.roles import patient_splits, split_frames


@dataclass(frozen=True)
class Fold:
    training: Labelled
    validation: Labelled
    test: Labelled
    rated: Rated
    """The test patients' rated clips."""

    @property
    def clips(self) -> pd.DataFrame:
        """A row for each rated clip, in the order in which its score is stored."""
        return self.rated.frames.drop_duplicates("clip_id").sort_values("clip_id")


@dataclass(frozen=True)
class Cohort:
    folds: dict[int | None, Fold]
    """Without cross-validation, the workspace's split under None."""
    hashes: dict[str, str]
    """By what they cover, in words."""

    @classmethod
    def read(cls, workspace: Workspace, *, folds: bool) -> Self:
        own: dict[int | None, Fold] = {}
        digests = {name: hashlib.sha256() for name in ("frames or split", "labels", "ratings")}
        for number in _fold_numbers(workspace) if folds else [None]:
            labelled = labelled_frames(workspace, number)
            training, validation, test = map(labelled.within, (["pretrain", "train"], ["val"], ["test"]))
            own[number] = fold = Fold(training, validation, test, rated_clips(workspace, number).within(["test"]))
            frames = split_frames(workspace, number).dropna(subset="split")
            covered = (
                frames[["frame_id", "sha256", "patient_id", "split"]],
                labelled.frames.dropna(subset="split")[["frame_id", "labels_sha256"]],
                fold.clips[["clip_id", "has_b_lines"]],
            )
            for digest, rows in zip(digests.values(), covered, strict=True):
                digest.update(rows.to_csv(index=False, lineterminator="\n").encode())
        if not any(fold.test.line_count for fold in own.values()):
            raise LusError("No test patient has a labelled B-line. Label some, and run `lus labels import PATH`.")
        return cls(own, {name: digest.hexdigest() for name, digest in digests.items()})

    @property
    def test(self) -> Labelled:
        """The folds' test frames, one fold after another."""
        parts = [fold.test for fold in self.folds.values()]
        return Labelled(pd.concat([part.frames for part in parts]), [own for part in parts for own in part.lines])

    @property
    def clips(self) -> pd.DataFrame:
        return pd.concat([fold.clips for fold in self.folds.values()])


def _fold_numbers(workspace: Workspace) -> list[int | None]:
    patient_splits(workspace, None)
    numbers = sorted(workspace.read(SPLITS, ["fold"])["fold"].dropna().unique())
    if not numbers:
        raise LusError("The split has no folds. Make them with `lus split --folds K`, or leave --folds out.")
    return [int(number) for number in numbers]
