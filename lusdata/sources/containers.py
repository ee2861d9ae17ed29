"""Tell a video's container from its first bytes, and check that the file is whole.

FFmpeg decodes a file that is cut short up to the cut, and frame counts in containers are often wrong. The lengths
that a container gives for its own parts are reliable.
"""

import io
import re
import struct
from collections.abc import Callable
from typing import BinaryIO

from lusdata.errors import DamagedFileError
from lusdata.sources.guards import read_exactly

HEAD_BYTES = 4096
"""How much of a file's start is read to tell its format."""
_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"wide", b"free", b"skip", b"pnot")
_ASF = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_AVI_CHUNK = re.compile(rb"\d\d[a-z]{2}|ix\d\d|idx1|LIST|JUNK|RIFF")
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_PACK = b"\x00\x00\x01\xba"
_BARE_STREAM = re.compile(
    rb"\0{2,16}\x01(\xb3|[\x27\x47\x67][\x42\x4d\x58\x64\x6e\x7a\xf4]|\x09.\0\0|[\x40\x46]\x01)", re.DOTALL
)
"""How MPEG-2, H.264 and HEVC start."""
_PACKET = re.compile(rb"\x00\x00\x01[\xb9-\xff]")

_IsWhole = Callable[[BinaryIO, int], bool]


def is_video(head: bytes) -> bool:
    return _whole_check_for(head) is not None


def check_whole(file: BinaryIO) -> None:
    """Refuse a video that is cut short, or in an unknown container: a playlist would make FFmpeg open other files."""
    file.seek(0)
    is_whole = _whole_check_for(file.read(HEAD_BYTES))
    if is_whole is None:
        raise DamagedFileError("the video is in no known container")
    if not is_whole(file, file.seek(0, io.SEEK_END)):
        raise DamagedFileError("cut short, or missing a part")


def _whole_check_for(head: bytes) -> _IsWhole | None:
    """The check for the container that starts with these bytes. It takes the file and its size."""
    if b"\0" not in head or head.startswith(b"ID3"):  # FFmpeg would skip this tag, and go by what follows it.
        return None
    if head[4:8] in _BOXES:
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
    if head[::188].startswith(b"GGGG"):
        return lambda _, size: size % 188 == 0
    if head[4::192].startswith(b"GGGG"):
        return lambda _, size: size % 192 == 0
    if _BARE_STREAM.match(head):
        return lambda _, size: True  # It has no lengths, so a cut is left to the decoder.
    return None


def _boxes_are_whole(file: BinaryIO, size: int) -> bool:
    """MP4 and QuickTime files are a chain of boxes, which must include an index (moov) and the media (mdat)."""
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
    """Follow the chain of chunks, frames included, since FFmpeg steps over a gap in it in silence."""
    position = frames_end = 0
    while position + 12 <= size:
        kind, length, list_kind = struct.unpack("<4sI4s", read_exactly(file, position, 12))
        if not kind.strip().isalnum():
            return position >= frames_end > 0
        if position + 8 + length > size:
            return position >= frames_end > 0 and kind not in (b"RIFF", b"LIST")
        if kind == b"LIST" and list_kind == b"movi":
            frames_end = position + 8 + length
            length = 4
        elif kind == b"RIFF":
            length = 4
        position += 8 + length
        # Not every writer pads a chunk to an even length.
        if length % 2 and position + 5 <= size and not _AVI_CHUNK.match(read_exactly(file, position, 4)):
            position += 1
    return True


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
        element = read_exactly(file, position, 9 - read_exactly(file, position, 1)[0].bit_length())
        position += len(element)
        width = 9 - read_exactly(file, position, 1)[0].bit_length()
        if width > 8:
            return False
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(read_exactly(file, position, width)) & unknown
        position += width + (0 if length == unknown else length)
        if element == _MATROSKA_SEGMENT and length != unknown:
            return position <= size
    return position == size


def _asf_is_whole(file: BinaryIO, size: int) -> bool:
    head = read_exactly(file, 0, min(size, 1 << 16))
    return int(struct.unpack_from("<Q", head, head.index(_ASF_FILE_PROPERTIES) + 40)[0]) <= size


def _program_stream_is_whole(file: BinaryIO, size: int) -> bool:
    """Follow the last packets of MPEG-1 or MPEG-2. A cut exactly between two is left to the decoder."""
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
