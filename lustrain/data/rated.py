"""Clips that a rater has judged as a whole."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from lusdata.manifests.schemas import RATINGS, LabellerKind
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import evenly_spaced, split_frames


@dataclass(frozen=True)
class Rated:
    frames: pd.DataFrame
    """Every usable frame of the clips, in clip order, with the clip's `has_b_lines` and `labeller_kind`."""

    def within(self, splits: Collection[str]) -> "Rated":
        return Rated(self.frames[self.frames["split"].isin(splits)])

    def thinned(self, frames_per_clip: int) -> "Rated":
        return Rated(evenly_spaced(self.frames, frames_per_clip))


def rated_clips(workspace: Workspace, fold: int | None) -> Rated:
    """People outrank unknown raters, and those models. Equals decide by majority, and a tie leaves the clip out."""
    ratings = workspace.read(RATINGS)
    ratings["vote"] = ratings["has_b_lines"].astype("boolean").fillna(ratings["b_line_count"].astype("Int64") > 0)
    ratings = ratings.dropna(subset="vote")
    rank = ratings["labeller_kind"].map(list(LabellerKind).index)
    ratings = ratings[rank == rank.groupby(ratings["clip_id"]).transform("min")]
    votes = ratings.groupby(["clip_id", "labeller_kind"], as_index=False).agg(vote=("vote", "mean"))
    votes = votes[votes["vote"] != 0.5]
    verdicts = votes[["clip_id", "labeller_kind"]].assign(has_b_lines=(votes["vote"] > 0.5).astype(bool))
    return Rated(split_frames(workspace, fold).merge(verdicts, on="clip_id"))
