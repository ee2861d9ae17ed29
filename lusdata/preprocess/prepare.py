"""Find a clip's scan area and its burned-in text, and stream its clean 616x480 frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from lusdata.errors import DamagedFileError, LusError, UnsafeClipError
from lusdata.geometry import FRAME, Grey, Placement, Rect
from lusdata.preprocess.area import find_area, tissue_on_dark_screen
from lusdata.preprocess.frames import brightest_of, erased, fit, footprint, place
from lusdata.preprocess.rects import whole
from lusdata.preprocess.text.colour import Layers, layers
from lusdata.preprocess.text.search import find_text
from lusdata.sources.clip import GreyOrRgb

MEMORY_BYTES = 320_000_000  # A clip up to this size in grey is decoded once: 150 frames of 1920x1080.
_MOST_TEXT = 0.25  # A clip is held when more than this share of its area would be erased.
_LEAST_SCAN_BESIDE_TEXT = 0.25  # Unless that text lies beside the scan, and the scan has this share of its size.
_MOST_LINES_WITHOUT_A_SCAN = 7  # A screen with more lines and no tissue is a report or a form, and is held.
_THUMBNAIL_PIXELS = 160 * 120  # One word fills much of a picture this small, so it is never held.
_WHOLE_SCREEN = 0.95  # A declared region with this share of the screen says nothing of where the scan is.
_FIGURE = 0.25  # A scan with a smaller share of the screen may be a figure in a report.


@dataclass(frozen=True)
class Prepared:
    """A clip whose scan area and text have been found."""

    area: Rect
    """The part of the source that is kept, in source pixels."""
    placement: Placement
    masks: tuple[Rect, ...]
    """The rectangles erased from every frame, in frame pixels."""
    _source: Callable[[], Iterator[Layers]] = field(repr=False, compare=False)

    def frames(self) -> Iterator[Grey]:
        """Stream every 616x480 frame, each a new array."""
        return erased((place(source.grey, self.area, self.placement) for source in self._source()), self.masks)


def prepare(
    frames: Callable[[], Iterator[GreyOrRgb]],
    *,
    region: Rect | None = None,
    pixel_aspect: float | None = None,
    identifiers: Sequence[str] = (),
    area: Rect | None = None,
    masks: Sequence[Rect] = (),
    reviewed: bool = False,
) -> Prepared:
    """Find a clip's scan area and the text in it. The result depends on these arguments alone.

    Args:
        frames: Streams the source's frames from the first on every call, in colour if they have any. Its errors
            pass through.
        region: The scan area that the header declares. Without one, the area is found from the pixels.
        pixel_aspect: A source pixel's height over its width, if they differ. The frames' pixels are square.
        identifiers: Names and numbers from the header, which confirm text that is hard to read.
        area: A steward's scan area, in source pixels. It replaces any other.
        masks: A steward's rectangles, in source pixels. They are erased as well as the text that is found.
        reviewed: A steward has released the clip, so it is never held.

    Raises:
        UnsafeClipError: The clip is a page of text, or text covers much of its scan.
        LusError: `area` lies outside the picture.
    """
    source = _Replay(frames)
    screen = whole(source.first.grey)
    given = _given_area(screen, region, area)
    scan = given or find_area(frame.grey for frame in source())
    kept = scan or screen
    placement = fit(kept, pixel_aspect)
    text = find_text(source(), kept, identifiers)
    if not reviewed:
        _hold_if_unsafe(text, masks, kept, source, scan_shows=scan is not None)
        if given is None and kept.width * kept.height < _FIGURE * screen.width * screen.height:
            _hold_if_unsafe(find_text(iter([source.first]), screen), masks, screen, source, scan_shows=True)
    on_frame = (footprint(inside, placement) for rect in (*text, *masks) if (inside := rect.intersect(kept)))
    return Prepared(kept, placement, tuple(sorted({rect for rect in on_frame if rect})), source)


def _given_area(screen: Rect, region: Rect | None, area: Rect | None) -> Rect | None:
    """The steward's area, or else the declared region. None if the area must be found from the pixels."""
    if area is not None:
        if inside := area.intersect(screen):
            return inside
        raise LusError(
            f"The area {tuple(area)} lies outside the {screen.width}x{screen.height} picture.",
            "Give x0, y0, x1, y1 in the source's pixels.",
        )
    declared = region and region.intersect(screen)
    if declared is None or (declared.width, declared.height) == (FRAME.width, FRAME.height):
        return declared
    return declared if declared.width * declared.height < _WHOLE_SCREEN * screen.width * screen.height else None


def _is_under(line: Rect, masks: Sequence[Rect]) -> bool:
    """Whether a steward's mask covers the middle of the line. The rest may be only margin."""
    x, y = (line.x0 + line.x1) // 2, (line.y0 + line.y1) // 2
    return any(mask.intersect(Rect(x, y, x + 1, y + 1)) for mask in masks)


def _hold_if_unsafe(
    found: Sequence[Rect],
    masks: Sequence[Rect],
    area: Rect,
    source: Callable[[], Iterator[Layers]],
    *,
    scan_shows: bool,
) -> None:
    """Raise `UnsafeClipError` if there is so much text that a missed word is likely."""
    text = [line for line in found if not _is_under(line, masks)]
    if not text or area.width * area.height <= _THUMBNAIL_PIXELS:
        return
    covered = np.zeros((area.y1, area.x1), bool)
    for line in text:
        covered[line.slices] = True
    if (erased_pixels := np.count_nonzero(covered)) > _MOST_TEXT * area.width * area.height:
        # A scanner can fill the screen around its scan with settings and measurements.
        tissue = tissue_on_dark_screen(brightest_of(frame.grey for frame in source()))[area.slices]
        under, clear = np.count_nonzero(tissue & covered[area.slices]), np.count_nonzero(tissue & ~covered[area.slices])
        if under > _MOST_TEXT * (under + clear) or clear < _LEAST_SCAN_BESIDE_TEXT * erased_pixels:
            raise UnsafeClipError("text covers much of the picture")
    if not scan_shows and len(text) > _MOST_LINES_WITHOUT_A_SCAN:
        raise UnsafeClipError("a screen of text with no scan on it")


class _Replay:
    """Each call streams a clip's frames: from memory if they fit in `MEMORY_BYTES`, or else decoded again.

    Calls share the arrays, so never write to one.
    """

    def __init__(self, frames: Callable[[], Iterator[GreyOrRgb]]) -> None:
        self._frames = frames
        stream = layers(frames())
        if (first := next(stream, None)) is None:
            raise DamagedFileError("it has no frames")
        self.first = first
        self._first_pass: Iterator[Layers] | None = self._keeping(chain([first], stream))
        self._kept: list[Layers] = []

    def __call__(self) -> Iterator[Layers]:
        first_pass, self._first_pass = self._first_pass, None
        return first_pass or (iter(self._kept) if self._kept else layers(self._frames()))

    def _keeping(self, stream: Iterator[Layers]) -> Iterator[Layers]:
        kept, size = [], 0
        for frame in stream:
            size += sum(layer.nbytes for layer in frame if layer is not None)
            kept.append(frame)
            if size > MEMORY_BYTES:
                kept.clear()
            yield frame
        self._kept = kept
