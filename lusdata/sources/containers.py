"""Tells a video's container from its first bytes, and whether it is whole.

FFmpeg decodes a file that is cut short up to the cut, and frame counts in containers are often wrong. The lengths
that a container gives for its own parts are reliable.
"""

import io
import re
import struct
from collections.abc import Callable
from typing import BinaryIO

from lusdata.errors import DamagedFileError
from lusdata.sources.guards import CUT_SHORT
from lusdata.sources.streams import read_exactly

HEAD_BYTES = 1024
_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"wide", b"free", b"skip", b"pnot")
_ASF = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_PACK = b"\x00\x00\x01\xba"
_PACKET = re.compile(rb"\x00\x00\x01[\xb9-\xff]")

_IsWhole = Callable[[BinaryIO, int], bool]


def is_video(head: bytes) -> bool:
    return _container(head) is not None


def check_whole(file: BinaryIO) -> None:
    file.seek(0)
    is_whole = _container(file.read(HEAD_BYTES))
    if is_whole and not is_whole(file, file.seek(0, io.SEEK_END)):
        raise DamagedFileError(CUT_SHORT)


def _container(head: bytes) -> _IsWhole | None:
    # A box's length starts with a byte that text never has, or is over 150 MB.
    if head[4:8] in _BOXES and (head[0] < 9 or head[4:8] == b"mdat"):
        return _boxes_are_whole
    if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        return _avi_is_whole
    if head.startswith((b"GIF87a", b"GIF89a")):
        return _gif_is_whole
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return _matroska_is_whole
    if head.startswith(_ASF):
        return _asf_is_whole
    if head.startswith(_PACK):
        return _program_stream_is_whole
    for first, step in ((0, 188), (4, 192)):
        if head[first::step].startswith(b"GGGG") and b"\0" in head:
            return lambda _, size, step=step: size % step == 0  # type: ignore[misc]
    return None


def _boxes_are_whole(file: BinaryIO, size: int) -> bool:
    """MP4 and QuickTime."""
    position, kinds = 0, [b""]
    while position + 8 <= size:
        length, kind = struct.unpack(">I4s", read_exactly(file, position, 8))
        if length == 1:
            length = int.from_bytes(read_exactly(file, position + 8, 8))
        if not kind.isalnum() or 0 < length < 8:
            break  # Phones add trailers of their own.
        kinds.append(kind)
        position += length or size - position
    return position <= size and b"moov" in kinds and b"mdat" in kinds and kinds[-1] != b"moof"


def _avi_is_whole(file: BinaryIO, size: int) -> bool:
    position = 0
    while position + 8 <= size and read_exactly(file, position, 4) == b"RIFF":
        position += position % 2 + 8 + int.from_bytes(file.read(4), "little")
    return position <= size


def _gif_is_whole(file: BinaryIO, size: int) -> bool:
    def palette_bytes(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    file.seek(13 + palette_bytes(read_exactly(file, 10, 1)[0]))
    while (block := file.read(1)) in (b"!", b","):
        file.seek(1 + (palette_bytes(read_exactly(file, file.tell(), 9)[8]) if block == b"," else 0), io.SEEK_CUR)
        while (length := file.read(1)) not in (b"", b"\0"):
            file.seek(length[0], io.SEEK_CUR)
    return block == b";"


def _matroska_is_whole(file: BinaryIO, size: int) -> bool:
    """A live recording gives no length for its segment or clusters, so the walk steps into those."""
    position = 0
    while position < size:
        position += 9 - read_exactly(file, position, 1)[0].bit_length()
        width = 9 - read_exactly(file, position, 1)[0].bit_length()
        if width > 8:
            return False
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(read_exactly(file, position, width)) & unknown
        position += width + (0 if length == unknown else length)
        if length > size // 2 and length != unknown:
            return position <= size
    return position == size


def _asf_is_whole(file: BinaryIO, size: int) -> bool:
    head = read_exactly(file, 0, min(size, 1 << 16))
    return int(struct.unpack_from("<Q", head, head.index(_ASF_FILE_PROPERTIES) + 40)[0]) <= size


def _program_stream_is_whole(file: BinaryIO, size: int) -> bool:
    """The last packets of MPEG-1 or MPEG-2. A cut exactly between two is left to the decoder."""
    start = max(size - (1 << 18), 0)
    tail = read_exactly(file, start, size - start)
    position = max(tail.find(_PACK), 0)
    while packet := _PACKET.search(tail, position):
        position = packet.end()
        if packet[0] == _PACK:
            position += 8
        elif packet[0][3] != 0xB9:
            position += 2 + int.from_bytes(tail[position : position + 2])
    return position <= len(tail)
