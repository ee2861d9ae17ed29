"""Decode one compressed DICOM frame. Headers often name the wrong codec, so the frame's first bytes decide."""

import struct
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.errors import DamagedFileError
from lusdata.sources import jpeg
from lusdata.sources.dicom.tones import PixelLayout
from lusdata.sources.guards import BROKEN_FRAME

_J2K, _JP2 = b"\xff\x4f\xff\x51", b"\x00\x00\x00\x0cjP  "
JPEG_XL_STARTS = (b"\xff\x0a", b"\x00\x00\x00\x0cJXL ")
MARKED_STARTS = (jpeg.START, _J2K, _JP2)
"""How a frame starts in the codecs that end it with `jpeg.END`."""


class DecodedSamples(NamedTuple):
    """A decoded frame of shape (rows, columns) or (rows, columns, 3), and whether it is luma and chroma."""

    array: NDArray[Any]
    ybr: bool = False


def decode_stream(data: bytes, layout: PixelLayout, *, colour: bool) -> DecodedSamples:
    """Decode any of the JPEG family. Unless `colour` is asked for, the result may be the luma alone."""
    if data.startswith(jpeg.START):
        return _decode_jpeg(data, layout, colour)
    if data.startswith((_J2K, _JP2)):
        return _decode_jpeg_2000(data[data.index(_J2K) :], layout)
    if data.startswith(JPEG_XL_STARTS):
        return _decode_jpeg_xl(data, layout)
    raise DamagedFileError(BROKEN_FRAME, "no known codec's signature")


def decode_rle(data: bytes, layout: PixelLayout, *, colour: bool) -> DecodedSamples:
    """Decode RLE: one PackBits segment for each byte of each sample, the high byte first (PS3.5 annex G).

    `imagecodecs.dicomrle_decode` joins the segments unchecked, so a padded or short one would shift those after it.
    """
    import imagecodecs

    count, *offsets = struct.unpack_from("<16I", data)
    depth, pixels = layout.dtype.itemsize, layout.width * layout.height
    if count != layout.samples * depth:
        raise DamagedFileError(BROKEN_FRAME, "wrong number of RLE segments")
    bounds = [*offsets[:count], len(data)]
    planes: list[NDArray[Any]] = []
    for index in range(depth if layout.ybr and not colour else count):
        # Encoders pad a segment, by up to a byte a row.
        room = np.empty(pixels + layout.height + 128, np.uint8)
        length = len(imagecodecs.packbits_decode(data[bounds[index] : bounds[index + 1]], out=room.data))
        if length < pixels:
            raise DamagedFileError(BROKEN_FRAME, "an RLE segment is too short")
        planes.append(room[:pixels].reshape(layout.height, layout.width))
    if depth == 2:
        planes = [high.astype(np.uint16) << 8 | low for high, low in zip(planes[::2], planes[1::2], strict=True)]
    return DecodedSamples(planes[0] if len(planes) == 1 else cv2.merge(planes), layout.ybr)


def _check_size(layout: PixelLayout, width: int, height: int, components: int) -> None:
    if (width, height) != (layout.width, layout.height) or components not in (1, 3):
        raise DamagedFileError("a frame is not of the declared size", f"{width}x{height}x{components}")


def _decode_jpeg(data: bytes, layout: PixelLayout, colour: bool) -> DecodedSamples:
    header = jpeg.read_header(data)
    _check_size(layout, header.width, header.height, header.components)
    if header.jpeg_ls:
        import imagecodecs

        # The decoder refuses such a frame too, but can take seconds to do so.
        if data.rfind(jpeg.END, header.scan_offset) < 0:
            raise DamagedFileError(BROKEN_FRAME, "the JPEG-LS data ends early")
        array = imagecodecs.jpegls_decode(data)
        return DecodedSamples(array if array.shape == layout.shape else np.dstack(tuple(array)), layout.ybr)
    array = jpeg.decode(data, header, colour=colour, tagged_rgb=layout.photometric == "RGB")
    return DecodedSamples(array, layout.ybr and header.lossless)


def _decode_jpeg_2000(data: bytes, layout: PixelLayout) -> DecodedSamples:
    import imagecodecs

    right, bottom, left, top, components = struct.unpack_from(">4I16xH", data, 8)
    _check_size(layout, right - left, bottom - top, components)
    if not data.rstrip(b"\0\xff").endswith(jpeg.END):
        raise DamagedFileError(BROKEN_FRAME, "the JPEG 2000 data ends early")
    # The decoder turns subsampled chroma into RGB itself.
    subsampled = components == 3 and data[46:48] != b"\x01\x01"
    return DecodedSamples(imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1), layout.ybr and not subsampled)


def _decode_jpeg_xl(data: bytes, layout: PixelLayout) -> DecodedSamples:
    import imagecodecs

    array = imagecodecs.jpegxl_decode(data, numthreads=1, out=np.empty(layout.shape, layout.dtype))
    # A recompressed JPEG, which has a `jbrd` box, comes out as RGB.
    return DecodedSamples(array, layout.photometric == "YBR_FULL" and b"jbrd" not in data[:256])
