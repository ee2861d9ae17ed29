"""Find the text in a clip, whenever it shows."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.preprocess.frames import fit, reduced
from lusdata.preprocess.rects import grown, scaled, shrunk, whole
from lusdata.preprocess.text.lines import headlines_at, lines_at
from lusdata.preprocess.text.outlines import with_hidden_ends, with_margin
from lusdata.preprocess.text.search import Search, Sensitivity
from lusdata.preprocess.text.strokes import CELL

_RUN_FRAMES = 48
_RUN_BYTES = 60_000_000
_SUMMARY_FRAMES = 16
_BEYOND = 8
"""A line that the area cuts is found by its part outside, so the search reaches this many pixels further."""
_HEADLINE_STEP = 4

_LASTING = Sensitivity(faintest=6, always=16)
_PASSING = Sensitivity(faintest=9, always=26, patience=24)
_MOTIONLESS = Sensitivity(faintest=8, always=26, patience=6)
_HEADLINE = Sensitivity(faintest=40, always=40)


def find_text(frames: Iterator[Grey], area: Rect, identifiers: Sequence[str] = ()) -> list[Rect]:
    """A rectangle, margin included, around each line that shows in `area` in any frame; all in source pixels."""
    # Nothing finer than the written frame can be read in it, so a large screen is searched at about that size.
    step = max(int(1 / fit(area).scale), 1)
    if min(area.width, area.height) < CELL * step:
        return []
    first = next(frames)
    searched = grown(area, _BEYOND * step, _BEYOND * step, whole(first))
    found: list[Rect] = []
    pictures = Search(searched, step, found, partial(lines_at, identifiers=identifiers))
    motion = Search(searched, step, found, partial(lines_at, identifiers=identifiers))
    headlines = Search(searched, step * _HEADLINE_STEP, found, partial(headlines_at, identifiers=identifiers))
    working = (reduced(frame, step) for frame in chain([first], frames))
    run_length = min(_RUN_FRAMES, 1 + _RUN_BYTES * step**2 // first.nbytes)
    while run := list(islice(working, run_length)):
        earlier = len(found)
        sample = run[:: -(-len(run) // _SUMMARY_FRAMES)]
        # Averaging quietens moving speckle and leaves print as it is, which brings out dim text.
        pictures.look([_average(sample)], _LASTING)
        if len(run) > 1:
            pictures.look(run, _PASSING)
            # Print as bright as the tissue behind it, as coloured print often is, shows by standing still.
            motion.look([_motion(sample)], _MOTIONLESS)
        if min(area.width, area.height) >= 16 * step * _HEADLINE_STEP:
            # Letters too thick to make strokes make them in a smaller picture.
            headlines.look([frame[::_HEADLINE_STEP, ::_HEADLINE_STEP].copy() for frame in sample], _HEADLINE)
        found[earlier:] = [scaled(with_hidden_ends(run, shrunk(line, step)), step) for line in found[earlier:]]
    return [grown(with_margin(line), 0, 0, area) for line in found if line.intersect(grown(area, 2, 1, searched))]


def _average(frames: Sequence[Grey]) -> Grey:
    total = np.zeros(frames[0].shape, np.uint16)
    for frame in frames:
        total += frame
    return (total // len(frames)).astype(np.uint8)


def _motion(frames: Sequence[Grey]) -> Grey:
    brightest, darkest = frames[0].copy(), frames[0].copy()
    for frame in frames[1:]:
        np.maximum(brightest, frame, out=brightest)
        np.minimum(darkest, frame, out=darkest)
    return brightest - darkest
