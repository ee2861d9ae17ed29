"""Choose where, and in which picture, the networks look for text."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.rects import grown, scaled, shifted, shrunk, whole
from lusdata.preprocess.text.outlines import with_margin
from lusdata.preprocess.text.strokes import BRIGHT, CELL, PLAIN, cells, stroke_maps

_STRONGER = 1.3
"""A place is looked at again when its strokes have grown by this factor."""
_COVERED = 255
_SAME_LINE = np.ones((5, 13), np.uint8)


class Sensitivity(NamedTuple):
    """The strokes worth a look: twice as strong as those nearby and a little more, within these bounds."""

    faintest: int
    always: int
    patience: int | None = None
    """After this many looks in vain the picture is full of sharp speckle, and only plain print is looked for."""


class Search:
    """Remembers how strong the strokes were at each place when it was last looked at.

    It is shown pictures `step` times smaller than the source, and adds lines to `found`, in source pixels.
    """

    def __init__(self, area: Rect, step: int, found: list[Rect], outline: Callable[[Grey, Rect], list[Rect]]) -> None:
        self._area, self._step, self._found, self._outline = shrunk(area, step), step, found, outline
        grid = cells(Rect(0, 0, self._area.width, self._area.height))
        self._seen = np.zeros((grid.height, grid.width), np.float32)

    def look(self, pictures: Sequence[Grey], sensitivity: Sensitivity) -> None:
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

    def _least(
        self, maps: NDArray[np.uint8], peak: Grey, picture: Grey, sensitivity: Sensitivity
    ) -> NDArray[np.float32]:
        free = self._seen < _COVERED
        least = np.clip(6 + 2 * _local_mean(peak * free), sensitivity.faintest, sensitivity.always)
        least[picture[self._area.slices][::CELL, ::CELL] > BRIGHT] *= 0.5
        if len(maps) > 1:
            # Speckle as sharp as print would otherwise have every frame examined whole.
            np.maximum(least, 3 * _local_mean(maps[::4].mean(axis=0, dtype=np.float32) * free), out=least)
        return least

    def _keep(self, line: Rect) -> None:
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
    return np.asarray(cv2.blur(strokes.astype(np.float32), (31, 15)), np.float32)
