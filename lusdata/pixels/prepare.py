"""Turn a source's frames into clean 616x480 frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from lusdata.errors import DamagedFileError, LusError
from lusdata.geometry import Grey, Placement, Rect
from lusdata.pixels.area import find_area
from lusdata.pixels.placing import fit, footprint, place
from lusdata.pixels.rects import whole
from lusdata.pixels.replay import Replay
from lusdata.pixels.text import find_text


@dataclass(frozen=True)
class Prepared:
    """A clip whose scan area and text have been found."""

    area: Rect
    """The part of the source that is kept, in source pixels."""
    placement: Placement
    masks: tuple[Rect, ...]
    """The rectangles erased from every frame, in frame pixels."""
    _source: Callable[[], Iterator[Grey]] = field(repr=False, compare=False)

    def frames(self) -> Iterator[Grey]:
        """Stream every 616x480 frame, each a new array."""
        for source in self._source():
            frame = place(source, self.area, self.placement)
            for mask in self.masks:
                frame[mask.slices] = 0
            yield frame


def prepare(
    frames: Callable[[], Iterator[Grey]],
    *,
    region: Rect | None = None,
    identifiers: Sequence[str] = (),
    area: Rect | None = None,
    masks: Sequence[Rect] = (),
    reviewed: bool = False,
) -> Prepared:
    """Find a clip's scan area and the text in it."""
    source = Replay(frames)
    first = next(source(), None)
    if first is None:
        raise DamagedFileError("it has no frames")
    kept = area or region or find_area(source())
    inside = kept.intersect(whole(first))
    if inside is None:
        raise LusError(f"The area {tuple(kept)} lies outside the {first.shape[1]}x{first.shape[0]} picture.")
    placement = fit(inside)
    erased = [footprint(rect, placement) for rect in (*find_text(source(), inside), *masks)]
    return Prepared(inside, placement, tuple(sorted({rect for rect in erased if rect})), source)
