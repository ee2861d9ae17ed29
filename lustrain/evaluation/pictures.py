"""Pictures of hits and misses."""

import cv2
import numpy as np

from lusdata import display as colours
from lusdata.geometry import FRAME_WIDTH, Grey
from lusdata.labels.shapes import BLine
from lustrain.detections import Detections
from lustrain.metrics.matching import Match
from lustrain.prediction.drawing import put_box, put_line, put_text
from lustrain.prediction.shapes import shape_of

_COLOURS = {
    "hit": colours.GREEN,
    "false alarm": colours.VERMILION,
    "missed": colours.YELLOW,
    "label": colours.SKY_BLUE,
    "ignored": colours.GREY,
}
_LEGEND_HEIGHT = 24


def outcome(result: Match) -> str:
    """One word for a frame, which starts its picture's name."""
    if result.misses.any():
        return "miss"
    return "false-alarm" if result.false_alarms.any() else "hit" if result.hits.any() else "clear"


def draw(frame: Grey, found: Detections, lines: list[BLine], result: Match) -> bytes:
    """A PNG of the frame with its labels and detections, above a legend."""
    canvas = np.repeat(np.pad(frame, ((0, _LEGEND_HEIGHT), (0, 0)))[..., None], 3, axis=-1)
    for line, missed in zip(lines, result.misses, strict=True):
        kind = "ignored" if line.crowd else "missed" if missed else "label"
        put_box(canvas, line.box_xyxy, _COLOURS[kind], 2 if missed else 1)
    for row, (box, score) in enumerate(zip(found.boxes_xyxy, found.scores, strict=True)):
        colour = _COLOURS["hit" if result.hits[row] else "false alarm" if result.false_alarms[row] else "ignored"]
        if found.masks is not None:
            put_line(canvas, shape_of(box, found.masks[row], frame, FRAME_WIDTH).outline, colour, closed=True)
        put_box(canvas, box, colour, 2, score)
    for place, (kind, colour) in enumerate(_COLOURS.items()):
        put_text(canvas, kind, 8 + 120 * place, len(canvas) - 7, colour)
    return cv2.imencode(".png", canvas)[1].tobytes()
