"""Outline the lines of text at one place in one picture."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.pixels import ocr
from lusdata.pixels.confirm import CERTAIN, TALL, is_text, reads_as_text
from lusdata.pixels.rects import around, blobs, grown, scaled, shifted, whole
from lusdata.pixels.strokes import BRIGHT, CELL, cells, stroke_map

_STRONG = 22
_STRONG_ON_BRIGHT = 9
_CLOSE_PIXELS = 24_000
"""Larger windows are not enlarged, which bounds the detector's time and memory."""
_EDGE = 8

View = Callable[[Grey], list[ocr.Line]]


def lines_at(picture: Grey, window: Rect, identifiers: Sequence[str]) -> list[Rect]:
    """The confirmed lines that show in `window`, each followed to its ends."""

    def confirmed(line: ocr.Line) -> bool:
        return is_text(picture, line, identifiers)

    lines = _followed(picture, window, ocr.detect, confirmed)
    # The detector can pass over small or dotted print, and print on the pleura. Such strokes get two more chances.
    for spot in _unexplained(picture, window, lines):
        lines += _followed(picture, grown(spot, 20, 8, whole(picture)), _detect_closely, confirmed)
    return lines + [spot for spot in _unexplained(picture, window, lines) if confirmed(ocr.Line(spot, 0))]


def headlines_at(picture: Grey, window: Rect, identifiers: Sequence[str]) -> list[Rect]:
    """The same in a much reduced picture, where B-lines make strokes too, so that only reading can confirm a line."""

    def confirmed(line: ocr.Line) -> bool:
        return line.box.height >= 10 and reads_as_text(picture, line.box, identifiers, characters=2, confidence=CERTAIN)

    return _followed(picture, window, ocr.detect, confirmed)


def with_margin(line: Rect) -> Rect:
    """Room for accents, tails, compression ringing and a faint first or last letter."""
    size = min(line.width, line.height)
    along, across = max(size // 2, 4), max(size // 10, 2)
    by_x, by_y = (across, along) if line.height >= 2 * line.width else (along, across)
    return Rect(line.x0 - by_x, line.y0 - by_y, line.x1 + by_x, line.y1 + by_y)


def _followed(picture: Grey, window: Rect, view: View, confirmed: Callable[[ocr.Line], bool]) -> list[Rect]:
    """Detect, and widen the window for as long as a line may run on past it."""
    bounds = whole(picture)
    lines: list[Rect] = []
    while True:
        wanted = [window]
        for line in sorted(_detect(picture, window, view), key=lambda line: -line.score):
            if sure := any(_continues(line.box, known) for known in lines) or confirmed(line):
                lines.append(line.box)
            size = min(line.box.width, line.box.height)
            near = grown(line.box, 2 * size if sure else size, 0, bounds)
            if (sure or (line.score >= 0.6 and size <= TALL)) and near.intersect(window) != near:
                wanted.append(grown(line.box, 4 * size, size // 3, bounds))
        wider = around(wanted)
        if wider == window:
            return lines
        window = wider


def _continues(box: Rect, line: Rect) -> bool:
    """Whether `box` is of the same height as a confirmed line, level with it, and overlaps or follows it."""
    slack = 0.3 * line.height
    level = abs(box.y0 - line.y0) <= slack and abs(box.y1 - line.y1) <= slack
    return level and max(box.x0, line.x0) - min(box.x1, line.x1) <= line.height


def _detect(picture: Grey, window: Rect, view: View) -> list[ocr.Line]:
    bounds = whole(picture)
    # The detector needs room around a line, which the picture's own edges do not give.
    left, top, right, bottom = (_EDGE * (end == limit) for end, limit in zip(window, bounds, strict=True))
    crop = picture[window.slices]
    if left or top or right or bottom:
        crop = np.pad(crop, ((top, bottom), (left, right)), constant_values=int(crop.mean()))
    return [
        ocr.Line(box, line.score)
        for line in view(crop)
        if (box := shifted(line.box, window.x0 - left, window.y0 - top).intersect(bounds))
    ]


def _detect_closely(crop: Grey) -> list[ocr.Line]:
    """Enlarged; and on bright tissue, with all the contrast given to the highlights."""
    if np.count_nonzero(crop > BRIGHT) > crop.size / 5:
        crop = np.maximum(crop, np.uint8(crop.mean()))
    return ocr.detect(crop, zoom=2 if crop.size <= _CLOSE_PIXELS else 1)


def _unexplained(picture: Grey, window: Rect, lines: Sequence[Rect]) -> list[Rect]:
    """Patches of strokes, strong or as long as a word, that stand out in the window and belong to no line."""
    crop = picture[window.slices]
    strokes = stroke_map(crop)
    for line in lines:
        if covered := with_margin(line).intersect(window):
            strokes[cells(shifted(covered, -window.x0, -window.y0)).slices] = 0
    least = np.where(crop[::CELL, ::CELL] > BRIGHT, _STRONG_ON_BRIGHT, _STRONG)
    marked = strokes >= np.maximum(0.5 * least, 2 * strokes.mean())
    joined = cv2.morphologyEx(marked.view(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 5), np.uint8)) > 0
    return [
        grown(shifted(scaled(patch, CELL), window.x0, window.y0 - 2), 2, 1, whole(picture))
        for patch in blobs(joined)
        if (patch.width >= max(6, 2 * patch.height)) or (patch.width > 1 and (strokes >= least)[patch.slices].any())
    ]
