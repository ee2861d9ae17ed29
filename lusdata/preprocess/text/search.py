"""Find the text in a clip, whenever it shows, by choosing where and in which picture the networks look.

The frames are taken in runs. Each run is searched in five forms: its average, its single frames, its motion, a much
reduced copy and its colour. A place is examined once, and again only if its strokes grow stronger.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.frames import brightest_of, fit, reduced
from lusdata.preprocess.rects import clipped, grown, scaled, shifted, shrunk, whole
from lusdata.preprocess.text.colour import Layers
from lusdata.preprocess.text.islands import islands
from lusdata.preprocess.text.lines import faint_lines_at, headlines_at, lines_at, with_hidden_ends, with_margin
from lusdata.preprocess.text.strokes import BRIGHT, CELL, PLAIN, cells, stroke_maps

_RUN_FRAMES, _RUN_BYTES = 48, 60_000_000  # The frames that are in memory together.
_SUMMARY_FRAMES = 16  # So many frames of a run make its average and its motion.
_BEYOND = 8  # A line that the area cuts is found by its part outside, so the search reaches this many pixels further.
_HEADLINE_STEP = 4  # Letters too thick to make strokes make them in a picture this many times smaller.
_SMALLEST_FOR_HEADLINES = 16 * _HEADLINE_STEP  # A smaller area has no room for such letters.

_NEARBY_CELLS = 31, 15  # The window, in x and y, over which the background's strokes are averaged.
_NOISE, _TIMES_NEARBY = 6, 2  # Strokes are worth a look at this strength plus so many times the background's.
_TIMES_SPECKLE = 3  # In single frames they must also outdo the speckle, or every frame would be examined whole.
_ON_BRIGHT = 0.5  # Bright tissue lowers the bar by this factor, since white print is weak there.
_STRONGER = 1.3  # A place is examined again when its strokes have grown by this factor.
_SAME_LINE = np.ones((5, 13), np.uint8)  # Cells this close together are examined in one window.
_COVERED = 255  # Marks a place that is erased already. No stroke is stronger.
_MOST_ISLANDS = 40  # This bounds the time that a dotted screen takes.


class _Sensitivity(NamedTuple):
    """The bounds on the strength at which strokes are worth a look."""

    faintest: int
    always: int
    patience: int | None = None
    """After this many looks in vain, the picture is full of sharp speckle and only plain print is looked for."""


_IN_AVERAGE = _Sensitivity(faintest=6, always=16)  # Averaging quietens speckle, so dim print can be looked for.
_IN_FRAMES = _Sensitivity(faintest=9, always=26, patience=24)  # Single frames have the speckle at full strength.
_IN_MOTION = _Sensitivity(faintest=8, always=26, patience=6)  # Motion is noisy too, so it gets few looks.
_IN_COLOUR = _Sensitivity(faintest=6, always=26, patience=6)  # Colour flow has strokes everywhere.
_IN_REDUCED = _Sensitivity(faintest=40, always=40)  # B-lines make strokes too in a reduced picture.


def find_text(frames: Iterator[Layers], area: Rect, identifiers: Sequence[str] = ()) -> list[Rect]:
    """A rectangle, margin included, around each line of text that shows in `area` in any frame.

    All rectangles are in source pixels. `identifiers` are names and numbers that confirm text that is hard to read.
    """
    # Nothing finer than the written frame can be read in it, so a large screen is searched at about that size.
    step = max(int(1 / fit(area).scale), 1)
    if min(area.width, area.height) < CELL * step:
        return []
    first = next(frames)
    searched = grown(area, _BEYOND * step, _BEYOND * step, whole(first.grey))
    found: list[Rect] = []
    outline, faint = partial(lines_at, identifiers=identifiers), partial(faint_lines_at, identifiers=identifiers)
    pictures = _Search(searched, step, found, outline)
    motion = _Search(searched, step, found, outline)
    colours = _Search(searched, step, found, partial(outline, of_colour=True))
    faint_grey = _Search(searched, step, found, faint)
    faint_colour = _Search(searched, step, found, partial(faint, of_colour=True))
    headlines = _Search(searched, step * _HEADLINE_STEP, found, partial(headlines_at, identifiers=identifiers))
    working = (
        Layers(reduced(grey, step), None if colour is None else reduced(colour, step))
        for grey, colour in chain([first], frames)
    )
    run_length = min(_RUN_FRAMES, 1 + _RUN_BYTES * step**2 // first.grey.nbytes)
    while both := list(islice(working, run_length)):
        run, earlier = [frame.grey for frame in both], len(found)
        sample = run[:: -(-len(run) // _SUMMARY_FRAMES)]
        pictures.look([_average(sample)], _IN_AVERAGE)
        if len(run) > 1:
            pictures.look(run, _IN_FRAMES)
            # Print as bright as the tissue behind it shows by standing still.
            motion.look([_motion(sample)], _IN_MOTION)
        if min(area.width, area.height) >= _SMALLEST_FOR_HEADLINES * step:
            headlines.look([frame[::_HEADLINE_STEP, ::_HEADLINE_STEP].copy() for frame in sample], _IN_REDUCED)
        found[earlier:] = [scaled(with_hidden_ends(run, shrunk(line, step)), step) for line in found[earlier:]]
        if coloured := [frame.colour for frame in both if frame.colour is not None]:
            colours.look(coloured, _IN_COLOUR)
            faint_colour.look_at_islands(brightest_of(coloured))
        faint_grey.look_at_islands(brightest_of(run))
    return [clipped(with_margin(line), area) for line in found if line.intersect(grown(area, 2, 1, searched))]


class _Search:
    """The search of one form of picture, which remembers how strong each place's strokes were when it last looked.

    Its pictures are `step` times smaller than the source. `outline` gives the lines in a window of one, and they are
    added to `found`, in source pixels.
    """

    def __init__(self, area: Rect, step: int, found: list[Rect], outline: Callable[[Grey, Rect], list[Rect]]) -> None:
        self._area, self._step, self._found, self._outline = shrunk(area, step), step, found, outline
        grid = cells(Rect(0, 0, self._area.width, self._area.height))
        self._seen = np.zeros((grid.height, grid.width), np.float32)

    def look(self, pictures: Sequence[Grey], sensitivity: _Sensitivity) -> None:
        """Examine each place in the picture where its strokes are strongest, the strongest place first."""
        for rect in self._found:
            self._cover(rect)
        maps = stroke_maps([picture[self._area.slices] for picture in pictures])
        peak = maps.max(axis=0)
        least = self._least(maps, peak, pictures[len(pictures) // 2], sensitivity)
        in_vain = 0
        while (due := (peak >= least) & (peak > _STRONGER * self._seen)).any():
            row, column = divmod(int((peak * due).argmax()), peak.shape[1])
            index = int(maps[:, row, column].argmax())
            joined = cv2.dilate((due & (maps[index] >= least)).view(np.uint8), _SAME_LINE)
            x, y, width, height = cv2.floodFill(joined, np.zeros(np.add(peak.shape, 2), np.uint8), (column, row), 2)[3]
            np.maximum(self._seen, maps[index], out=self._seen, where=joined == 2)
            window = shifted(scaled(Rect(x, y, x + width, y + height), CELL), self._area.x0, self._area.y0)
            lines = self._outline(pictures[index], grown(window, 0, 4, whole(pictures[index])))
            for line in lines:
                self._keep(line)
            in_vain += not lines
            if in_vain == sensitivity.patience:
                np.maximum(least, PLAIN, out=least)

    def look_at_islands(self, picture: Grey) -> None:
        """Examine what stands alone on the empty screen. Print there is legible with next to no strokes."""
        for rect in self._found:
            self._cover(rect)
        inside = picture[self._area.slices]
        for island in islands(inside)[:_MOST_ISLANDS]:
            seen, contrast = self._seen[cells(island).slices], int(np.ptp(inside[island.slices]))
            if contrast > _STRONGER * np.median(seen):
                np.maximum(seen, min(contrast, _COVERED - 1), out=seen)
                for line in self._outline(picture, shifted(island, self._area.x0, self._area.y0)):
                    self._keep(line)

    def _least(
        self, maps: NDArray[np.uint8], peak: Grey, picture: Grey, sensitivity: _Sensitivity
    ) -> NDArray[np.float32]:
        """The strength at which each cell is worth a look."""
        free = self._seen < _COVERED
        least = np.clip(_NOISE + _TIMES_NEARBY * _local_mean(peak * free), sensitivity.faintest, sensitivity.always)
        least[picture[self._area.slices][::CELL, ::CELL] > BRIGHT] *= _ON_BRIGHT
        if len(maps) > 1:
            speckle = _local_mean(maps[::4].mean(axis=0, dtype=np.float32) * free)
            np.maximum(least, _TIMES_SPECKLE * speckle, out=least)
        return least

    def _keep(self, line: Rect) -> None:
        """Add a line to those found, unless one of them covers its letters already."""
        box = scaled(line, self._step)
        # An outline is looser than its letters, the more so in a reduced picture.
        letters = grown(box, -2 * self._step, -min(2 * self._step, box.height // 3), box)
        if not any(letters.intersect(with_margin(rect)) == letters for rect in self._found):
            self._found.append(box)
            self._cover(box)

    def _cover(self, line: Rect) -> None:
        if inside := shrunk(with_margin(line), self._step).intersect(self._area):
            self._seen[cells(shifted(inside, -self._area.x0, -self._area.y0)).slices] = _COVERED


def _local_mean(strokes: NDArray[np.uint8 | np.float32]) -> NDArray[np.float32]:
    return np.asarray(cv2.blur(strokes.astype(np.float32), _NEARBY_CELLS), np.float32)


def _average(frames: Sequence[Grey]) -> Grey:
    total = np.zeros(frames[0].shape, np.uint16)
    for frame in frames:
        total += frame
    return (total // len(frames)).astype(np.uint8)


def _motion(frames: Sequence[Grey]) -> Grey:
    """The range of grey levels that each pixel takes."""
    darkest = frames[0].copy()
    for frame in frames[1:]:
        np.minimum(darkest, frame, out=darkest)
    return brightest_of(frames) - darkest
