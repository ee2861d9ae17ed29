"""File objects for the scattered or deflated bytes in a DICOM file, so that no clip has to fit in memory."""

import io
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from lusdata.errors import DamagedFileError
from lusdata.sources.guards import CUT_SHORT, check_expansion

_CHUNK_BYTES = 1 << 18


class ByteRange(NamedTuple):
    """A run of bytes in a file."""

    offset: int
    length: int

    @property
    def end(self) -> int:
        return self.offset + self.length


def open_joined(path: Path, spans: Sequence[ByteRange]) -> BinaryIO:
    """Open these parts of a file as if they lay end to end."""
    return io.BufferedReader(_Joined(path, spans), _CHUNK_BYTES)


def open_inflated(path: Path, offset: int) -> BinaryIO:
    """Open what the raw deflate stream at `offset` unpacks to. Seeking backwards unpacks it again from the start."""
    return io.BufferedReader(_Inflated(path, offset), _CHUNK_BYTES)


class _View(io.RawIOBase):
    """Keeps the position. A subclass gives the size, and the bytes at that position."""

    def __init__(self, path: Path) -> None:
        self._position = 0
        self._file = io.FileIO(path)

    def _size(self) -> int:
        raise NotImplementedError

    def _read_some(self, wanted: int) -> bytes:
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = self._size() if whence == io.SEEK_END else self._position if whence == io.SEEK_CUR else 0
        self._position = max(origin + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read_some(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        super().close()
        self._file.close()


class _Joined(_View):
    def __init__(self, path: Path, spans: Sequence[ByteRange]) -> None:
        super().__init__(path)
        self._spans = spans
        self._starts = [0, *accumulate(span.length for span in spans)]

    def _size(self) -> int:
        return self._starts[-1]

    def _read_some(self, wanted: int) -> bytes:
        if self._position >= self._size():
            return b""
        index = bisect_right(self._starts, self._position) - 1
        self._file.seek(self._spans[index].offset + self._position - self._starts[index])
        return self._file.read(min(wanted, self._starts[index + 1] - self._position))


class _Inflated(_View):
    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(path)
        self._offset = offset
        self._packed_bytes = path.stat().st_size - offset
        self._start_over()

    def _start_over(self) -> None:
        self._file.seek(self._offset)
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._inflated = 0

    def _inflate(self, wanted: int) -> bytes:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            if data := self._inflater.decompress(packed, wanted):
                self._inflated += len(data)
                check_expansion(self._packed_bytes, self._inflated)
                return data
            if not packed and not self._inflater.eof:
                raise DamagedFileError(CUT_SHORT)
        return b""

    def _size(self) -> int:
        while self._inflate(_CHUNK_BYTES):
            pass
        return self._inflated

    def _read_some(self, wanted: int) -> bytes:
        if self._position < self._inflated:
            self._start_over()
        while self._inflated < self._position and self._inflate(min(self._position - self._inflated, _CHUNK_BYTES)):
            pass
        return self._inflate(wanted)
