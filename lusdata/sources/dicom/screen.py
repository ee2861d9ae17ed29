"""What a DICOM header says of the scan: its area, scale, mode, probe and frame rate."""

import re
from dataclasses import dataclass
from statistics import median

from pydicom.dataset import Dataset

from lusdata.geometry import Rect
from lusdata.sources.clip import Header, Mode, plausible_frame_count, plausible_frame_rate, square_spacing_mm
from lusdata.sources.dicom import tags

# Codes of PS3.3 C.8.5.5 and C.8.5.6.
_FORMAT_2D, _FORMAT_M_MODE, _FORMAT_SPECTRAL = 1, 2, 3
_UNSPECIFIED, _TISSUE, _COLOUR_FLOW, _PULSED_WAVE, _CONTINUOUS_WAVE = range(5)
_CENTIMETRES = 3
_DOPPLER_BITS, _M_MODE_BITS = 0x0004 | 0x0008 | 0x0010 | 0x0100, 0x0002 | 0x0020

_MAX_OVERSHOOT_PIXELS = 2
_MIN_REGION_SHARE = 0.01
_MIN_PANE_SHARE = 1 / 3
_PROBES = (("CURVED", "convex"), ("CONVEX", "convex"), ("PHASED", "phased"), ("LINEAR", "linear"))


@dataclass(frozen=True)
class _Region:
    rect: Rect
    spatial_format: int
    data_type: int
    spacing_mm: list[float]

    @property
    def area(self) -> int:
        return max(self.rect.width, 0) * max(self.rect.height, 0)


def read_header(dataset: Dataset, encoding: str) -> Header:
    width, height = tags.integer(dataset, "Columns"), tags.integer(dataset, "Rows")
    regions = [_region(item) for item in tags.items(dataset, "SequenceOfUltrasoundRegions")]
    regions = [region for region in regions if region.area >= _MIN_REGION_SHARE * width * height]
    panes = _panes(regions)
    area = _area_within(panes, width, height)
    transducer = tags.text(dataset, "TransducerType").upper()
    return Header(
        width=width,
        height=height,
        encoding=encoding,
        declared_frames=plausible_frame_count(tags.integer(dataset, "NumberOfFrames", 1)),
        frame_rate_hz=_frame_rate_hz(dataset),
        # A region that does not fit was written for a picture of another size, and so was the spacing.
        mm_per_pixel=None if panes and not area else _mm_per_pixel(dataset, panes),
        region=area,
        mode=_mode(dataset, regions, len(panes)),
        probe=next((probe for word, probe in _PROBES if word in transducer), None),
        manufacturer=tags.text(dataset, "Manufacturer"),
        model=tags.text(dataset, "ManufacturerModelName"),
    )


def _region(item: Dataset) -> _Region:
    x0, y0, x1, y1 = (tags.integer(item, f"RegionLocation{name}") for name in ("MinX0", "MinY0", "MaxX1", "MaxY1"))
    spacing_mm = [
        10 * abs(tags.number(item, f"PhysicalDelta{axis}"))
        for axis in "XY"
        if tags.integer(item, f"PhysicalUnits{axis}Direction") == _CENTIMETRES
    ]
    kinds = tags.integer(item, "RegionSpatialFormat"), tags.integer(item, "RegionDataType")
    return _Region(Rect(x0, y0, x1 + 1, y1 + 1), *kinds, spacing_mm if all(spacing_mm) else [])


def _panes(regions: list[_Region]) -> list[_Region]:
    """The 2D pictures on the screen, without the colour boxes, zoom boxes and insets that they hold."""
    pictures = [r for r in regions if r.spatial_format == _FORMAT_2D and r.data_type in (_TISSUE, _COLOUR_FLOW)]
    pictures = pictures or [r for r in regions if r.spatial_format == _FORMAT_2D and r.data_type == _UNSPECIFIED]
    panes: list[_Region] = []
    for region in sorted(pictures, key=lambda region: -region.area):
        overlaps = filter(None, (region.rect.intersect(pane.rect) for pane in panes))
        apart = all(overlap.width * overlap.height < region.area / 2 for overlap in overlaps)
        if not panes or (apart and region.area >= _MIN_PANE_SHARE * panes[0].area):
            panes.append(region)
    return panes


def _area_within(panes: list[_Region], width: int, height: int) -> Rect | None:
    if not panes:
        return None
    x0, y0, x1, y1 = zip(*(pane.rect for pane in panes), strict=True)
    if max(max(x1) - width, max(y1) - height) > _MAX_OVERSHOOT_PIXELS:
        return None
    return Rect(min(x0), min(y0), max(x1), max(y1)).intersect(Rect(0, 0, width, height))


def _mm_per_pixel(dataset: Dataset, panes: list[_Region]) -> float | None:
    if spacings := [spacing for pane in panes for spacing in pane.spacing_mm]:
        return square_spacing_mm(spacings)
    measures = tags.functional_groups(dataset, "PixelMeasuresSequence")
    spacings = [spacing for item in measures for spacing in tags.numbers(item, "PixelSpacing")]
    # Converters write 1 where they know no spacing.
    return None if 1 in spacings else square_spacing_mm(spacings)


def _mode(dataset: Dataset, regions: list[_Region], n_panes: int) -> Mode:
    flags = "".join(tags.texts(dataset, "ImageType")[3:4])
    bits = int(flags, 16) if re.fullmatch(r"[0-9A-Fa-f]{4}", flags) else 0
    formats = {region.spatial_format for region in regions}
    data_types = {tags.text(item, "DataType") for item in tags.functional_groups(dataset, "ImageDataTypeSequence")}
    if bits & _M_MODE_BITS or _FORMAT_M_MODE in formats:
        return Mode.M_MODE
    if (
        bits & _DOPPLER_BITS
        or _FORMAT_SPECTRAL in formats
        or any(region.data_type in (_COLOUR_FLOW, _PULSED_WAVE, _CONTINUOUS_WAVE) for region in regions)
        or any(kind.startswith(("FLOW", "TISSUE_VELOCITY")) for kind in data_types)
    ):
        return Mode.DOPPLER
    return Mode.DUAL_PANE if n_panes > 1 else Mode.B_MODE


def _frame_rate_hz(dataset: Dataset) -> float | None:
    intervals_ms = tags.number(dataset, "FrameTime"), median(tags.numbers(dataset, "FrameTimeVector")[1:] or [0])
    rates = [1000 / interval for interval in intervals_ms if interval]
    rates += [tags.number(dataset, "CineRate"), tags.number(dataset, "RecommendedDisplayFrameRate")]
    return next(filter(None, map(plausible_frame_rate, rates)), None)
