"""The labels that a model is trained and evaluated on: for each frame, the work that its labellers agree on."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from lusdata.advice import Advice, Command, Placeholder
from lusdata.boxes import box_iou, match_greedily, to_xyxy
from lusdata.manifests.schemas import ANNOTATIONS, CONFLUENT_CATEGORY_ID, PLEURA_CATEGORY_ID, REVIEWS, LabellerKind
from lusdata.workspace.workspace import Workspace

CONSENSUS = "consensus"
"""A labeller whose name holds this word has settled what the others dispute."""
HOW_TO_SETTLE = Advice(
    "A third person can settle them in {}, under Label. Or have them correct the output of {}, then run {}.",
    Command.REVIEW,
    Command.LABELS_EXPORT(disputed=True, images=True, out="disputed/labels.json"),
    Command.LABELS_IMPORT(Placeholder("PATH"), labeller=CONSENSUS, kind="human", empty_is_negative=True),
)

_Drawing = tuple[tuple[tuple[float, ...], int, tuple[tuple[float, ...], ...]], ...]
"""One labeller's B-lines on one frame: each one's box as x, y, width and height, its category and its outline."""


@dataclass(frozen=True)
class Labels:
    reviews: pd.DataFrame
    """Rows of the `reviews` manifest, one for each frame."""
    annotations: pd.DataFrame
    """The B-lines of the `annotations` manifest, without the pleura. A reviewed frame with none is a negative."""
    disputed: tuple[int, ...] = ()
    """The frames that are left out because their labellers disagree."""

    def sha256_by_frame(self) -> dict[int, str]:
        """A hash of each reviewed frame's shapes, by which a run notices changed labels."""
        shapes: dict[int, list[str]] = {frame_id: [] for frame_id in self.reviews["frame_id"].tolist()}
        columns = self.annotations[["image_id", "bbox", "segmentation", "iscrowd", "category_id"]]
        for frame_id, box, polygons, crowd, category in columns.itertuples(index=False):
            text = json.dumps([list(box), [list(polygon) for polygon in polygons], int(crowd)])
            # A plain B-line adds no word, so that the hashes in stored runs hold.
            shapes[frame_id].append(f"{text}confluent" if category == CONFLUENT_CATEGORY_ID else text)
        return {frame: hashlib.sha256("".join(sorted(texts)).encode()).hexdigest() for frame, texts in shapes.items()}


def only_b_lines(annotations: pd.DataFrame) -> pd.DataFrame:
    """The rows of `annotations` that are B-lines, confluent or not."""
    return annotations[annotations["category_id"] != PLEURA_CATEGORY_ID]


def is_consensus(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which of these reviews or ratings settle what others dispute."""
    return rows["labeller"].str.contains(CONSENSUS, case=False).astype(bool)


def deciding(rows: pd.DataFrame, item: str) -> pd.DataFrame:
    """For each frame or clip, whose id is in the column `item`, the reviews or ratings of the highest rank.

    The ranks are: a consensus, people, labellers of unknown kind, a model's consensus, and models.
    """
    rank = 2 * rows["labeller_kind"].map({kind: rank for rank, kind in enumerate(LabellerKind)}).astype(int)
    settles, by_model = is_consensus(rows), rows["labeller_kind"] == LabellerKind.MODEL
    rank = rank.mask(settles & by_model, rank - 1).mask(settles & ~by_model, rank - 2 * len(LabellerKind))
    return rows[rank == rank.groupby(rows[item]).transform("min")]


def chosen_labels(workspace: Workspace) -> Labels:
    """For each frame, the work of one labeller with whom more than half of those who decide agree."""
    return agreed_labels(workspace.read(REVIEWS), workspace.read(ANNOTATIONS))


def agreed_labels(reviews: pd.DataFrame, annotations: pd.DataFrame) -> Labels:
    """`chosen_labels` among these rows of the two manifests."""
    reviews, b_lines = deciding(reviews, "frame_id"), only_b_lines(annotations)
    shared = reviews.duplicated("frame_id", keep=False)
    drawings: dict[int, dict[str, _Drawing]] = defaultdict(dict)
    for frame_id, labeller in reviews.loc[shared, ["frame_id", "labeller"]].itertuples(index=False):
        drawings[frame_id][labeller] = ()
    on_shared = b_lines["image_id"].isin(drawings)
    columns = b_lines.loc[on_shared, ["image_id", "labeller", "bbox", "category_id", "segmentation"]]
    for frame_id, labeller, box, category, polygons in columns.to_numpy().tolist():
        if labeller in drawings[frame_id]:
            outline = tuple(tuple(polygon.tolist()) for polygon in polygons)
            drawings[frame_id][labeller] += ((tuple(box.tolist()), category, outline),)
    winners = {frame_id: _most_typical(tuple(by_labeller.items())) for frame_id, by_labeller in drawings.items()}
    reviews = reviews[~shared | (reviews["labeller"] == reviews["frame_id"].map(winners))].reset_index(drop=True)
    chosen = reviews[["frame_id", "labeller"]].rename(columns={"frame_id": "image_id"})
    disputed = tuple(frame_id for frame_id, winner in winners.items() if winner is None)
    return Labels(reviews, b_lines.merge(chosen, on=["image_id", "labeller"]), disputed)


# Cached, since `lus review` asks again after every save.
@lru_cache(maxsize=10_000)
def _most_typical(drawings: tuple[tuple[str, _Drawing], ...]) -> str | None:
    """Of the labellers with whom a majority agrees, the one who is closest to the others. Names play no part."""
    ranked = []
    for labeller, drawing in drawings:
        agreeing = [value for _, other in drawings if (value := _closeness(drawing, other)) is not None]
        if len(agreeing) > len(drawings) / 2:
            # Two labellers are always equally close. An outline teaches more than a box, and a hash favours no shape.
            outlines = sum(bool(polygons) for _, _, polygons in drawing)
            tie_break = hashlib.sha256(json.dumps(sorted(drawing)).encode()).digest()
            ranked.append((-len(agreeing), -round(sum(agreeing), 6), -outlines, tie_break, labeller))
    return min(ranked)[-1] if ranked else None


def _closeness(one: _Drawing, other: _Drawing) -> float | None:
    """None unless the B-lines pair up one to one. Otherwise the pairs' IoU, plus 1 for each of the same category."""
    iou = box_iou(*(to_xyxy([box for box, _, _ in side]) for side in (one, other)))
    if not len(one) == len(other) == len(pairs := match_greedily(iou)):
        return None
    return sum(float(iou[row, column]) + (one[row][1] == other[column][1]) for row, column in pairs)
