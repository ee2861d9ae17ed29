"""Read PNG, JPEG, BMP, TIFF and WebP pictures through Pillow. Pages and steps of an animation become frames."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from lusdata.errors import DamagedFileError
from lusdata.sources import guards, jpeg
from lusdata.sources.bit_depth import black_and_white, to_eight_bits
from lusdata.sources.clip import Clip, Header, frame_rate_from, pixel_aspect_of

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101
_QUARTER_TURNS = (5, 6, 7, 8)
_PNG_DEPTH = 24  # The byte that holds it.
_TIMED_PAGES = 8  # The steps of an animation that tell its rate.


def open_image(path: Path) -> Clip:
    with _guarded(), path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        guards.check_size(*image.size)
        pages = _pages(image)
        image.seek(pages[0])
        pixel_aspect = _pixel_aspect(image)
        bits = _bits(path, image)
        first = _samples(path, image, bits)
        durations_ms = [image.info.get("duration", 0)]
        if image.format in ("JPEG", "MPO") and image.mode != "CMYK":
            # Pillow conceals corrupt JPEG data, so the stricter decoder checks it.
            data = path.read_bytes()
            jpeg.decode(data, jpeg.read_header(data), colour=False)
        if image.format == "PNG":
            # Decoding does not look at the checksums.
            with Image.open(path, formats=["PNG"]) as again:
                again.verify()
        if image.format in ("PNG", "WEBP"):
            for page in pages[1:_TIMED_PAGES]:
                image.seek(page)
                image.load()
                durations_ms.append(image.info.get("duration", 0))
    header = Header(
        width=first.shape[1],
        height=first.shape[0],
        encoding="image",
        declared_frames=len(pages),
        frame_rate_hz=frame_rate_from(durations_ms) if len(pages) > 1 else None,
        pixel_aspect=pixel_aspect,
    )
    stored = partial(_stored_frames, path, first, pages[1:], bits)
    black, white = black_and_white(stored()) if bits == 16 else (0, 2**bits - 1)
    return Clip(header, lambda: (to_eight_bits(frame, black, white) for frame in stored()))


@contextmanager
def _guarded() -> Iterator[None]:
    with guards.damaged_on_error("the picture cannot be decoded"), guards.without_warnings(), guards.captured_stderr():
        try:
            yield
        except Image.DecompressionBombError as error:
            raise DamagedFileError(guards.TOO_WIDE) from error


def _stored_frames(path: Path, first: NDArray[Any], later_pages: list[int], bits: int) -> Iterator[NDArray[Any]]:
    yield first
    if not later_pages:
        return
    with path.open("rb") as file:
        with _guarded():
            image = Image.open(file, formats=_FORMATS)
        for page in later_pages:
            with _guarded():
                image.seek(page)
                frame = _samples(path, image, bits)
            if frame.shape[:2] != first.shape[:2]:
                raise DamagedFileError(guards.MIXED_SIZES)
            yield frame


def _pages(image: Image.Image) -> list[int]:
    """The indices of the pictures in a file that are frames of the clip."""
    if not isinstance(image, TiffImageFile):
        # The further pictures in a JPEG file are previews and gain maps.
        count = getattr(image, "n_frames", 1) if image.format in ("PNG", "WEBP") else 1
        guards.check_size(*image.size, count)
        return list(range(count))
    pages = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for index, _ in enumerate(ImageSequence.Iterator(image)):
            guards.check_size(*image.size, index + 1)
            if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
                pages.append(index)
    # Pillow ends the list of pages with a warning where the file ends.
    if any("Corrupt EXIF" in str(warning.message) or "Truncated" in str(warning.message) for warning in caught or ()):
        raise DamagedFileError(guards.CUT_SHORT)
    return pages or [0]


def _pixel_aspect(page: Image.Image) -> float | None:
    """From the dots to a unit of length, across and down. Call it before the page is turned upright."""
    across, down = next((page.info[key] for key in ("dpi", "aspect", "jfif_density") if key in page.info), (1, 1))
    if page.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
        across, down = down, across
    return pixel_aspect_of(width=float(down), height=float(across))


def _bits(path: Path, page: Image.Image) -> int:
    """The bits in a sample, at least 8."""
    if isinstance(page, TiffImageFile):
        return max(8, *page.tag_v2.get(BITSPERSAMPLE, (8,)))
    with path.open("rb") as file:
        return 16 if page.format == "PNG" and file.read(_PNG_DEPTH + 1)[_PNG_DEPTH] == 16 else 8


def _samples(path: Path, page: Image.Image, bits: int) -> NDArray[Any]:
    """The current page: upright, grey or RGB, and on black where it is transparent."""
    if bits == 16 and page.mode in ("RGB", "RGBA") and not getattr(page, "is_animated", False):
        # Pillow keeps only the high byte of colour samples.
        deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
        if deep is None:
            raise DamagedFileError(guards.BROKEN_FRAME)
        if page.mode == "RGBA":
            deep[np.asarray(ImageOps.exif_transpose(page))[..., 3] == 0] = 0
        return deep
    image = ImageOps.exif_transpose(page)
    if image.mode.startswith("I;16"):
        return np.asarray(image)
    if image.mode in ("I", "F"):
        raise DamagedFileError(guards.UNSUPPORTED_PIXELS, "signed or 32-bit samples")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.array(image if image.mode in ("L", "RGB") else image.convert("RGB"))
