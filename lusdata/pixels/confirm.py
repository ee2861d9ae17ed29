"""Tell a line of text from the lung, flow and callipers that the detector takes for one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.pixels import ocr
from lusdata.pixels.rects import grown, shifted, whole
from lusdata.pixels.strokes import cells, stroke_map

CERTAIN = 0.95
_LEGIBLE = 0.8
_STREAKS = "一二三"
"""Flat echoes read as these numerals."""
TALL = 44


def is_text(picture: Grey, line: ocr.Line, identifiers: Sequence[str]) -> bool:
    """Whether the line has the shape and the strokes of print, in any script, or failing that can be read."""
    size, length = sorted((line.box.width, line.box.height))
    typical, strong, nearby = _strokes(picture, line.box)
    if size < 5 or strong < 4:
        return False
    sharp = strong >= max(20, 3 * nearby)
    # The larger the box, the more lung a mistake would cost.
    if size > TALL:
        shaped = line.box.width >= 2.5 * size and line.score >= 0.75 and strong >= max(14, 2 * nearby)
        return shaped or reads_as_text(picture, line.box, identifiers, characters=2, confidence=CERTAIN)
    if length >= 1.6 * size and (
        (line.score >= 0.72 and strong >= max(8, 1.5 * nearby)) or (line.score >= 0.62 and sharp)
    ):
        return True
    if line.box.width >= max(40, 2 * line.box.height) and typical >= max(45, 6 * nearby):
        return True
    if sharp and size > 9 and line.score >= 0.72 and length < 1.6 * size:
        return reads_as_text(picture, line.box, identifiers, characters=1, confidence=_LEGIBLE)
    return reads_as_text(picture, line.box, identifiers, characters=2, confidence=_LEGIBLE)


def reads_as_text(picture: Grey, box: Rect, identifiers: Sequence[str], *, characters: int, confidence: float) -> bool:
    """Whether the reader is sure of enough characters, or makes out part of a known name or number."""
    for turns in (1, 3) if box.height >= 2 * box.width else (0,):
        text, confidences = ocr.read(np.ascontiguousarray(np.rot90(picture[box.slices], turns)))
        sure = sum(c.isalnum() and c not in _STREAKS and p > confidence for c, p in zip(text, confidences, strict=True))
        word = text.strip().casefold()
        if sure >= characters or (len(word) >= 3 and any(word in known.casefold() for known in identifiers)):
            return True
    return False


def _strokes(picture: Grey, box: Rect) -> tuple[int, int, int]:
    """Stroke strength: the median along the line, that of its strongest fifth, and that of the picture around it."""
    window = grown(box, 24, 24, whole(picture))
    strokes = stroke_map(picture[window.slices])
    inside = cells(shifted(box, -window.x0, -window.y0))
    along = strokes[inside.slices].max(axis=0 if box.height < 2 * box.width else 1)
    outside = np.ones(strokes.shape, bool)
    outside[inside.slices] = False
    return _quantile(along, 0.5), _quantile(along, 0.8), _quantile(strokes[outside], 0.75)


def _quantile(values: NDArray[np.uint8], share: float) -> int:
    return int(np.sort(values)[int(share * len(values))]) if len(values) else 0
