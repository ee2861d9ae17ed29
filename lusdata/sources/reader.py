"""Tell a file's format from its first bytes, and open it with the reader for that format."""

import re
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lusdata.errors import DamagedFileError, NotAClipError
from lusdata.sources.archives import is_archive
from lusdata.sources.clip import Clip
from lusdata.sources.containers import HEAD_BYTES, is_video

_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", re.DOTALL
)
# With no preamble, a file starts with a low element of group 2 or 8, then a value representation or a short length.
_BARE_DICOM = re.compile(rb"DICM\x02\0|[\x02\x08]\0[\0-\x70]\0([A-Z]{2}|..\0\0)|\0\x08\0[\0-\x70][A-Z]{2}", re.DOTALL)
_META_IMAGE = re.compile(rb"(\w+ *=[^\n]*\n)*?(ObjectType *= *Image|NDims *=)")
_STILL_BRANDS = (b"heic", b"heix", b"mif1", b"avif")
_SOUND_BRANDS = (b"M4A ", b"M4B ")
_OTHER_ARCHIVE = re.compile(rb"7z\xbc\xaf|Rar!\x1a|\x1f\x8b\x08|\xfd7zXZ|BZh\d1AY|.{257}ustar", re.DOTALL)
_CLIP_SUFFIX = re.compile(
    r"(?i)\.(dcm|dicom|mp4|m4v|mov|avi|mpe?g|mkv|webm|wmv|flv|ogv|gif|png|jpe?g|bmp|tiff?|webp|nii|nrrd|mha)$"
)


def open_clip(path: Path) -> Clip:
    """Open a file as a clip that streams its frames as 8-bit grey. They are read once here, to tell its mode.

    The content tells the format. Raises `NotAClipError` for a file that is no ultrasound picture, and
    `DamagedFileError`, here or while streaming, for one that is broken, cut short or past a size limit.
    """
    from lusdata.sources.modes import ModeWatcher

    clip = open_as_declared(path)
    return replace(clip, header=ModeWatcher(clip).header())


def open_as_declared(path: Path) -> Clip:
    """`open_clip` for a caller with a `ModeWatcher` of its own. The mode is only what the file's header says."""
    if path.exists() and not path.is_file():
        raise NotAClipError("not a regular file")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise NotAClipError("an empty file")
    # Each reader is imported when first needed: pydicom and SimpleITK take longer to load than a clip takes to read.
    if head[128:132] == b"DICM" or _BARE_DICOM.match(head):
        from lusdata.sources.dicom import open_dicom

        return open_dicom(path)
    if _IMAGE.match(head):
        from lusdata.sources.image import open_image

        return open_image(path)
    if is_video(head) and head[8:12] not in _STILL_BRANDS + _SOUND_BRANDS:
        from lusdata.sources.video import open_video

        return open_video(path)
    if suffix := _volume_suffix(head):
        from lusdata.sources.volume import open_volume

        return open_volume(path, suffix)
    raise _refusal(path, head)


def _volume_suffix(head: bytes) -> str | None:
    """The usual suffix of the volume format that starts with these bytes, if any does."""
    if head.startswith(b"NRRD000"):
        return ".nrrd"
    if _META_IMAGE.match(head):
        return ".mha"
    with suppress(zlib.error):
        if zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, 348)[344:] == b"n+1\0":
            return ".nii.gz"
    return ".nii" if head[344:348] == b"n+1\0" else None


def _refusal(path: Path, head: bytes) -> Exception:
    """The error for a file in no known format. One that may hold clips fails, to be noticed; any other is skipped."""
    if is_archive(path):
        return DamagedFileError("a zip archive inside another; unpack it first")
    if _OTHER_ARCHIVE.match(head):
        return DamagedFileError("an archive other than zip; unpack it first")
    if head[4:8] == b"ftyp" and head[8:12] in _STILL_BRANDS:
        return DamagedFileError("a HEIF or AVIF picture; save it as PNG or JPEG")
    if head.startswith(b"%PDF"):
        return NotAClipError("a PDF document")
    if head.startswith((b"\0\x05\x16\x07", b"\0\0\0\x01Bud1")):
        return NotAClipError("macOS metadata")
    if not re.search(rb"[\0-\x08\x0e-\x1a]", head):
        return NotAClipError("a text file")
    if _CLIP_SUFFIX.search(path.name):
        return DamagedFileError("named as a picture or video, but broken or in a format that is not read")
    return NotAClipError("not DICOM, a video or a picture")
