"""Outline the lines of text at one place in one picture, each from end to end and with a margin."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.rects import around, blobs, clipped, grown, scaled, shifted, whole
from lusdata.preprocess.text import ocr
from lusdata.preprocess.text.confirm import TALL, Evidence, reads_clearly, reads_in_part, weigh
from lusdata.preprocess.text.rules import SHORTEST_RULE, rules
from lusdata.preprocess.text.strokes import BRIGHT, CELL, PLAIN, cells, stroke_map, stroke_maps

_STRONG = 22  # Strokes this strong need an explanation, even if the detector finds nothing there.
_STRONG_ON_BRIGHT = 9  # The same on bright tissue, where white print makes weaker strokes.
_FAINT_SHARE, _TIMES_MEAN = 0.5, 2  # Faint strokes have this share of that, and so many times the window's mean.
_WORD_GAP = np.ones((1, 5), np.uint8)  # Strokes this many cells apart are taken for one word.
_SHORTEST_FAINT_WORD = 6  # In cells. A shorter patch of faint strokes is speckle.
_FAINT_PATCHES = 6  # Only so many patches weaker than `PLAIN` get a second look, which bounds the time.
_CLOSE_ROOM = 20, 8  # The pixels around such a patch, in x and y, that the detector is shown.
_CLOSE_PIXELS = 24_000  # A larger window is not enlarged, which bounds the detector's time and memory.
_BRIGHT_SHARE = 0.2  # A window with more bright pixels than this has its shadows flattened, to bring out white print.
_EDGE = 8  # The detector needs this much room around a line, so the picture's edges are padded.
_WORTH_WIDENING = 0.6  # With this confidence, an unconfirmed box at a window's edge may be the end of a line.
_UPRIGHT = 0.8  # A box whose height is above this share of its width may be part of a line that runs up the screen.
_LONG_WORD = 2.5  # The length of a box over its height.
_SMALLEST_HEADLINE = 10  # Smaller letters in the reduced picture are found at full size.

_MARGIN_ALONG, _MARGIN_ACROSS = 3, 2  # The least margin in pixels, for compression ringing. It grows with the print.
_LEVEL_WITHIN = 0.3  # Two boxes whose tops and bottoms agree within this share of their height are one line.
_LEAST_ROW_CONTRAST = 4  # A box is tightened only if its busiest row has this many times the edges of its quiet ones.
_LETTER_ROW = 0.12  # A row has letters in it if its edges are this far from the quiet rows' to the busiest one's.
_TAILS = 0.4  # The share of the letters' height that is kept above and below them, for accents and tails.
_LEAST_CONTRAST = 35  # Print with less contrast, in grey levels, cannot be followed into bright tissue.
_STROKE_WIDTH = np.ones((1, 9), np.uint8)  # A light run of pixels that is narrower than this is a stroke.
_INK_SHARE = 0.7  # Pixels with this share of the strongest stroke's contrast are taken for ink.
_HIDDEN_LETTERS, _WIDEST_LETTER = 4, 16  # How many letters, of how many pixels, may hide in bright tissue.


def lines_at(picture: Grey, window: Rect, identifiers: Sequence[str], *, of_colour: bool = False) -> list[Rect]:
    """The confirmed lines that show in `window`, each followed to its ends."""
    judge = partial(weigh, picture, identifiers=identifiers, of_colour=of_colour)
    lines = _followed(picture, window, judge)
    # The detector can pass over small or dotted print, and print on the pleura. Such strokes get two more chances.
    for spot in _unexplained(picture, window, lines):
        lines += _followed(picture, grown(spot, *_CLOSE_ROOM, whole(picture)), judge, closely=True)
    lines += [spot for spot in _unexplained(picture, window, lines) if judge(ocr.Line(spot, 0))]
    return lines if of_colour else lines + _lines_on_rules(picture, window, lines, identifiers)


def faint_lines_at(picture: Grey, patch: Rect, identifiers: Sequence[str], *, of_colour: bool = False) -> list[Rect]:
    """As `lines_at`, for a faint patch on a plain background. It is given all the picture's contrast."""
    levels = picture[patch.slices]
    stretched = np.interp(np.arange(256), [levels.min(), levels.max()], [0, 255]).astype(np.uint8).take(picture)

    def judge(line: ocr.Line) -> Evidence:
        # So much contrast makes strokes of the dark lung around the patch too.
        is_patch = line.box.intersect(patch) and line.box.width >= line.box.height
        return weigh(stretched, line, identifiers, of_colour=of_colour) if is_patch else Evidence.NONE

    return _followed(stretched, grown(patch, *_CLOSE_ROOM, whole(picture)), judge, closely=True)


