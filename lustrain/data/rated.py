"""Clips that raters have judged as a whole."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from lusdata.manifests.schemas import RATINGS, LabellerKind
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import split_frames


@dataclass(frozen=True)
class Rated:
    frames: pd.DataFrame
    """The clips' frames in order, with `has_b_lines`, the mean `rated_count`, `raters` and their `labeller_kind`."""

    @classmethod
    def among(cls, workspace: Workspace, frames: pd.DataFrame) -> "Rated":
        """People outrank unknown raters, and those models. Equals decide by majority, and a tie leaves a clip out."""
        ratings = workspace.read(RATINGS).astype({"b_line_count": "Float64"})
        ratings = ratings.assign(vote=ratings["has_b_lines"].fillna(ratings["b_line_count"] > 0)).dropna(subset="vote")
        rank = ratings["labeller_kind"].map(list(LabellerKind).index)
        ratings = ratings[rank == rank.groupby(ratings["clip_id"]).transform("min")]
        clips = ratings.groupby(["clip_id", "labeller_kind"], as_index=False).agg(
            vote=("vote", "mean"), rated_count=("b_line_count", "mean"), raters=("labeller", list)
        )
        clips = clips.assign(has_b_lines=clips["vote"] > 0.5).astype({"has_b_lines": bool, "rated_count": float})
        return cls(frames.merge(clips[clips["vote"] != 0.5], on="clip_id"))

    @property
    def clips(self) -> pd.DataFrame:
        """A row for each clip."""
        return self.frames.drop_duplicates("clip_id", ignore_index=True)

    def within(self, splits: Collection[str]) -> "Rated":
        return Rated(self.frames[self.frames["split"].isin(splits)])


def rated_clips(workspace: Workspace, fold: int | None) -> Rated:
    """The rated clips of a workspace that has a split."""
    return Rated.among(workspace, split_frames(workspace, fold))
