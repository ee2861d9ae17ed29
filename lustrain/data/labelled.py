"""What raters said: reviewed frames with their B-lines, and clips that were judged as a whole."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.advice import Command, Placeholder
from lusdata.b_line_count import HIGHEST_COUNT
from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.labels.shapes import BLine
from lusdata.labels.zone_counts import clip_ratings
from lusdata.manifests.schemas import CONFLUENT_CATEGORY_ID, REVIEWS
from lusdata.wording import count
from lusdata.workspace.labels import chosen_labels, deciding
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import all_frames, read_pictures, split_frames

IMPORT_LABELS = Command.LABELS_IMPORT(Placeholder("PATH"))

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    frames: pd.DataFrame
    """Usable frames, with `labeller_kind` and `labels_sha256`."""
    lines: list[list[BLine]]
    """For each frame. An empty list means that the labeller found no B-line."""

    @classmethod
    def among(cls, workspace: Workspace, frames: pd.DataFrame) -> "Labelled":
        """Those of these frames that are labelled."""
        labels = chosen_labels(workspace)
        if disputed := int(frames["frame_id"].isin(labels.disputed).sum()):
            _log.warning("Left out %s on which the labellers disagree.", count(disputed, "frame"))
        frames = frames.merge(labels.reviews[["frame_id", "labeller_kind"]], on="frame_id")
        lines: dict[int, list[BLine]] = {}
        columns = labels.annotations[["image_id", "bbox", "segmentation", "iscrowd", "category_id"]]
        for frame_id, bbox, polygons, crowd, category in columns.itertuples(index=False):
            outline = [polygon for polygon in polygons if len(polygon) >= 6]
            line = replace(BLine.stored(bbox, outline, bool(crowd)), confluent=category == CONFLUENT_CATEGORY_ID)
            lines.setdefault(frame_id, []).append(line)
        return cls(
            frames.assign(labels_sha256=frames["frame_id"].map(labels.sha256_by_frame())),
            [sorted(lines.get(frame_id, []), key=lambda line: line.box_xyxy) for frame_id in frames["frame_id"]],
        )

    @classmethod
    def none(cls, workspace: Workspace) -> "Labelled":
        """No frames, which takes no split."""
        return cls.among(workspace, all_frames(workspace).iloc[:0].assign(split=None))

    @property
    def line_count(self) -> int:
        return sum(not line.crowd for lines in self.lines for line in lines)

    def within(self, splits: Collection[str]) -> "Labelled":
        return self.take(np.flatnonzero(self.frames["split"].isin(splits)))

    def subset(self, count: int, seed: int) -> "Labelled":
        """A random `count` of the frames, or all for 0, with and without lines in proportion.

        For one seed, a smaller subset lies within a larger one.
        """
        if count > len(self.frames):
            raise LusError(f"{count} labelled frames are asked for, but the training patients have {len(self.frames)}.")
        order = np.random.default_rng(seed).permutation(len(self.frames))
        negative = pd.Series([not self.lines[row] for row in order], dtype=bool)
        place_in_class = negative.groupby(negative).cumcount() / negative.groupby(negative).transform("size")
        return self.take(np.sort(order[np.lexsort((negative, place_in_class))][: count or None]))

    def take(self, rows: NDArray[np.intp]) -> "Labelled":
        return Labelled(self.frames.iloc[rows], [self.lines[row] for row in rows])

    def pictures(self, workspace: Workspace) -> Iterator[Grey]:
        return read_pictures(workspace, self.frames)


def labelled_frames(workspace: Workspace, fold: int | None) -> Labelled:
    """The labelled frames of a workspace that has a split and labels."""
    frames = split_frames(workspace, fold)
    if workspace.read(REVIEWS).empty:
        raise LusError("No frame is labelled yet.", "Label some in {}, or run {} first.", Command.REVIEW, IMPORT_LABELS)
    return Labelled.among(workspace, frames)


def by_labeller_kind(rows: pd.DataFrame) -> dict[str, int]:
    """How many of these frames or clips each kind of labeller has labelled."""
    return {str(kind): len(group) for kind, group in rows.groupby("labeller_kind")}


@dataclass(frozen=True)
class Rated:
    frames: pd.DataFrame
    """The clips' frames in order, with `has_b_lines`, the mean `rated_count`, `raters` and their `labeller_kind`."""

    @classmethod
    def among(cls, workspace: Workspace, frames: pd.DataFrame) -> "Rated":
        """The raters who have a say decide by majority, and a tie leaves a clip out."""
        ratings = clip_ratings(workspace).astype({"b_line_count": "Float64"})
        ratings = ratings.assign(vote=ratings["has_b_lines"].fillna(ratings["b_line_count"] > 0))
        ratings = ratings[ratings["vote"].notna() | ~ratings["assessable"].fillna(True)]
        # A prediction's count stops at 10, so a rater's 12 is no error of the model's.
        ratings = deciding(ratings.assign(b_line_count=ratings["b_line_count"].clip(upper=HIGHEST_COUNT)), "clip_id")
        ratings = ratings.dropna(subset="vote")  # Only now: a ruling of "not assessable" outranks others' counts.
        clips = ratings.groupby(["clip_id", "labeller_kind"], as_index=False).agg(
            vote=("vote", "mean"), rated_count=("b_line_count", "mean"), raters=("labeller", list)
        )
        clips = clips.assign(has_b_lines=clips["vote"] > 0.5).astype({"has_b_lines": bool, "rated_count": float})
        return cls(frames.merge(clips[clips["vote"] != 0.5], on="clip_id"))

    @property
    def clips(self) -> pd.DataFrame:
        """A row for each clip."""
        return self.frames.drop_duplicates("clip_id", ignore_index=True)
