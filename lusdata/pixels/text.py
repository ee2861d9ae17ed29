"""Find the text in a clip. Stroke maps of every frame propose places, and the networks look only there."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.pixels.lines import headlines_at, lines_at, with_margin
from lusdata.pixels.placing import fit
from lusdata.pixels.rects import grown, scaled, shifted, whole
from lusdata.pixels.strokes import BRIGHT, CELL, cells, stroke_map

_RUN_FRAMES = 48
_HEADLINE_STEP = 4
"""Letters too thick to make strokes are searched for in a picture this many times smaller."""

# Stroke strengths worth a look.
_FAINTEST = 6
_FAINTEST_PASSING = 9
_ALWAYS = 16
_HEADLINE = 40

_STRONGER = 1.3
"""A place is looked at again when its strokes have grown by this factor."""
_COVERED = 255
_SAME_LINE = np.ones((5, 13), np.uint8)


def find_text(frames: Iterator[Grey], area: Rect, identifiers: Sequence[str] = ()) -> list[Rect]:
    """A rectangle, margin included, around each line that shows in `area` in any frame; all in source pixels."""
    # Nothing finer than the written frame can be read in it, so a large screen is searched at about that size.
    step = max(int(1 / fit(area).scale), 1)
    if min(area.width, area.height) < CELL * step:
        return []
    found: list[Rect] = []
    body = _Search(area, step, found, lambda picture, window: lines_at(picture, window, identifiers))
    large = _Search(
        area, step * _HEADLINE_STEP, found, lambda picture, window: headlines_at(picture, window, identifiers)
    )
    reduced = (_reduced(frame, step) for frame in frames)
    while run := list(islice(reduced, _RUN_FRAMES)):
        # Averaging quietens moving speckle and leaves print as it is, which brings out dim text.
        average = _average(run)
        body.look([average], average)
        if len(run) > 1:
            body.look(run, average)
        if min(area.width, area.height) >= 16 * large.step:
            large.look([np.ascontiguousarray(frame[::_HEADLINE_STEP, ::_HEADLINE_STEP]) for frame in run], None)
    return found


class _Search:
    """Remembers how strong the strokes were at each place when it was last looked at."""

    def __init__(self, area: Rect, step: int, found: list[Rect], outline: Callable[[Grey, Rect], list[Rect]]) -> None:
        self.source_area, self.step, self.found, self.outline = area, step, found, outline
        self.area = Rect(*(end // step for end in area))
        grid = cells(Rect(0, 0, self.area.width, self.area.height))
        self.seen = np.zeros((grid.height, grid.width), np.float32)

    def look(self, pictures: Sequence[Grey], average: Grey | None) -> None:
        """Examine each place in the picture where its strokes are strongest."""
        for rect in self.found:
            self._cover(rect)
        maps = np.stack([stroke_map(picture[self.area.slices]) for picture in pictures])
        peak = maps.max(axis=0)
        least = _HEADLINE if average is None else self._least(maps, peak, average)
        while (due := (peak >= least) & (peak > _STRONGER * self.seen)).any():
            row, column = divmod(int((peak * due).argmax()), peak.shape[1])
            index = int(maps[:, row, column].argmax())
            joined = cv2.dilate((due & (maps[index] >= least)).view(np.uint8), _SAME_LINE)
            x, y, width, height = cv2.floodFill(joined, np.zeros(np.add(peak.shape, 2), np.uint8), (column, row), 2)[3]
            np.maximum(self.seen, maps[index], out=self.seen, where=joined == 2)
            window = shifted(scaled(Rect(x, y, x + width, y + height), CELL), self.area.x0, self.area.y0)
            for line in self.outline(pictures[index], grown(window, 0, 4, whole(pictures[index]))):
                self._keep(line)

    def _keep(self, line: Rect) -> None:
        """Add a line, unless it lies outside the area or within a rectangle that is already there."""
        box = scaled(line, self.step)
        if not grown(box, 2, 0, self.source_area).intersect(self.source_area):
            return
        # The outline of a line is looser than its letters, the more so in a reduced picture.
        letters = grown(box, -2 * self.step, -min(2 * self.step, box.height // 3), self.source_area)
        if not any(letters.intersect(rect) == letters for rect in self.found):
            self.found.append(grown(scaled(with_margin(line), self.step), 0, 0, self.source_area))
            self._cover(self.found[-1])

    def _least(self, maps: NDArray[np.uint8], peak: Grey, average: Grey) -> NDArray[np.float32]:
        """The weakest strokes worth a look: weaker where the picture is smooth, or too bright to leave contrast."""
        free = self.seen < _COVERED
        least = np.minimum(_FAINTEST + 2 * _local_mean(peak * free), _ALWAYS)
        if len(maps) > 1:
            np.maximum(least, _FAINTEST_PASSING, out=least)
        least[average[self.area.slices][::CELL, ::CELL] > BRIGHT] *= 0.5
        if len(maps) > 1:
            # Speckle as sharp as print would otherwise have every frame examined whole.
            np.maximum(least, 3 * _local_mean(maps[::4].mean(axis=0, dtype=np.float32) * free), out=least)
        return least

    def _cover(self, rect: Rect) -> None:
        if inside := Rect(*(end // self.step for end in rect)).intersect(self.area):
            self.seen[cells(shifted(inside, -self.area.x0, -self.area.y0)).slices] = _COVERED


def _local_mean(strokes: NDArray[np.uint8 | np.float32]) -> NDArray[np.float32]:
    return np.asarray(cv2.blur(strokes.astype(np.float32), (31, 15)), np.float32)


def _reduced(frame: Grey, step: int) -> Grey:
    if step == 1:
        return frame
    return np.asarray(cv2.resize(frame, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA), np.uint8)


def _average(run: Sequence[Grey]) -> Grey:
    if len(run) == 1:
        return run[0]
    total = np.zeros(run[0].shape, np.uint16)
    for frame in run:
        total += frame
    return (total // len(run)).astype(np.uint8)
