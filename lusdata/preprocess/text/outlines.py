"""Adjust the box around a line of text."""

from collections.abc import Sequence

import cv2
import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.rects import grown, whole
from lusdata.preprocess.text.strokes import stroke_maps

_LEAST_CONTRAST = 35
_HIDDEN_LETTERS = 4


def with_margin(line: Rect) -> Rect:
    """Room for accents, tails, compression ringing and a faint first or last letter."""
    size = min(line.width, line.height)
    along, across = max(min(size // 2, max(line.width, line.height) // 5), 3), max(size // 10, 2)
    by_x, by_y = (across, along) if line.height >= 2 * line.width else (along, across)
    return Rect(line.x0 - by_x, line.y0 - by_y, line.x1 + by_x, line.y1 + by_y)


def tightened(picture: Grey, box: Rect) -> Rect:
    """The detector's outline of small print can be three times too tall: keep the rows that have edges, and some."""
    crop = picture[box.slices]
    if box.width <= max(box.height, 2):
        return box
    edges = cv2.absdiff(crop[:, 1:], crop[:, :-1]).sum(axis=1, dtype=np.int64)
    quiet = np.sort(edges)[len(edges) // 5]
    if edges.max() <= 4 * quiet:
        return box
    rows = np.flatnonzero(edges > quiet + 0.12 * (edges.max() - quiet)).tolist()
    tails = 1 + round(0.4 * (rows[-1] + 1 - rows[0]))
    return grown(Rect(box.x0, box.y0 + rows[0], box.x1, box.y0 + rows[-1] + 1), 0, tails, box)


def continues(box: Rect, line: Rect) -> bool:
    """Whether `box` is of the same height as a confirmed line, level with it, and overlaps or follows it."""
    slack = 0.3 * line.height
    level = abs(box.y0 - line.y0) <= slack and abs(box.y1 - line.y1) <= slack
    return level and max(box.x0, line.x0) - min(box.x1, line.x1) <= line.height


def with_hidden_ends(frames: Sequence[Grey], line: Rect) -> Rect:
    """Where light print runs into tissue as bright as itself, assume that a few more letters follow."""
    if line.width < line.height or not line.intersect(whole(frames[0])):
        return line
    picture = frames[int(stroke_maps([frame[line.slices] for frame in frames]).sum(axis=(1, 2)).argmax())]
    crop = picture[line.slices]
    light = cv2.morphologyEx(crop, cv2.MORPH_TOPHAT, np.ones((1, 9), np.uint8))
    if not light.any():
        return line
    ink = float(np.median(crop[light >= 0.7 * light.max()]))
    # Around dark print, the light strokes are the gaps between letters, and as bright as the rows above and below.
    above, below = (np.median(crop[row]) for row in (0, -1))
    contrast = ink - float(np.quantile(crop - light, 0.15))
    if ink < min(above, below) + _LEAST_CONTRAST or contrast < _LEAST_CONTRAST:
        return line

    def reach(start: int, step: int) -> int:
        for letters in range(_HIDDEN_LETTERS):
            x0, x1 = sorted((start + letters * step, start + (letters + 1) * step))
            beside = Rect(x0, line.y0, x1, line.y1).intersect(whole(picture))
            if beside is None or picture[beside.slices].mean() < ink - min(contrast / 3, _LEAST_CONTRAST):
                return start + letters * step
        return start + _HIDDEN_LETTERS * step

    letter = min(max(2 * line.height // 3, 1), 16)
    return line._replace(x0=reach(line.x0, -letter), x1=reach(line.x1, letter))
