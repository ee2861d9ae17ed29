"""Settle a clip's mode from its pixels, as they stream past on their way to other work."""

from collections.abc import Iterator
from dataclasses import replace

import cv2

from lusdata.geometry import Grey
from lusdata.sources.clip import Clip, GreyOrRgb, Header, Mode, to_grey
from lusdata.sources.colour import FlowSearch
from lusdata.sources.layout import Sample, mode_from_layout

_MOST_SAMPLES = 6
_LATER_BY_FRAMES = 2  # A sample's second frame comes so many frames after its first.
_LARGEST_SAMPLE = 1280


class ModeWatcher:
    """Looks at a clip's frames while someone else reads them, so that none is decoded for this alone."""

    def __init__(self, clip: Clip) -> None:
        self._clip = clip
        self._mode: Mode | None = None if clip.header.mode is Mode.B_MODE else clip.header.mode

    def pictures(self) -> Iterator[GreyOrRgb]:
        """The clip's own `pictures`."""
        return self._clip.pictures() if self._mode else self._watched()

    def header(self) -> Header:
        """The clip's header, with the mode that its frames show. They are decoded now if nobody has read them all."""
        pictures = self.pictures()
        while self._mode is None:
            next(pictures, None)
        return replace(self._clip.header, mode=self._mode)

    def _watched(self) -> Iterator[GreyOrRgb]:
        header = self._clip.header
        flow = FlowSearch(header.region)
        samples: dict[int, Sample] = {}
        spacing = 1
        for index, picture in enumerate(self._clip.pictures()):
            if self._mode is None and flow.shows_in(picture):
                self._mode = Mode.DOPPLER
            # A scanner that declares its scan area would have declared a trace or a second pane too.
            if self._mode is None and header.region is None:
                if index - _LATER_BY_FRAMES in samples:
                    samples[index - _LATER_BY_FRAMES] = samples[index - _LATER_BY_FRAMES]._replace(
                        later=_small_grey(picture)
                    )
                if index % spacing == 0:
                    samples[index] = Sample(_small_grey(picture))
                # The clip's length is not known yet, so the samples are thinned out as it goes on.
                if len(samples) > _MOST_SAMPLES:
                    spacing *= 2
                    samples = {start: sample for start, sample in samples.items() if start % spacing == 0}
            yield picture
        self._mode = self._mode or mode_from_layout(list(samples.values()), header.pixel_aspect)


def _small_grey(picture: GreyOrRgb) -> Grey:
    grey = to_grey(picture)
    step = -(-max(grey.shape) // _LARGEST_SAMPLE)
    size = max(grey.shape[1] // step, 1), max(grey.shape[0] // step, 1)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(grey.dtype, copy=False)
