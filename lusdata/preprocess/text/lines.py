"""Outline the lines of text at one place in one picture."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.rects import around, blobs, grown, scaled, shifted, whole
from lusdata.preprocess.text import ocr
from lusdata.preprocess.text.confirm import TALL, Evidence, reads_clearly, weigh
from lusdata.preprocess.text.outlines import continues, tightened, with_margin
from lusdata.preprocess.text.strokes import BRIGHT, CELL, PLAIN, cells, stroke_map

_STRONG = 22
_STRONG_ON_BRIGHT = 9
_CLOSE_PIXELS = 24_000
"""Larger windows are not enlarged, which bounds the detector's time and memory."""
_FAINT_PATCHES = 6
_EDGE = 8


def lines_at(picture: Grey, window: Rect, identifiers: Sequence[str]) -> list[Rect]:
    """The confirmed lines that show in `window`, each followed to its ends."""
    judge = partial(weigh, picture, identifiers=identifiers)
    lines = _followed(picture, window, judge)
    # The detector can pass over small or dotted print, and print on the pleura. Such strokes get two more chances.
    for spot in _unexplained(picture, window, lines):
        lines += _followed(picture, grown(spot, 20, 8, whole(picture)), judge, closely=True)
    return lines + [spot for spot in _unexplained(picture, window, lines) if judge(ocr.Line(spot, 0))]


def headlines_at(picture: Grey, window: Rect, identifiers: Sequence[str]) -> list[Rect]:
    """The same in a much reduced picture, where B-lines make strokes too, so that only reading can confirm a line."""

    def judge(line: ocr.Line) -> Evidence:
        read = line.box.height >= 10 and reads_clearly(picture, line.box, identifiers)
        return Evidence.PROOF if read else Evidence.NONE

    return _followed(picture, window, judge)


def _followed(
    picture: Grey, window: Rect, judge: Callable[[ocr.Line], Evidence], *, closely: bool = False
) -> list[Rect]:
    """Detect, and widen the window for as long as a line may run on past it."""
    bounds = whole(picture)
    lines: list[Rect] = []
    while True:
        wanted = [window]
        for line in sorted(_detect(picture, window, closely=closely), key=lambda line: -line.score):
            box, size = line.box, min(line.box.width, line.box.height)
            evidence = Evidence.PROOF if any(continues(box, known) for known in lines) else judge(line)
            # A box that is not clearly level may be part of a line that runs up the screen.
            upright = size if box.height > 0.8 * box.width and evidence else 0
            across = max(upright, size // 2 if evidence == Evidence.OUTLINE else 0)
            near = grown(box, 2 * size if evidence else size, across, bounds)
            has_room = near.intersect(window) == near
            if evidence == Evidence.PROOF or (evidence == Evidence.OUTLINE and has_room):
                lines.append(box)
            if not has_room and (evidence or (line.score >= 0.6 and size <= TALL)):
                wanted.append(grown(box, 4 * size, max(2 * across, size // 3), bounds))
        wider = around(wanted)
        if wider == window:
            return lines
        window = wider


def _detect(picture: Grey, window: Rect, *, closely: bool) -> list[ocr.Line]:
    """Closely means enlarged and, on bright tissue, with all the contrast given to the highlights."""
    bounds = whole(picture)
    zoom = 2 if closely and window.width * window.height <= _CLOSE_PIXELS else 1
    # The detector needs room around a line, which the picture's own edges do not give.
    left, top, right, bottom = (_EDGE * (end == limit) for end, limit in zip(window, bounds, strict=True))
    x0, y0, x1, y1 = window.x0 - left, window.y0 - top, window.x1 + right, window.y1 + bottom
    spare_x, spare_y = (x0 - x1) % (ocr.STRIDE // zoom), (y0 - y1) % (ocr.STRIDE // zoom)
    view = Rect(x0 - spare_x // 2, y0 - spare_y // 2, x1 + (spare_x + 1) // 2, y1 + (spare_y + 1) // 2)
    real = grown(view, 0, 0, bounds)
    level = int(picture[real.slices].mean())
    crop = np.full((view.height, view.width), level, np.uint8)
    crop[shifted(real, -view.x0, -view.y0).slices] = picture[real.slices]
    if closely and np.count_nonzero(crop > BRIGHT) > crop.size / 5:
        np.maximum(crop, level, out=crop)
    return [
        ocr.Line(tightened(picture, box), line.score)
        for line in ocr.detect(crop, zoom=zoom)
        if (box := shifted(line.box, view.x0, view.y0).intersect(bounds))
    ]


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
    patches = [
        (int(strokes[patch.slices].max()), patch)
        for patch in blobs(joined)
        if patch.width >= max(6, 2 * patch.height)
        or (patch.width >= max(2, patch.height / 2) and (strokes >= least)[patch.slices].any())
    ]
    return [
        grown(shifted(scaled(patch, CELL), window.x0, window.y0 - 2), 2, 1, whole(picture))
        for rank, (strength, patch) in enumerate(sorted(patches, reverse=True))
        if rank < _FAINT_PATCHES or strength >= PLAIN
    ]
