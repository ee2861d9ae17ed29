"""A model's guesses: remembering them, and knowing them again after a trip through a labelling tool."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd

from lusdata.curation.labels.shapes import Points, Shape
from lusdata.curation.labels.work import Work
from lusdata.manifests.schemas.labels import GUESSES
from lusdata.manifests.workspace import Workspace

_ROUNDING_PIXELS = 2.0
"""Cutting both a corner and a width down to whole pixels moves the far edge by almost this much."""

Guesses = dict[int, dict[str, list[Shape]]]
"""By frame id and model."""


def remember_guesses(workspace: Workspace, model: str, guesses: Mapping[int, Sequence[Shape]]) -> None:
    """Earlier guesses stay: the folder that holds them may still come back."""
    with workspace.change() as change:
        known = _remembered(workspace)
        records = []
        for frame_id, shapes in guesses.items():
            earlier = known[frame_id].get(model, [])
            new = [shape for shape in shapes if shape not in earlier]
            records += [
                {"frame_id": frame_id, "model": model, "number": number, "bbox": s.bbox, "segmentation": s.polygons}
                for number, s in enumerate(new, len(earlier) + 1)
            ]
        if records:
            change.write(GUESSES, pd.concat([_rows(workspace), GUESSES.rows(records)]))
            change.commit(f"handed out {len(records):,} guesses for labelling")


def model_shapes(workspace: Workspace, work: Work) -> Guesses:
    """All that a model drew: guesses that were handed out, and models' labels, which an export hands out."""
    known = _remembered(workspace)
    for (frame_id, labeller), review in sorted(work.items()):
        if review.kind == "model" and (own := [shape for shape in review.shapes if not shape.guessed_by]):
            known[frame_id].setdefault(labeller, [replace(shape, guessed_by=labeller) for shape in own])
    return known


def recognised(shapes: Sequence[Shape], guesses: Mapping[str, Sequence[Shape]]) -> tuple[Shape, ...]:
    """The shapes, with each unedited guess as the model drew it, and every other as the labeller's own."""
    drawn = [guess for own in guesses.values() for guess in own]
    found = {
        next((guess for guess in drawn if _unedited(shape, guess)), None) or replace(shape, guessed_by="")
        for shape in shapes
    }
    return tuple(sorted(found))


def _unedited(shape: Shape, guess: Shape) -> bool:
    """Tools also drop outlines, or make one of the box."""
    if max(abs(a - b) for a, b in zip(shape.box_xyxy, guess.box_xyxy, strict=True)) >= _ROUNDING_PIXELS:
        return False
    if not shape.polygons:
        return True
    x0, y0, x1, y1 = guess.box_xyxy
    box = ((x0, y0, x1, y0, x1, y1, x0, y1),)
    return any(
        _near(shape.polygons, other) and _near(other, shape.polygons) for other in (guess.polygons, box) if other
    )


def _near(polygons: Sequence[Points], others: Sequence[Points]) -> bool:
    """Whether every corner of `polygons` lies on an edge of `others`, but for rounding."""
    outlines = [np.reshape(other, (-1, 2)).astype(np.float32) for other in others]
    return all(
        min(abs(cv2.pointPolygonTest(outline, corner, True)) for outline in outlines) < _ROUNDING_PIXELS
        for polygon in polygons
        for corner in zip(polygon[::2], polygon[1::2], strict=True)
    )


def _rows(workspace: Workspace) -> pd.DataFrame:
    return workspace.read(GUESSES) if (workspace.root / GUESSES.path).exists() else GUESSES.rows()


def _remembered(workspace: Workspace) -> Guesses:
    known: Guesses = defaultdict(dict)
    for frame_id, model, _, bbox, polygons in _rows(workspace).itertuples(index=False):
        known[frame_id].setdefault(model, []).append(Shape.stored(bbox, polygons, guessed_by=model))
    return known
