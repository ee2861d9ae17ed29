"""Keep a clip's colour beside its grey, for the search for text.

Red print on the pleura can turn into the very grey of the tissue, and still be legible. Tissue has no colour, so in a
picture of the colour alone such print stands on black.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lusdata.geometry import Grey
from lusdata.sources.clip import GreyOrRgb, to_grey
from lusdata.sources.colour import NewColour, colourfulness


class Layers(NamedTuple):
    """One frame."""

    grey: Grey
    colour: Grey | None = None
    """How far each pixel is from grey. None unless the frame has colour that the last such picture lacks."""


def layers(pictures: Iterable[GreyOrRgb]) -> Iterator[Layers]:
    new_colour = NewColour()
    for picture in pictures:
        yield Layers(to_grey(picture), colourfulness(picture) if new_colour.shows_in(picture) else None)