def headlines_at(picture: Grey, window: Rect, identifiers: Sequence[str]) -> list[Rect]:
    """As `lines_at`, for a much reduced picture. B-lines make strokes there too, so only reading confirms a line."""

    def judge(line: ocr.Line) -> Evidence:
        read = line.box.height >= _SMALLEST_HEADLINE and reads_clearly(picture, line.box, identifiers)
        return Evidence.PROOF if read else Evidence.NONE

    return _followed(picture, window, judge)


def with_margin(line: Rect) -> Rect:
    """The box with room for accents, tails, compression ringing and a faint first or last letter."""
    size = min(line.width, line.height)
    along = max(min(size // 2, max(line.width, line.height) // 5), _MARGIN_ALONG)
    across = max(size // 10, _MARGIN_ACROSS)
    by_x, by_y = (across, along) if line.height >= 2 * line.width else (along, across)
    return Rect(line.x0 - by_x, line.y0 - by_y, line.x1 + by_x, line.y1 + by_y)


def with_hidden_ends(frames: Sequence[Grey], line: Rect) -> Rect:
    """The box, lengthened by a few letters wherever light print runs into tissue as bright as itself."""
    if line.width < line.height or not line.intersect(whole(frames[0])):
        return line
    # A label is often the very same in every frame.
    first_with: dict[bytes, Grey] = {}
    for frame in frames:
        first_with.setdefault(frame[line.slices].tobytes(), frame)
    distinct = list(first_with.values())
    picture = distinct[int(stroke_maps([frame[line.slices] for frame in distinct]).sum(axis=(1, 2)).argmax())]
    crop = picture[line.slices]
    light = cv2.morphologyEx(crop, cv2.MORPH_TOPHAT, _STROKE_WIDTH)
    if not light.any():
        return line
    ink = float(np.median(crop[light >= _INK_SHARE * light.max()]))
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

    letter = min(max(2 * line.height // 3, 1), _WIDEST_LETTER)
    return line._replace(x0=reach(line.x0, -letter), x1=reach(line.x1, letter))


def _lines_on_rules(picture: Grey, window: Rect, lines: Sequence[Rect], identifiers: Sequence[str]) -> list[Rect]:
    """The lines that a scale bar, a cursor or the side of a box runs through, found with it painted out."""
    around_window = grown(window, SHORTEST_RULE, SHORTEST_RULE, whole(picture))
    if not (rule := rules(picture[around_window.slices])).any():
        return []
    plain, ruled = picture.copy(), np.zeros(picture.shape, bool)
    plain[around_window.slices] -= rule
    ruled[around_window.slices] = rule > 0

    def judge(line: ocr.Line) -> Evidence:
        if not ruled[grown(line.box, line.box.height // 2, 0, whole(picture)).slices].any():
            return Evidence.NONE
        if reads_in_part(plain, line, identifiers):
            return Evidence.PROOF
        # Painting out a drawn line leaves slivers with the strokes of print, so strokes prove only a long word.
        return weigh(plain, line, identifiers) if line.box.width >= _LONG_WORD * line.box.height else Evidence.NONE

    found: list[Rect] = []
    for spot in _unexplained(plain, window, lines, _STRONG_ON_BRIGHT):
        if ruled[grown(spot, 2 * CELL, CELL, whole(picture)).slices].any():
            for box in _followed(plain, grown(spot, *_CLOSE_ROOM, whole(picture)), judge, closely=True):
                # The letter under the rule is in pieces, which the detector leaves out.
                beside = grown(box, box.height // 2, 0, whole(picture))
                found.append(around([box, *(shifted(part, *beside[:2]) for part in blobs(ruled[beside.slices]))]))
    return found


def _followed(
    picture: Grey, window: Rect, judge: Callable[[ocr.Line], Evidence], *, closely: bool = False
) -> list[Rect]:
    """The boxes that `judge` confirms. The window is widened for as long as a line may run on past it."""
    bounds = whole(picture)
    lines: list[Rect] = []
    while True:
        wanted = [window]
        for line in sorted(_detect(picture, window, closely=closely), key=lambda line: -line.confidence):
            box, size = line.box, min(line.box.width, line.box.height)
            evidence = Evidence.PROOF if any(_continues(box, known) for known in lines) else judge(line)
            upright = size if box.height > _UPRIGHT * box.width and evidence else 0
            across = max(upright, size // 2 if evidence == Evidence.OUTLINE else 0)
            near = grown(box, 2 * size if evidence else size, across, bounds)
            has_room = near.intersect(window) == near
            if evidence == Evidence.PROOF or (evidence == Evidence.OUTLINE and has_room):
                lines.append(box)
            if not has_room and (evidence or (line.confidence >= _WORTH_WIDENING and size <= TALL)):
                wanted.append(grown(box, 4 * size, max(2 * across, size // 3), bounds))
        wider = around(wanted)
        if wider == window:
            return lines
        window = wider


def _detect(picture: Grey, window: Rect, *, closely: bool) -> list[ocr.Line]:
    """Run the detector on a window. `closely` enlarges it and, on bright tissue, gives the highlights all contrast."""
    bounds = whole(picture)
    zoom = 2 if closely and window.width * window.height <= _CLOSE_PIXELS else 1
    left, top, right, bottom = (_EDGE * (end == limit) for end, limit in zip(window, bounds, strict=True))
    x0, y0, x1, y1 = window.x0 - left, window.y0 - top, window.x1 + right, window.y1 + bottom
    spare_x, spare_y = (x0 - x1) % (ocr.STRIDE // zoom), (y0 - y1) % (ocr.STRIDE // zoom)
    view = Rect(x0 - spare_x // 2, y0 - spare_y // 2, x1 + (spare_x + 1) // 2, y1 + (spare_y + 1) // 2)
    real = clipped(view, bounds)
    level = int(picture[real.slices].mean())
    crop = np.full((view.height, view.width), level, np.uint8)
    crop[shifted(real, -view.x0, -view.y0).slices] = picture[real.slices]
    if closely and np.count_nonzero(crop > BRIGHT) > crop.size * _BRIGHT_SHARE:
        np.maximum(crop, level, out=crop)
    return [
        ocr.Line(_tightened(picture, box), line.confidence)
        for line in ocr.detect(crop, zoom=zoom)
        if (box := shifted(line.box, view.x0, view.y0).intersect(bounds))
    ]


def _unexplained(picture: Grey, window: Rect, lines: Sequence[Rect], strong: int = _STRONG) -> list[Rect]:
    """Patches of strokes, strong or as long as a word, that stand out in the window and belong to no line."""
    crop = picture[window.slices]
    strokes = stroke_map(crop)
    for line in lines:
        if covered := with_margin(line).intersect(window):
            strokes[cells(shifted(covered, -window.x0, -window.y0)).slices] = 0
    least = np.where(crop[::CELL, ::CELL] > BRIGHT, _STRONG_ON_BRIGHT, strong)
    marked = strokes >= np.maximum(_FAINT_SHARE * least, _TIMES_MEAN * strokes.mean())
    joined = cv2.morphologyEx(marked.view(np.uint8), cv2.MORPH_CLOSE, _WORD_GAP) > 0
    patches = [
        (int(strokes[patch.slices].max()), patch)
        for patch in blobs(joined)
        if patch.width >= max(_SHORTEST_FAINT_WORD, 2 * patch.height)
        or (patch.width >= max(2, patch.height / 2) and (strokes >= least)[patch.slices].any())
    ]
    return [
        grown(shifted(scaled(patch, CELL), window.x0, window.y0 - 2), 2, 1, whole(picture))
        for rank, (strength, patch) in enumerate(sorted(patches, reverse=True))
        if rank < _FAINT_PATCHES or strength >= PLAIN
    ]


def _tightened(picture: Grey, box: Rect) -> Rect:
    """The box cut down to the rows that have letters. The detector's box of small print can be 3 times too tall."""
    crop = picture[box.slices]
    if box.width <= max(box.height, 2):
        return box
    edges = cv2.absdiff(crop[:, 1:], crop[:, :-1]).sum(axis=1, dtype=np.int64)
    quiet = np.sort(edges)[len(edges) // 5]
    if edges.max() <= _LEAST_ROW_CONTRAST * quiet:
        return box
    rows = np.flatnonzero(edges > quiet + _LETTER_ROW * (edges.max() - quiet)).tolist()
    tails = 1 + round(_TAILS * (rows[-1] + 1 - rows[0]))
    return grown(Rect(box.x0, box.y0 + rows[0], box.x1, box.y0 + rows[-1] + 1), 0, tails, box)


def _continues(box: Rect, line: Rect) -> bool:
    """Whether `box` is of the same height as a confirmed line, level with it, and overlaps or follows it."""
    if line.height > max(TALL, 2 * line.width):
        return False  # It runs up the screen, and what is beside it is no part of it.
    slack = _LEVEL_WITHIN * line.height
    level = abs(box.y0 - line.y0) <= slack and abs(box.y1 - line.y1) <= slack
    return level and max(box.x0, line.x0) - min(box.x1, line.x1) <= line.height
