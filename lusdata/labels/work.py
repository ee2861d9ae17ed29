"""Labellers' work on frames, to and from the `reviews` and `annotations` manifests."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from lusdata.labels.shapes import BLine
from lusdata.manifests.schemas import ANNOTATIONS, B_LINE_CATEGORY_ID, REVIEWS
from lusdata.workspace.workspace import Change, Workspace


@dataclass(frozen=True)
class Review:
    """One labeller's finished work on one frame."""

    kind: str
    shapes: tuple[BLine, ...]
    """In order."""

    @property
    def only_guesses(self) -> bool:
        return bool(self.shapes) and all(shape.guessed_by for shape in self.shapes)


Work = dict[tuple[int, str], Review]
"""By frame id and labeller."""


def read_work(workspace: Workspace) -> Work:
    return work_of(workspace.read(REVIEWS), workspace.read(ANNOTATIONS))


def work_of(reviews: pd.DataFrame, annotations: pd.DataFrame) -> Work:
    drawn = defaultdict(list)
    columns = annotations[["image_id", "labeller", "bbox", "segmentation", "iscrowd", "guessed_by"]]
    for frame_id, labeller, bbox, polygons, crowd, model in columns.fillna({"guessed_by": ""}).to_numpy().tolist():
        drawn[frame_id, labeller].append(BLine.stored(bbox, polygons, bool(crowd), model))
    return {
        (frame_id, labeller): Review(kind, tuple(sorted(drawn[frame_id, labeller])))
        for frame_id, labeller, kind in reviews[["frame_id", "labeller", "labeller_kind"]].to_numpy().tolist()
    }


def coco_fields(shape: BLine) -> dict[str, object]:
    return {
        "category_id": B_LINE_CATEGORY_ID,
        "bbox": shape.bbox,
        "area": shape.area,
        "segmentation": [list(polygon) for polygon in shape.polygons],
        "iscrowd": int(shape.crowd),
    }


def write_work(change: Change, work: Work) -> None:
    """Annotations are numbered in the order of frame, labeller and position, whatever the order of the imports."""
    reviews: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for (frame_id, labeller), review in sorted(work.items()):
        reviews.append({"frame_id": frame_id, "labeller": labeller, "labeller_kind": review.kind})
        for shape in review.shapes:
            annotations.append(
                {"id": len(annotations) + 1, "image_id": frame_id, **coco_fields(shape), "labeller": labeller}
                | {
                    "labeller_kind": "model" if shape.guessed_by else review.kind,
                    "guessed_by": shape.guessed_by or None,
                }
            )
    change.write(REVIEWS, REVIEWS.rows(reviews))
    change.write(ANNOTATIONS, ANNOTATIONS.rows(annotations))
