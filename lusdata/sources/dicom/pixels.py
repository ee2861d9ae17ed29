"""Find the frames in DICOM pixel data, whatever NumberOfFrames says, and decode them one at a time."""

from collections.abc import Iterator
from io import BufferedIOBase
from typing import Any, BinaryIO, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from lusdata.errors import DamagedFileError
from lusdata.sources import jpeg
from lusdata.sources.clip import GreyOrRgb
from lusdata.sources.dicom.codecs import JPEG_XL_STARTS, MARKED_STARTS, DecodedSamples, decode_rle, decode_stream
from lusdata.sources.dicom.file import DicomFile
from lusdata.sources.dicom.streams import ByteRange
from lusdata.sources.dicom.tones import Tones, read_layout
from lusdata.sources.guards import BROKEN_FRAME, CUT_SHORT, check_size, damaged_on_error, read_exactly

_ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"
_MAX_PADDING_BYTES = 8
_FIRST_FRAMES_IN_COLOUR = 16
_COLOUR_SHARE = 0.381966
"""Of the later frames of a JPEG cine. It is from the golden ratio, so the frames fall in step with no heartbeat."""


class PixelData:
    """The frames of a file that is not a video. `declared` is its NumberOfFrames, or 0."""

    def __init__(self, file: DicomFile, declared: int) -> None:
        self._file = file
        self._layout = read_layout(file.dataset)
        self._native = not file.encapsulated or file.syntax == _ENCAPSULATED_UNCOMPRESSED
        self._spans = self._group_fragments(declared) if file.encapsulated else self._divide(max(declared, 1))
        if not self._spans:
            raise DamagedFileError("the pixel data is empty")
        check_size(self._layout.width, self._layout.height, len(self._spans))
        self._fewer_than_declared = len(self._spans) < declared
        self._tones = Tones(file.dataset, self._layout, self._samples())

    def read(self) -> Iterator[GreyOrRgb]:
        """Yield the frames in 8 bits, as RGB if they have colour. A long JPEG cine gives some as luma, for speed."""
        with self._file.open() as stream:
            for index, spans in enumerate(self._spans):
                always = index < _FIRST_FRAMES_IN_COLOUR or spans is self._spans[-1]
                sampled = always or index * _COLOUR_SHARE % 1 < _COLOUR_SHARE
                colour = self._tones.has_colour and (sampled or self._file.syntax != uid.JPEGBaseline8Bit)
                with damaged_on_error(BROKEN_FRAME):
                    array, ybr = self._decode(stream, spans, colour)
                    picture = self._tones.render(array, ybr=ybr, colour=colour)
                    if picture.shape[:2] != self._layout.shape[:2]:
                        raise DamagedFileError(BROKEN_FRAME, "wrong shape")
                yield np.require(picture, requirements=["C", "W"])

    def _samples(self) -> Iterator[NDArray[Any]]:
        with self._file.open() as stream, damaged_on_error(BROKEN_FRAME):
            yield from (self._decode(stream, spans, colour=True).array for spans in self._spans)

    def _divide(self, declared: int) -> list[list[ByteRange]]:
        """Cut uncompressed pixel data into frames, of one span each."""
        layout, (offset, length) = self._layout, self._file.pixels[0]
        size = layout.frame_bytes
        # Tools that decompress a JPEG often leave its 422 tag on three full samples.
        if layout.ybr and layout.photometric.endswith("422") and length - declared * size not in (0, 1):
            size = size * 2 // 3
        count, rest = divmod(length, size)
        if rest > 1 and count != declared:
            raise DamagedFileError(CUT_SHORT if count < declared else "the pixel data does not fit the declared size")
        check_size(layout.width, layout.height, count)
        return [[ByteRange(offset + index * size, size)] for index in range(count)]

    def _group_fragments(self, declared: int) -> list[list[ByteRange]]:
        """Gather the fragments of each frame, by the markers that start and end one."""
        fragments = self._file.pixels
        if self._native or self._file.syntax == uid.RLELossless or not fragments:
            return [[fragment] for fragment in fragments]
        frames: list[list[ByteRange]] = []
        with self._file.open() as stream:
            has_end_marker = not read_exactly(stream, fragments[0].offset, 8).startswith(JPEG_XL_STARTS)
            signatures, ended = MARKED_STARTS if has_end_marker else JPEG_XL_STARTS, False
            for fragment in fragments:
                starts = read_exactly(stream, fragment.offset, 8).startswith(signatures)
                # A frame whose start is broken must fail, and not vanish into the frame before it.
                due = ended and fragment.length > _MAX_PADDING_BYTES if has_end_marker else len(fragments) <= declared
                if starts or due or not frames:
                    frames.append([])
                frames[-1].append(fragment)
                ended = jpeg.END in read_exactly(stream, fragment.end - 3, 3)
        return frames

    def _decode(self, stream: BinaryIO, spans: list[ByteRange], colour: bool) -> DecodedSamples:
        if self._native:
            return self._unpack(stream, spans[0])
        if sum(span.length for span in spans) > 4 * self._layout.frame_bytes + (1 << 20):
            raise DamagedFileError(BROKEN_FRAME, "far larger than the picture")
        data = b"".join(read_exactly(stream, *span) for span in spans)
        if self._fewer_than_declared and data.startswith(jpeg.START) and jpeg.START in data.partition(jpeg.END)[2]:
            raise DamagedFileError("several frames share one fragment")
        decode = decode_rle if self._file.syntax == uid.RLELossless else decode_stream
        return decode(data, self._layout, colour=colour)

    def _unpack(self, stream: BinaryIO, span: ByteRange) -> DecodedSamples:
        """Read an uncompressed frame, whose samples may be byte-swapped, subsampled or stored plane by plane."""
        layout = self._layout
        if self._file.swapped_words:
            skip = (span.offset - self._file.pixels[0].offset) % 2
            words = np.frombuffer(read_exactly(stream, span.offset - skip, (skip + span.length + 1) // 2 * 2), "u2")
            flat = words.byteswap().view(np.uint8)[skip : skip + span.length].view(layout.dtype)
        else:
            flat = np.empty(min(span.length, layout.frame_bytes) // layout.dtype.itemsize, layout.dtype)
            stream.seek(span.offset)
            if cast(BufferedIOBase, stream).readinto(flat.data) < flat.nbytes:
                raise DamagedFileError(CUT_SHORT)
        if flat.nbytes < layout.frame_bytes:
            pairs = flat.reshape(-1, 4)  # Y1, Y2, Cb, Cr
            planes = [pairs[:, :2], pairs[:, 2].repeat(2), pairs[:, 3].repeat(2)]
        elif layout.planar and layout.samples == 3:
            planes = list(flat.reshape(3, -1))
        else:
            return DecodedSamples(flat.reshape(layout.shape), layout.ybr)
        return DecodedSamples(cv2.merge([plane.reshape(layout.shape[:2]) for plane in planes]), layout.ybr)
