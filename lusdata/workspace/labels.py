"""The labels that a model is trained and evaluated on: one labeller's work for each reviewed frame."""

import hashlib
import json
from dataclasses import dataclass

import pandas as pd

from lusdata.manifests.schemas import ANNOTATIONS, REVIEWS, LabellerKind
from lusdata.workspace.workspace import Workspace


@dataclass(frozen=True)
class Labels:
    reviews: pd.DataFrame
    """Rows of the `reviews` manifest, one for each frame."""
    annotations: pd.DataFrame
    """Rows of the `annotations` manifest. A reviewed frame with none is a negative."""

    def sha256_by_frame(self) -> dict[int, str]:
        """A hash of each reviewed frame's shapes, by which a run notices changed labels."""
        shapes: dict[int, list[str]] = {frame_id: [] for frame_id in self.reviews["frame_id"].tolist()}
        columns = self.annotations[["image_id", "bbox", "segmentation", "iscrowd"]]
        for frame_id, box, polygons, crowd in columns.itertuples(index=False):
            shapes[frame_id].append(json.dumps([list(box), [list(polygon) for polygon in polygons], int(crowd)]))
        return {frame: hashlib.sha256("".join(sorted(texts)).encode()).hexdigest() for frame, texts in shapes.items()}


def chosen_reviews(workspace: Workspace) -> pd.DataFrame:
    """One review of each frame: people come first, then unknown labellers, then models; ties go by name."""
    reviews = workspace.read(REVIEWS)
    rank = reviews["labeller_kind"].map({kind: rank for rank, kind in enumerate(LabellerKind)})
    reviews = reviews.assign(rank=rank).sort_values(["frame_id", "rank", "labeller"]).drop(columns="rank")
    return reviews.drop_duplicates("frame_id", ignore_index=True)


def chosen_labels(workspace: Workspace) -> Labels:
    """The work of the labeller that `chosen_reviews` gives for each frame."""
    reviews = chosen_reviews(workspace)
    chosen = reviews[["frame_id", "labeller"]].rename(columns={"frame_id": "image_id"})
    return Labels(reviews, workspace.read(ANNOTATIONS).merge(chosen, on=["image_id", "labeller"]))
