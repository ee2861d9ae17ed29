"""Turn stored DICOM samples into 8-bit pictures, with one look-up table for all the frames of a clip."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.pixels.processing import apply_color_lut

from lusdata.errors import DamagedFileError
from lusdata.sources.bit_depth import black_and_white
from lusdata.sources.clip import GreyOrRgb, to_grey
from lusdata.sources.dicom import tags
from lusdata.sources.guards import UNSUPPORTED_PIXELS, check_size

PALETTE = "PALETTE COLOR"
_MAX_SEGMENTED_ENTRIES = 1 << 17
_WHOLE_WORD = (65535, 65536)  # A window this wide is a default, and says nothing.


@dataclass(frozen=True)
class PixelLayout:
    """How the samples of a frame are stored."""

    width: int
    height: int
    samples: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    planar: bool
    photometric: str

    @property
    def ybr(self) -> bool:
        return self.samples == 3 and self.photometric.startswith(("YBR_FULL", "YBR_PARTIAL"))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.bits_allocated // 8}")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.width) if self.samples == 1 else (self.height, self.width, self.samples)

    @property
    def frame_bytes(self) -> int:
        return self.width * self.height * self.samples * self.bits_allocated // 8


def read_layout(dataset: Dataset) -> PixelLayout:
    photometric = tags.text(dataset, "PhotometricInterpretation").upper().replace("PALETTE_", "PALETTE ")
    bits_allocated = tags.integer(dataset, "BitsAllocated", 8)
    layout = PixelLayout(
        width=tags.integer(dataset, "Columns"),
        height=tags.integer(dataset, "Rows"),
        samples=tags.integer(dataset, "SamplesPerPixel", 3 if photometric.startswith(("RGB", "YBR")) else 1),
        bits_allocated=bits_allocated,
        bits_stored=min(tags.integer(dataset, "BitsStored") or bits_allocated, bits_allocated),
        signed=tags.integer(dataset, "PixelRepresentation") == 1,
        planar=tags.integer(dataset, "PlanarConfiguration") == 1,
        photometric=photometric,
    )
    check_size(layout.width, layout.height)
    known = photometric.startswith(("MONOCHROME", PALETTE, "RGB", "YBR")) or not photometric
    if not known or layout.samples not in (1, 3) or bits_allocated not in (8, 16) or layout.bits_stored < 1:
        raise DamagedFileError(UNSUPPORTED_PIXELS, f"{photometric}, {layout.samples} x {bits_allocated} bits")
    return layout


class Tones:
    """Applies the palette, or the bit depth, sign, window and inversion, as one look-up table.

    `samples` are those of every frame. They are read only where the header does not tell which value is white.
    """

    def __init__(self, dataset: Dataset, layout: PixelLayout, samples: Iterable[NDArray[Any]]) -> None:
        indexed = layout.photometric == PALETTE and layout.samples == 1
        self._palette = _palette(dataset, layout) if indexed else None
        self._table = (
            _grey_table(dataset, layout, samples) if self._palette is None else to_grey(self._palette[None])[0]
        )
        self._unchanged = np.array_equal(self._table, np.arange(256))
        self.has_colour = layout.samples == 3 or (self._palette is not None and bool(np.ptp(self._palette, 1).any()))

    def render(self, samples: NDArray[Any], *, ybr: bool, colour: bool) -> GreyOrRgb:
        """Grey, or RGB if `colour` and the samples have any."""
        samples = samples.view(f"u{samples.itemsize}")
        if colour and self._palette is not None:
            return np.asarray(self._palette.take(samples, axis=0, mode="clip"))
        if samples.ndim == 2:
            return self._look_up(samples)
        if ybr and not colour:
            return self._look_up(cv2.extractChannel(samples, 0))
        picture = self._look_up(samples)
        if ybr:
            luma, blue, red = cv2.split(picture)
            return cast(GreyOrRgb, cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB))
        return picture if colour else to_grey(picture)

    def _look_up(self, samples: NDArray[Any]) -> GreyOrRgb:
        if samples.itemsize > 1:
            return np.asarray(self._table.take(samples))
        return samples if self._unchanged else cast(GreyOrRgb, cv2.LUT(samples, self._table[:256]))


def _stored_values(layout: PixelLayout) -> NDArray[np.int64]:
    """The value that each bit pattern stands for. Bits above the stored ones may hold overlays."""
    values = np.arange(1 << layout.bits_allocated) % (1 << layout.bits_stored)
    half = 1 << (layout.bits_stored - 1)
    return (values ^ half) - half if layout.signed and layout.samples == 1 else values


def _grey_table(dataset: Dataset, layout: PixelLayout, samples: Iterable[NDArray[Any]]) -> GreyOrRgb:
    """The grey level for each bit pattern."""
    values = _stored_values(layout)
    windows = tags.functional_groups(dataset, "FrameVOILUTSequence")
    window = next((item for item in windows if tags.numbers(item, "WindowCenter")), Dataset())
    width = tags.number(window, "WindowWidth")
    level = (values - values.min()) / np.ptp(values)
    # Eight bits are already what the screen showed, and a window could only lose some of them.
    if layout.samples == 1 and layout.bits_stored > 8 and width > 1 and width not in _WHOLE_WORD:
        rescaled = values * (tags.number(dataset, "RescaleSlope") or 1) + tags.number(dataset, "RescaleIntercept")
        level = (rescaled - (tags.number(window, "WindowCenter") - 0.5)) / (width - 1) + 0.5
    elif layout.bits_stored == 16 and not layout.ybr:
        # Converters declare the whole word, whatever it holds.
        word = np.int16 if values.min() < 0 else np.uint16
        black, white = black_and_white(frame.astype(word) for frame in samples)
        level = level if white - black == np.ptp(values) else (values - black) / (white - black)
    elif layout.photometric.startswith("YBR_PARTIAL") and layout.bits_stored == 8:
        level = (values - 16) / 219
    # MONOCHROME1 usually comes with the shape INVERSE, and the two mean one inversion.
    inverse = layout.samples == 1 and tags.text(dataset, "PresentationLUTShape").upper() == "INVERSE"
    if inverse or layout.photometric == "MONOCHROME1":
        level = 1 - level
    return cast(GreyOrRgb, np.rint(255 * level.clip(0, 1)).astype(np.uint8))


def _palette(dataset: Dataset, layout: PixelLayout) -> GreyOrRgb:
    """RGB for each bit pattern, of shape (patterns, 3)."""
    entries, first, bits = map(int, tags.numbers(dataset, "RedPaletteColorLookupTableDescriptor"))
    indices = _stored_values(layout)
    if "RedPaletteColorLookupTableData" in dataset:
        # pydicom reads these tables in the machine's byte order, whatever the file's.
        entries = entries % 65536 or 65536
        word = "<u2" if dataset.original_encoding[1] else ">u2"
        tables = [dataset[f"{colour}PaletteColorLookupTableData"].value for colour in tags.PALETTE_COLOURS]
        channels = [np.frombuffer(table, word) for table in tables]
        if len(channels[0]) < entries and bits == 8:
            channels = [channel.astype("<u2").view(np.uint8) for channel in channels]
        palette = np.stack(channels, axis=1)[(indices - first).clip(0, entries - 1)]
    else:
        for colour in tags.PALETTE_COLOURS:
            _check_segments(dataset[f"Segmented{colour}PaletteColorLookupTableData"].value, bits, dataset)
        palette = apply_color_lut(indices, dataset)[:, :3]
    # Some writers put 8-bit entries in 16-bit words, whichever depth they declare.
    return cast(GreyOrRgb, (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8))


def _check_segments(table: bytes, bits: int, dataset: Dataset) -> None:
    """Refuse a segmented palette that is too long. A few bytes can stand for billions of entries (PS3.3 C.7.9.2)."""
    words = np.frombuffer(table, f"{'<' if dataset.original_encoding[1] else '>'}u{bits // 8}").tolist()
    position = entries = 0
    while position + 1 < len(words):
        kind, length = words[position : position + 2]
        position += {0: 2 + length, 1: 3, 2: 2 + 32 // bits}[kind]
        entries += entries if kind == 2 else length
        if entries > _MAX_SEGMENTED_ENTRIES:
            raise ValueError("the segmented palette is too long")
