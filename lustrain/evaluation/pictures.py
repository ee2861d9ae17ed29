"""Pictures of hits and misses."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lusdata.geometry import Grey
from lustrain.data.labelled import Line
from lustrain.detection.detections import Detections
from lustrain.evaluation.matching import Match

# Blue, green, red. The Okabe-Ito colours, which stay apart for colour-blind readers.
_COLOURS = {
    "hit": (115, 190, 0),
    "false alarm": (0, 94, 235),
    "missed": (66, 228, 240),
    "label": (233, 180, 86),
    "ignored": (160, 160, 160),
}
_LEGEND_HEIGHT = 24
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def outcome(result: Match) -> str:
    """One word for a frame, which starts its picture's name."""
    if result.misses.any():
        return "miss"
    return "false-alarm" if result.false_alarms.any() else "hit" if result.hits.any() else "clear"


def draw(frame: Grey, found: Detections, lines: list[Line], result: Match) -> bytes:
    """A PNG of the frame with its labels and detections, above a legend."""
    canvas = np.repeat(np.pad(frame, ((0, _LEGEND_HEIGHT), (0, 0)))[..., None], 3, axis=-1)
    for line, missed in zip(lines, result.misses, strict=True):
        _box(canvas, line.box_xyxy, "ignored" if line.crowd else "missed" if missed else "label", 2 if missed else 1)
    for row, (box, score) in enumerate(zip(found.boxes_xyxy, found.scores, strict=True)):
        kind = "hit" if result.hits[row] else "false alarm" if result.false_alarms[row] else "ignored"
        x0, y0, x1, y1 = _box(canvas, box, kind, 2)
        cv2.putText(canvas, f"{score:.2f}", (x0, max(12, y0 - 5)), _FONT, 0.5, _COLOURS[kind], 1, cv2.LINE_AA)
        if found.masks is not None and x1 > x0 and y1 > y0:
            inside = (cv2.resize(found.masks[row], (x1 - x0, y1 - y0)) > 0.5).astype(np.uint8)
            contours = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(x0, y0))[0]
            cv2.drawContours(canvas, contours, -1, _COLOURS[kind], 1)
    for place, (kind, colour) in enumerate(_COLOURS.items()):
        cv2.putText(canvas, kind, (8 + 120 * place, len(canvas) - 7), _FONT, 0.5, colour, 1, cv2.LINE_AA)
    return cv2.imencode(".png", canvas)[1].tobytes()


def _box(canvas: NDArray[np.uint8], box_xyxy: ArrayLike, kind: str, thickness: int) -> tuple[int, int, int, int]:
    x0, y0, x1, y1 = (int(value) for value in np.rint(box_xyxy))
    cv2.rectangle(canvas, (x0, y0), (x1, y1), _COLOURS[kind], thickness)
    return x0, y0, x1, y1
