"""Find the text in a clip: strokes propose places, the detector outlines lines there, and each is confirmed."""

from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.pixels import ocr
from lusdata.pixels.confirm import is_text
from lusdata.pixels.rects import grown, scaled, shifted, whole
from lusdata.pixels.strokes import CELL, cells, stroke_map

_RUN_FRAMES = 48
_FAINTEST = 7
_ALWAYS = 20
_STRONGER = 1.3


def find_text(frames: Iterator[Grey], area: Rect) -> list[Rect]:
    """A rectangle, margin included, around each line that shows in `area` in any frame."""
    search = _Search(area)
    while run := list(islice(frames, _RUN_FRAMES)):
        search.add(run)
    return search.found


class _Search:
    def __init__(self, area: Rect) -> None:
        self.area = area
        self.found: list[Rect] = []
        grid = cells(Rect(0, 0, area.width, area.height))
        self.seen = np.zeros((grid.height, grid.width), np.float32)

    def add(self, run: Sequence[Grey]) -> None:
        self._search([_average(run)], moving=False)
        if len(run) > 1:
            self._search(run, moving=True)

    def _search(self, pictures: Sequence[Grey], *, moving: bool) -> None:
        maps = np.stack([stroke_map(picture[self.area.slices]) for picture in pictures])
        peak = maps.max(axis=0)
        level = cv2.blur(peak, (31, 21)).astype(np.float32)
        least = np.minimum(_FAINTEST + 2 * level, _ALWAYS)
        if moving:
            least = np.maximum(least, _FAINTEST + 2 * level)
        while (due := (peak >= least) & (peak > _STRONGER * self.seen)).any():
            row, column = divmod(int((peak * due).argmax()), peak.shape[1])
            index = int(maps[:, row, column].argmax())
            spot = _spot(due & (maps[index] >= least), row, column)
            window = shifted(scaled(spot, CELL), self.area.x0, self.area.y0)
            boxes = _lines(pictures[index], window)
            np.maximum(self.seen[spot.slices], maps[index][spot.slices], out=self.seen[spot.slices])
            for box in boxes:
                if inside := box.intersect(self.area):
                    self.found.append(inside)
                    self.seen[cells(shifted(inside, -self.area.x0, -self.area.y0)).slices] = 255


def _average(run: Sequence[Grey]) -> Grey:
    if len(run) == 1:
        return run[0]
    total = np.zeros(run[0].shape, np.uint16)
    for frame in run:
        total += frame
    return (total // len(run)).astype(np.uint8)


def _spot(due: NDArray[np.bool_], row: int, column: int) -> Rect:
    joined = cv2.dilate(due.view(np.uint8), np.ones((5, 11), np.uint8))
    return Rect(*(lambda x, y, w, h: (x, y, x + w, y + h))(*cv2.floodFill(joined, None, (column, row), 2)[3]))


def _lines(picture: Grey, window: Rect) -> list[Rect]:
    bounds = whole(picture)
    window = grown(window, 0, 4, bounds)
    zoom = 2 if max(picture.shape) < 420 else 1
    lines = [
        ocr.Line(shifted(box, window.x0, window.y0), score)
        for box, score in ocr.detect(picture[window.slices], zoom=zoom)
    ]
    return [grown(line.box, line.box.height // 3, 2, bounds) for line in lines if is_text(picture, line)]
