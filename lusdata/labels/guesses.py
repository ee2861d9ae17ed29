"""A model's guesses: remembering them, and knowing them again after a trip through a labelling tool."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import cv2
import numpy as np

from lusdata.labels.shapes import BLine, Points
from lusdata.labels.work import Work
from lusdata.manifests.schemas import GUESSES
from lusdata.workspace.workspace import Workspace

_ROUNDING_PIXELS = 2.0
"""Cutting both a corner and a width down to whole pixels moves the far edge by almost this much."""

Drawing = tuple[BLine, ...]
"""All that one model drew on one frame at one time, in order."""


def remember_guesses(workspace: Workspace, guesses: Mapping[int, Drawing]) -> None:
    """Earlier guesses stay: the folder that holds them may still come back."""
    with workspace.change() as change:
        known = _remembered(workspace)
        records = [
            {"frame_id": frame_id, "round": len(known[frame_id]) + 1, "number": number, "model": shape.guessed_by}
            | {"bbox": shape.bbox, "segmentation": shape.polygons}
            for frame_id, drawing in guesses.items()
            if drawing not in known[frame_id]
            for number, shape in enumerate(drawing, 1)
        ]
        if records:
            change.put(GUESSES, records)
            change.commit(f"handed out {len(records):,} guesses for labelling")


def model_drawings(workspace: Workspace, work: Work) -> defaultdict[int, list[Drawing]]:
    """By frame: the guesses that were handed out, and models' labels, which an export hands out."""
    known = _remembered(workspace)
    for (frame_id, labeller), review in work.items():
        if review.kind == "model" and review.shapes and not review.only_guesses:
            known[frame_id].append(tuple(replace(shape, guessed_by=labeller) for shape in review.shapes))
    return known


def recognised(shapes: Sequence[BLine], drawings: Sequence[Drawing]) -> tuple[tuple[BLine, ...], bool]:
    """The shapes, with each unedited guess as the model drew it; and whether they are a whole, unedited drawing."""
    for drawing in drawings:
        if len(drawing) == len(shapes) and all(any(_unedited(s, guess) for s in shapes) for guess in drawing):
            return drawing, True
    guesses = [guess for drawing in drawings for guess in drawing]
    found = {next((g for g in guesses if _unedited(shape, g)), replace(shape, guessed_by="")) for shape in shapes}
    return tuple(sorted(found)), False


def _unedited(shape: BLine, guess: BLine) -> bool:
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


def _remembered(workspace: Workspace) -> defaultdict[int, list[Drawing]]:
    known: defaultdict[int, list[Drawing]] = defaultdict(list)
    for (frame_id, _), rows in groupby(workspace.read(GUESSES).to_numpy().tolist(), key=lambda row: row[:2]):
        known[frame_id].append(tuple(BLine.stored(box, parts, guessed_by=model) for *_, model, box, parts in rows))
    return known
