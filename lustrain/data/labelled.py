"""Reviewed frames with their B-lines."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.errors import LusError
from lusdata.geometry import Grey
from lusdata.labels.shapes import BLine
from lusdata.manifests.frames import read_frame
from lusdata.workspace.labels import chosen_labels
from lusdata.workspace.workspace import Workspace
from lustrain.data.roles import split_frames


@dataclass(frozen=True)
class Labelled:
    frames: pd.DataFrame
    """Usable frames, with `labeller_kind` and `labels_sha256`."""
    lines: list[list[BLine]]
    """For each frame; none means reviewed and free of B-lines."""

    @property
    def line_count(self) -> int:
        return sum(not line.crowd for lines in self.lines for line in lines)

    def within(self, splits: Collection[str]) -> "Labelled":
        return self._rows(np.flatnonzero(self.frames["split"].isin(splits)))

    def subset(self, count: int, seed: int) -> "Labelled":
        """`count` of the frames, or all for 0, with and without lines in proportion. Smaller ones lie in larger."""
        if count > len(self.frames):
            raise LusError(f"{count} labelled frames are asked for, but the training patients have {len(self.frames)}.")
        order = np.random.default_rng(seed).permutation(len(self.frames))
        clear = pd.Series([not self.lines[row] for row in order], dtype=bool)
        place = clear.groupby(clear).cumcount() / clear.groupby(clear).transform("size")
        return self._rows(np.sort(order[np.lexsort((clear, place))][: count or None]))

    def _rows(self, rows: NDArray[np.intp]) -> "Labelled":
        return Labelled(self.frames.iloc[rows], [self.lines[row] for row in rows])

    def pictures(self, workspace: Workspace) -> Iterator[Grey]:
        for path, sha256 in zip(self.frames["path"], self.frames["sha256"], strict=True):
            yield read_frame(workspace.root / path, sha256)


def by_labeller_kind(rows: pd.DataFrame) -> dict[str, int]:
    return {str(kind): len(own) for kind, own in rows.groupby("labeller_kind")}


def labelled_frames(workspace: Workspace, fold: int | None) -> Labelled:
    frames, labels = split_frames(workspace, fold), chosen_labels(workspace)
    if labels.reviews.empty:
        raise LusError("No frame is labelled yet. Run `lus labels import PATH` first.")
    frames = frames.merge(labels.reviews[["frame_id", "labeller_kind"]], on="frame_id")
    lines: dict[int, list[BLine]] = {}
    columns = labels.annotations[["image_id", "bbox", "segmentation", "iscrowd"]]
    for frame_id, bbox, polygons, crowd in columns.itertuples(index=False):
        outline = [polygon for polygon in polygons if len(polygon) >= 6]
        lines.setdefault(frame_id, []).append(BLine.stored(bbox, outline, bool(crowd)))
    return Labelled(
        frames.assign(labels_sha256=frames["frame_id"].map(labels.sha256_by_frame())),
        [sorted(lines.get(frame_id, []), key=lambda line: line.box_xyxy) for frame_id in frames["frame_id"]],
    )
