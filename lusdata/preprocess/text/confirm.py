"""Tell a line of text from the lung, flow and callipers that the detector takes for one."""

from collections.abc import Sequence
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.rects import grown, shifted, whole
from lusdata.preprocess.text import ocr
from lusdata.preprocess.text.strokes import CELL, cells, stroke_map

TALL = 44
"""The larger a box, the more lung a mistake would cost: one this tall needs better evidence."""
_SHARP = 24
_MARKS = "一二三十丨"
"""Flat echoes and callipers read as these characters."""


class Evidence(IntEnum):
    NONE = 0
    OUTLINE = 1
    """The detector is sure, and the strokes are faint. Lung can give this when it is seen through a small window."""
    PROOF = 2


def weigh(picture: Grey, line: ocr.Line, identifiers: Sequence[str]) -> Evidence:
    """Print is proved by its strokes, in any script, or by being read. Reading is slow, so it comes last."""
    box, score = line
    size, length = sorted((box.width, box.height))
    typical, strong, nearby = _strokes(picture, box)
    if size < 5 or strong < 4:
        return Evidence.NONE
    if size > 24 and typical >= _SHARP and _reads_aslant(picture[box.slices], identifiers):
        return Evidence.PROOF
    if score < 0.5 and (size > TALL or strong < 1.5 * nearby):
        return Evidence.NONE
    if size > TALL:
        shaped = box.width >= 2.5 * size and score >= 0.78 and _is_one_colour(picture[box.slices])
        proved = (shaped and strong >= max(14, 2 * nearby)) or reads_clearly(picture, box, identifiers)
        return Evidence.PROOF if proved else Evidence.NONE

    sharp, word = strong >= max(_SHARP, 3 * nearby), length >= 1.6 * size
    if sharp and ((word and score >= 0.62) or (box.width >= 1.35 * box.height and score >= 0.8)):
        return Evidence.PROOF
    # Nothing in tissue makes a level run of such strokes, whatever the detector says: dotted print, or a bar code.
    if box.width >= max(40, 2 * box.height) and typical >= max(45, 6 * nearby):
        return Evidence.PROOF
    if score < 0.4 and not (word or sharp):
        return Evidence.NONE
    known, confidences = _read(picture, box, identifiers)
    # One character can be a whole surname.
    lone = not word and size > 9 and score >= 0.7 and strong >= max(9, 5 * nearby)
    lone_letter = lone and _count(confidences, 0.8 if sharp else 0.99) == 1
    characters = 2 if sharp or score >= 0.5 else 3
    if known or lone_letter or _count(confidences, 0.5 if sharp and score >= 0.5 else 0.8) >= characters:
        return Evidence.PROOF
    return Evidence.OUTLINE if word and score >= 0.72 and strong >= max(8, 1.5 * nearby) else Evidence.NONE


def reads_clearly(picture: Grey, box: Rect, identifiers: Sequence[str]) -> bool:
    known, confidences = _read(picture, box, identifiers)
    return known or _count(confidences, 0.92) >= 2


def _reads_aslant(crop: Grey, identifiers: Sequence[str]) -> bool:
    """Whether the strokes lie along a sloping band that can be read once it is turned level."""
    points = np.argwhere(stroke_map(crop) >= _SHARP)[:, ::-1].astype(np.float32)
    if len(points) < 12:
        return False
    centre, (length, thickness), degrees = cv2.minAreaRect((points + 0.5) * CELL)
    if length < thickness:
        length, thickness, degrees = thickness, length, degrees + 90
    degrees = (degrees + 90) % 180 - 90
    if not (8 < abs(degrees) < 82 and 2 * CELL <= thickness <= length / 2.5):
        return False
    size = round(length + 2 * CELL), round(thickness + 2 * CELL)
    turn = cv2.getRotationMatrix2D(centre, degrees, 1)
    turn[:, 2] += np.array(size) / 2 - centre
    level = np.asarray(cv2.warpAffine(crop, turn, size, borderMode=cv2.BORDER_REPLICATE), np.uint8)
    return reads_clearly(level, whole(level), identifiers)


def _read(picture: Grey, box: Rect, identifiers: Sequence[str]) -> tuple[bool, list[float]]:
    """Whether the box reads as part of a known name or number, and the confidence of each letter or digit."""
    turns = (1, 3) if box.height >= 1.6 * box.width else (0,)
    readings = [ocr.read(np.ascontiguousarray(np.rot90(picture[box.slices], turn))) for turn in turns]
    text, confidences = max(readings, key=lambda reading: sum(reading.confidences))
    word = text.strip().casefold()
    known = len(word) >= 3 and any(word in identifier.casefold() for identifier in identifiers)
    return known, [p for c, p in zip(text, confidences, strict=True) if c.isalnum() and c not in _MARKS]


def _count(confidences: Sequence[float], least: float) -> int:
    return sum(confidence > least for confidence in confidences)


def _is_one_colour(line: Grey) -> bool:
    """Thick letters are filled with one level; echoes and colour flow are not."""
    contrast = np.abs(line.astype(int) - int(np.median(line)))
    ink = line[contrast >= _quantile(contrast.ravel(), 0.99) / 2]
    return bool(np.convolve(np.bincount(ink), np.ones(13)).max() >= 0.35 * ink.size)


def _strokes(picture: Grey, box: Rect) -> tuple[int, int, int]:
    """Stroke strength: the median along the line, that of its strongest fifth, and that of the picture around it."""
    window = grown(box, 24, 24, whole(picture))
    strokes = stroke_map(picture[window.slices])
    inside = cells(shifted(box, -window.x0, -window.y0))
    along = strokes[inside.slices].max(axis=0 if box.height < 2 * box.width else 1)
    outside = np.ones(strokes.shape, bool)
    outside[inside.slices] = False
    return _quantile(along, 0.5), _quantile(along, 0.8), _quantile(strokes[outside], 0.75)


def _quantile(values: NDArray[np.integer], share: float) -> int:
    return int(np.sort(values)[int(share * len(values))]) if len(values) else 0
