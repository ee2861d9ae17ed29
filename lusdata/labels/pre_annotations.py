"""Pre-annotations: B-lines that a model drew for a labeller to correct.

They are remembered in the `guesses` manifest, so that one which comes back unedited from a labelling tool is still
credited to the model, even if the tool has rounded it and dropped our fields.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Protocol

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lusdata.geometry import Grey
from lusdata.labels import shapes
from lusdata.labels.outlines import main_outline
from lusdata.labels.reviews import Reviews
from lusdata.labels.shapes import BLine, Polygon
from lusdata.manifests.schemas import GUESSES, LabellerKind
from lusdata.manifests.table import Record
from lusdata.workspace.workspace import Workspace

_OUTLINE_TOLERANCE_PIXELS = 3
_ROUNDING_PIXELS = 2.0
"""Cutting both a corner and a width down to whole pixels moves the far edge by almost this much."""

Drawing = tuple[BLine, ...]
"""All that one model drew on one frame at one time, sorted."""


class FrameDetections(Protocol):
    """One frame's detections, in frame pixels. A mask covers its box, on a grid of any size."""

    @property
    def boxes_xyxy(self) -> NDArray[np.float64]: ...
    @property
    def scores(self) -> NDArray[np.float64]: ...
    @property
    def masks(self) -> NDArray[np.float32] | None: ...
    @property
    def confluent(self) -> NDArray[np.bool_] | None: ...


class PreAnnotator(Protocol):
    """What `lustrain.load_detector` returns, which this package cannot import."""

    def detect(self, frames: Iterable[Grey], *, masks: bool) -> Iterable[FrameDetections]: ...


def as_pre_annotations(found: FrameDetections, area_xyxy: shapes.Box, model: str) -> dict[BLine, float]:
    """One frame's detections as B-lines to correct, with their confidences."""
    drawn = {}
    for number, confidence in enumerate(found.scores.tolist()):
        # A detection in the padding is of no use to a labeller.
        with suppress(shapes.ImpossibleShapeError):
            mark = shapes.placed(_editable(found, number), area_xyxy)
            confluent = found.confluent is not None and bool(found.confluent[number])
            drawn[replace(shapes.as_b_line(mark, confluent=confluent), guessed_by=model)] = round(confidence, 3)
    return drawn


def _editable(found: FrameDetections, number: int) -> shapes.Mark:
    """One detection, with few enough corners to drag by hand, and with the box that a tool would take from them."""
    box = shapes.from_box(found.boxes_xyxy[number].tolist())
    if found.masks is None:
        return box
    x, y, width, height = box.bbox
    size = max(1, round(width)), max(1, round(height))
    corners = main_outline(found.masks[number], size, _OUTLINE_TOLERANCE_PIXELS)
    return shapes.from_polygons([np.add(corners, (x + 0.5, y + 0.5)).ravel().tolist()]) if len(corners) > 2 else box


def remember_drawings(workspace: Workspace, drawings: Mapping[int, Drawing]) -> None:
    """Store pre-annotations, by frame id. Earlier ones stay, since the folder that holds them may still come back."""
    with workspace.change() as change:
        known = remembered_drawings(workspace.read(GUESSES))
        records = [
            {"frame_id": frame_id, "round": len(known[frame_id]) + 1, "number": number, "model": b_line.guessed_by}
            | {"bbox": b_line.bbox, "segmentation": b_line.polygons, "confluent": b_line.confluent}
            for frame_id, drawing in drawings.items()
            if drawing not in known[frame_id]
            for number, b_line in enumerate(drawing, 1)
        ]
        change.put(GUESSES, records)
        change.commit(f"recorded {len(records):,} pre-annotations")


def model_drawings(workspace: Workspace, reviews: Reviews) -> defaultdict[int, list[Drawing]]:
    """By frame id, all that a labeller may have started from: pre-annotations, and models' labels from an export."""
    known = remembered_drawings(workspace.read(GUESSES))
    for (frame_id, labeller), review in reviews.items():
        if review.kind is LabellerKind.MODEL and review.b_lines and not review.only_pre_annotations:
            known[frame_id].append(tuple(replace(b_line, guessed_by=labeller) for b_line in review.b_lines))
    return known


def restore_unedited(b_lines: Sequence[BLine], drawings: Sequence[Drawing]) -> tuple[tuple[BLine, ...], bool]:
    """Put each unedited pre-annotation back as the model drew it. Also say whether a whole drawing is unedited."""
    for drawing in drawings:
        if len(drawing) == len(b_lines) and all(any(_unedited(b, original) for b in b_lines) for original in drawing):
            return drawing, True
    originals = [original for drawing in drawings for original in drawing]
    found = {
        next((original for original in originals if _unedited(b_line, original)), replace(b_line, guessed_by=""))
        for b_line in b_lines
    }
    return tuple(sorted(found)), False


def _unedited(b_line: BLine, original: BLine) -> bool:
    """Whether they differ only as a tool makes them differ: it rounds, drops outlines, or makes one from the box."""
    if b_line.confluent != original.confluent:
        return False
    if max(abs(a - b) for a, b in zip(b_line.box_xyxy, original.box_xyxy, strict=True)) >= _ROUNDING_PIXELS:
        return False
    outlines = filter(None, (original.polygons, (original.box_polygon,)))
    return not b_line.polygons or any(_near(b_line.polygons, o) and _near(o, b_line.polygons) for o in outlines)


def _near(polygons: Sequence[Polygon], others: Sequence[Polygon]) -> bool:
    """Whether every corner of `polygons` lies on an edge of `others`, but for rounding."""
    outlines = [np.reshape(other, (-1, 2)).astype(np.float32) for other in others]
    return all(
        min(abs(cv2.pointPolygonTest(outline, corner, True)) for outline in outlines) < _ROUNDING_PIXELS
        for polygon in polygons
        for corner in zip(polygon[::2], polygon[1::2], strict=True)
    )


def remembered_drawings(guesses: pd.DataFrame) -> defaultdict[int, list[Drawing]]:
    """These rows of `guesses` by frame id, the latest drawing last."""
    known: defaultdict[int, list[Drawing]] = defaultdict(list)
    for (frame_id, _), rows in groupby(GUESSES.records(guesses), key=itemgetter("frame_id", "round")):
        known[frame_id].append(tuple(map(_b_line, rows)))
    return known


def _b_line(row: Record) -> BLine:
    b_line = BLine.stored(row["bbox"], row["segmentation"], guessed_by=row["model"])
    return replace(b_line, confluent=bool(row["confluent"]))
