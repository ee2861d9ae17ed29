"""Parse a DICOM file's header, and find where its pixels lie without loading them."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset

from lusdata.errors import DamagedFileError, NotAClipError
from lusdata.sources.dicom import tags
from lusdata.sources.dicom.streams import ByteRange, open_inflated
from lusdata.sources.guards import CUT_SHORT, check_expansion, read_exactly

BROKEN_HEADER = "the DICOM header is broken"
_PIXEL_DATA = 0x7FE00010
_UNDEFINED = 0xFFFFFFFF
_ITEM = b"\xfe\xff\x00\xe0"
_SEQUENCE_ENDS = (b"\xfe\xff\xdd\xe0", b"\xff\xfe\xe0\xdd")
_ITEM_ENDS = (b"\xfe\xff\x0d\xe0", b"\xff\xfe\xe0\x0d")
_MAX_ELEMENT_BYTES = 1 << 30
_MAX_ELEMENTS = 20_000
_MAX_STRAY_DELIMITERS = 100
_MAX_FRAGMENTS = 1_000_000


@dataclass(frozen=True)
class DicomFile:
    """The tags of `tags.ALLOWED`, and the place of the pixel data."""

    dataset: Dataset
    syntax: uid.UID
    open: Callable[[], BinaryIO]
    """Opens the bytes that `pixels` points into."""
    pixels: list[ByteRange]
    """The fragments where `encapsulated`, or else one span."""
    encapsulated: bool
    swapped_words: bool
    """Big-endian OW, in which 8-bit samples change places in pairs."""


class _Bounded:
    """A file that refuses huge reads. pydicom asks for as many bytes as a corrupt length says, which takes memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._read, self.seek, self.tell = file.read, file.seek, file.tell

    def read(self, length: int) -> bytes:
        if length > _MAX_ELEMENT_BYTES:
            raise DamagedFileError(BROKEN_HEADER, "an element is too long")
        return self._read(length)


@dataclass
class _ElementTracker:
    """A `stop_when` callback for pydicom, which remembers the last element that it saw.

    pydicom raises no error at the end of a file that is cut short, so that element is the only sign of a cut.
    """

    file: BinaryIO
    stop_at: Callable[[int], bool]
    tag: int = -1
    vr: str | None = None
    value: ByteRange = ByteRange(0, 0)  # noqa: RUF009
    count: int = 0

    def __call__(self, tag: int, vr: str | None, length: int) -> bool:
        self.tag, self.vr, self.value = tag, vr, ByteRange(self.file.tell(), length)
        self.count += 1
        if self.count > _MAX_ELEMENTS:
            raise DamagedFileError(BROKEN_HEADER, "too many elements")
        return self.stop_at(tag)

    def ends_at(self, size: int) -> bool:
        """Whether the last element ends where the file does."""
        if self.value.length == _UNDEFINED:
            return read_exactly(self.file, size - 8, 4) in _SEQUENCE_ENDS
        return self.value.end == size


def read_file(path: Path) -> DicomFile:
    """Raises `DamagedFileError` unless all of the pixel data is there, and `NotAClipError` if the file has none."""
    file: BinaryIO
    with path.open("rb") as file:
        head = file.read(132)
        file.seek(132 if head[128:] == b"DICM" else 4 if head.startswith(b"DICM") else 0)
        meta = read_dataset(
            cast(BinaryIO, _Bounded(file)), False, True, stop_when=_ElementTracker(file, lambda tag: tag >> 16 != 2)
        )
        start = file.tell()
        first = read_exactly(file, start, 8)
    if tags.text(meta, "MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
        raise NotAClipError("a DICOMDIR index")
    syntax = uid.UID(tags.text(meta, "TransferSyntaxUID") or _guess_syntax(first))
    deflated = syntax == uid.DeflatedExplicitVRLittleEndian

    def opener() -> BinaryIO:
        return open_inflated(path, start) if deflated else path.open("rb")

    with opener() as file:
        file.seek(0 if deflated else start)
        dataset, last = _read_up_to_pixels(file, syntax)
        offset, length = last.value
        encapsulated = length == _UNDEFINED or (length > 8 and read_exactly(file, offset, 4) == _ITEM)
        if deflated and not encapsulated:
            # Inflating a long cine only to measure it would double the work: a short one fails as it streams.
            check_expansion(path.stat().st_size, length)
        elif not encapsulated and offset + length > file.seek(0, io.SEEK_END):
            raise DamagedFileError(CUT_SHORT)
        pixels = _fragments(file, last.value) if encapsulated else [last.value]
    return DicomFile(
        dataset, syntax, opener, pixels, encapsulated, syntax == uid.ExplicitVRBigEndian and last.vr == "OW"
    )


def _guess_syntax(first_element: bytes) -> str:
    if not first_element[4:6].isalpha():
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if first_element[0] else uid.ExplicitVRBigEndian


def _read_up_to_pixels(file: BinaryIO, syntax: str) -> tuple[Dataset, _ElementTracker]:
    last = _ElementTracker(file, lambda tag: tag == _PIXEL_DATA)
    implicit, little_endian = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
    bounded = cast(BinaryIO, _Bounded(file))
    read = partial(read_dataset, bounded, implicit, little_endian, stop_when=last, specific_tags=list(tags.ALLOWED))
    dataset = read()
    # pydicom takes a stray item delimiter for the end of the data set.
    for _ in range(_MAX_STRAY_DELIMITERS):
        if last.tag == _PIXEL_DATA or read_exactly(file, max(file.tell() - 8, 0), 8)[:4] not in _ITEM_ENDS:
            break
        dataset.update(read())
    if last.tag != _PIXEL_DATA:
        if not last.ends_at(file.seek(0, io.SEEK_END)):
            raise DamagedFileError(CUT_SHORT)
        raise NotAClipError("DICOM with no picture, such as a report")
    return dataset, last


def _fragments(file: BinaryIO, value: ByteRange) -> list[ByteRange]:
    """The fragments of encapsulated pixel data. They follow the offset table, which is often wrong and is not used."""
    items: list[ByteRange] = []
    offset = value.offset
    while len(items) <= _MAX_FRAGMENTS:
        # Against the standard, some writers give the value a length in place of a delimiter.
        ended = offset == value.end <= file.seek(0, io.SEEK_END)
        tag, length = struct.unpack("<4sI", bytes(8) if ended else read_exactly(file, offset, 8))
        if ended or tag in _SEQUENCE_ENDS:
            return [item for item in items[1:] if item.length]
        if tag != _ITEM:
            raise DamagedFileError("the pixel data is broken")
        items.append(ByteRange(offset + 8, length))
        offset += 8 + length
    raise DamagedFileError(f"has more than the limit of {_MAX_FRAGMENTS:,} fragments")
