"""The manifests of labels."""

import pyarrow as pa

from lusdata.manifests.table import Column, Manifest

B_LINE_CATEGORY_ID = 1
LABELLER_KINDS = ("human", "unknown", "model")
"""In the order in which they are preferred for training."""

_LABELLER = Column("labeller", pa.string(), "Who or what made the label.")
_LABELLER_KIND = Column("labeller_kind", pa.string(), "Whether a person or a model made it.", values=LABELLER_KINDS)


ANNOTATIONS = Manifest(
    "annotations",
    "B-line",
    ("id",),
    (
        Column("id", pa.int64(), "COCO's annotation id, from 1."),
        Column("image_id", pa.int64(), "Its frame.", refers_to="frames.frame_id"),
        Column("category_id", pa.int32(), "Always 1, the B-line."),
        Column("bbox", pa.list_(pa.float64()), "x, y, width and height in frame pixels."),
        Column("area", pa.float64(), "Of the outline, or else of the box, in frame pixels."),
        Column("segmentation", pa.list_(pa.list_(pa.float64())), "Polygons as x, y, x, y...; empty for a bare box."),
        Column("iscrowd", pa.int32(), "COCO's flag for a region that is not one object."),
        _LABELLER,
        _LABELLER_KIND,
        Column(
            "guessed_by",
            pa.string(),
            "The model whose guess the labeller left unedited; `labeller_kind` is then `model`.",
            nullable=True,
        ),
    ),
)

REVIEWS = Manifest(
    "reviews",
    "frame that a labeller has finished; with no annotation of theirs it has no B-lines",
    ("frame_id", "labeller"),
    (Column("frame_id", pa.int64(), "The frame.", refers_to="frames.frame_id"), _LABELLER, _LABELLER_KIND),
)

RATINGS = Manifest(
    "ratings",
    "rating of a whole clip",
    ("clip_id", "labeller"),
    (
        Column("clip_id", pa.string(), "The clip.", refers_to="clips.clip_id"),
        _LABELLER,
        _LABELLER_KIND,
        Column("has_b_lines", pa.bool_(), "B-lines show in at least some frames.", nullable=True),
        Column("b_line_count", pa.int32(), "B-lines counted.", nullable=True),
        Column("severity", pa.float64(), "A severity score, on the rater's own scale.", nullable=True),
    ),
)

GUESSES = Manifest(
    "guesses",
    "shape that a model proposed for labelling; it trains nothing, and tells an unedited guess when labels come back",
    ("frame_id", "round", "number"),
    (
        Column("frame_id", pa.int64(), "The frame.", refers_to="frames.frame_id"),
        Column("round", pa.int32(), "Counts the different sets of guesses on the frame, from 1."),
        Column("number", pa.int32(), "Its place in that set, from 1."),
        Column("model", pa.string(), "The model's name."),
        Column("bbox", pa.list_(pa.float64()), "As in `annotations`."),
        Column("segmentation", pa.list_(pa.list_(pa.float64())), "As in `annotations`."),
    ),
)
