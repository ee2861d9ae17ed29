"""List and unpack the members of zip archives, one at a time. Scans and labels are both read through here.

A broken archive, a zip bomb or a member that cannot be unpacked safely raises `DamagedFileError`. Its reason names no
file, so the caller says which one it was.
"""

import io
import os
import re
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from lusdata.errors import DamagedFileError
from lusdata.sources.guards import check_expansion, damaged_on_error, without_warnings

MAX_MEMBERS = 1_000_000
MAX_MEMBER_BYTES = 20 * 10**9

_BROKEN_ARCHIVE = "the archive is broken or cut short"
_DOCUMENT_SUFFIX = re.compile(r"(?i)\.((doc|xls|ppt)[xm]|od[tspg]|pages|numbers|key|epub|jar|apk|whl|npz|pth?)$")
_DOCUMENT_START = re.compile(rb"\[Content_Types\]\.xml|_rels/|docProps/|xl/|word/|ppt/|mimetype|META-INF/")
_ENCRYPTED = 0x1


@dataclass(frozen=True)
class Member:
    """A file in an archive."""

    name: str
    """Unique in its archive: a name that is stored twice gets ` (2)` before its suffix."""
    size_bytes: int
    crc: int


def is_archive(path: Path) -> bool:
    """Whether the file starts as a zip archive, and is not a document or a program that is stored as one."""
    if _DOCUMENT_SUFFIX.search(path.name) or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(132)
    if not head.startswith((b"PK\x03\x04", b"PK\x05\x06")) or head[128:] == b"DICM":
        return False
    return path.suffix.lower() == ".zip" or not _DOCUMENT_START.match(head, 30)


def list_members(path: Path) -> list[Member]:
    """The files in an archive, in the order in which they are stored."""
    return [Member(name, entry.file_size, entry.CRC) for name, entry in _open(path)[1].items()]


def read_member(path: Path, name: str) -> bytes:
    """Unpack one member into memory. Check its `size_bytes` first: it may be as large as `MAX_MEMBER_BYTES`."""
    content = io.BytesIO()
    _unpack(path, name, content)
    return content.getvalue()


def extract_member(path: Path, name: str, folder: Path) -> Path:
    """Unpack one member into a new file in `folder`, which the caller deletes. Of its name, only the suffix is used."""
    suffix = re.search(r"(?i)(\.nii)?\.[a-z][a-z0-9]{0,6}\Z", name, re.ASCII)
    descriptor, target = tempfile.mkstemp(suffix[0] if suffix else "", "member-", folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            _unpack(path, name, file)
    except BaseException:
        Path(target).unlink()
        raise
    return Path(target)


def _unpack(path: Path, name: str, target: BinaryIO) -> None:
    archive, entries = _open(path)
    if (entry := entries.get(name)) is None:
        raise DamagedFileError("no longer in its archive")
    if entry.flag_bits & _ENCRYPTED:
        raise DamagedFileError("encrypted; unpack the archive first")
    # Python unpacks the other methods with no bound on memory.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DamagedFileError("packed by a method other than deflate; unpack the archive first")
    if entry.file_size > MAX_MEMBER_BYTES:
        raise DamagedFileError(f"larger than the limit of {MAX_MEMBER_BYTES // 10**9} GB for a file in an archive")
    check_expansion(entry.compress_size, entry.file_size)
    with damaged_on_error("corrupt in its archive"), archive.open(entry) as member:
        shutil.copyfileobj(member, target, 1 << 20)
        if target.tell() != entry.file_size:
            raise EOFError("shorter than declared")


def _open(path: Path) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    status = path.stat()
    # A forked process shares its parent's file position, and so must open the archive anew.
    return _read_directory(path, status.st_size, (status.st_ino, status.st_ctime_ns, status.st_mtime_ns, os.getpid()))


@lru_cache(maxsize=2)
def _read_directory(path: Path, size: int, version: object) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Cached until `version` changes, since reading the directory again for each member would take quadratic time."""
    with damaged_on_error(_BROKEN_ARCHIVE), without_warnings():
        archive = zipfile.ZipFile(path)
    files = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
    if len(files) > MAX_MEMBERS:
        raise DamagedFileError(f"holds more than the limit of {MAX_MEMBERS:,} files")
    if sum(entry.compress_size for entry in files) > size:
        raise DamagedFileError(_BROKEN_ARCHIVE, "its members overlap")
    # In a file that is cut short, Python may find the directory of an archive stored inside it.
    if min((entry.header_offset for entry in archive.infolist()), default=size - 22 - len(archive.comment)) != 0:
        raise DamagedFileError(_BROKEN_ARCHIVE)
    check_expansion(size, sum(entry.file_size for entry in files))
    entries: dict[str, zipfile.ZipInfo] = {}
    copies: dict[str, int] = {}
    for entry in files:
        name = stored = entry.filename
        while name in entries:
            copies[stored] = copies.get(stored, 1) + 1
            suffix = Path(stored).suffix
            name = f"{stored.removesuffix(suffix)} ({copies[stored]}){suffix}"
        entries[name] = entry
    return archive, entries
