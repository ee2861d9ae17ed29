"""The files in a folder or archive of labels. Archives are read in memory, within limits."""

import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from lusdata.errors import LusError

MAX_FILE_BYTES = 1_000_000_000
MAX_FILES = 1_000_000
MAX_TAR_BYTES = 1_000_000_000
MAX_ZIP_READ_BYTES = 4_000_000_000

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".dcm", ".dicom")
CLIP_SUFFIXES = (".mp4", ".avi", ".mov", ".mpeg", ".mpg", ".mkv", ".wmv", ".m4v", ".webm")
VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".mha")

LABEL_FOLDERS = {"labels", "label", "masks", "mask", "annotations", "segmentations", "gt"}

_UNREADABLE = (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


@dataclass(frozen=True)
class LabelFile:
    path: PurePosixPath
    """Absolute; an archive counts as a folder."""
    size: int
    load: Callable[[], bytes]
    on_disk: bool = False

    def __str__(self) -> str:
        return str(self.path)

    def has_suffix(self, *suffixes: str) -> bool:
        return self.path.name.lower().endswith(suffixes)

    def read(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise LusError(f"{self} is larger than the limit of {MAX_FILE_BYTES // 10**6:,} MB for a label file.")
        with _reading(self):
            return self.load()

    def text(self) -> str:
        try:
            return self.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise LusError(f"{self} is not UTF-8 text. Save it as UTF-8.") from error

    def beside(self, name: str) -> Path | None:
        """The file that `name` means, from this one's folder or from `images` there, if there is one."""
        paths = (Path(self.path.parent, folder, name.replace("\\", "/")) for folder in ("", "images"))
        # Unlike Path.is_file, this takes a name that is too long for a missing file.
        return next(filter(os.path.isfile, paths), None) if self.on_disk else None


def without_suffix(name: str) -> str:
    """Only known suffixes go: `1.2.840.7` keeps its 7."""
    for suffix in (*VOLUME_SUFFIXES, *PICTURE_SUFFIXES, *CLIP_SUFFIXES):
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return name


def picture_paths(path: PurePosixPath) -> list[PurePosixPath]:
    """Where the picture for the label at `path` may lie: `labels` and the like become `images`, or go."""
    parts = path.parts
    for place in reversed(range(len(parts) - 1)):
        if parts[place].lower() in LABEL_FOLDERS:
            swapped = [PurePosixPath(*parts[:place], folder, *parts[place + 1 :]) for folder in ("images", "")]
            return [*swapped, path]
    return [path]


@contextmanager
def label_files(path: Path) -> Iterator[list[LabelFile]]:
    """The file, or those in the folder or zip archive, in order and without hidden ones."""
    if not path.exists():
        raise LusError(f"{path} does not exist. Name a label file, or a folder or zip archive of them.")
    path = path.resolve()
    if path.is_dir():
        yield list(_walk(path))
    elif path.suffix.lower() == ".zip":
        with _reading(path):
            archive = zipfile.ZipFile(path)
        with archive:
            yield _zip_members(path, archive)
    else:
        yield [disk_file(path)]


def disk_file(path: Path) -> LabelFile:
    return LabelFile(PurePosixPath(path.as_posix()), path.stat().st_size, path.read_bytes, on_disk=True)


def tar_members(file: LabelFile, suffixes: Collection[str]) -> list[LabelFile]:
    members = []
    with _reading(file), tarfile.open(fileobj=io.BytesIO(file.read())) as archive:
        for member in archive:
            if member.offset_data + member.size > MAX_TAR_BYTES:
                raise LusError(f"{file} unpacks to more than the limit of {MAX_TAR_BYTES // 10**6:,} MB.")
            wanted = member.isfile() and member.name.lower().endswith(tuple(suffixes)) and not _hidden(member.name)
            if wanted and (stream := archive.extractfile(member)):
                members.append(LabelFile(file.path / member.name, member.size, partial(bytes, stream.read())))
    return members


def _walk(root: Path) -> Iterator[LabelFile]:
    seen = 0
    for folder, folders, names in os.walk(root, onerror=_refuse):
        folders[:] = sorted(name for name in folders if not _hidden(name))
        if (seen := seen + len(names)) > MAX_FILES:
            raise LusError(f"{root} holds more than the limit of {MAX_FILES:,} files. Name the folder of labels.")
        paths = (Path(folder, name) for name in sorted(names) if not _hidden(name))
        yield from (disk_file(path) for path in paths if path.is_file())


def _zip_members(path: Path, archive: zipfile.ZipFile) -> list[LabelFile]:
    members = {info.filename.replace("\\", "/").lstrip("/"): info for info in archive.infolist() if not info.is_dir()}
    if len(members) > MAX_FILES:
        raise LusError(f"{path} holds more than the limit of {MAX_FILES:,} files.")
    unpacked = 0

    def load(info: zipfile.ZipInfo) -> bytes:
        nonlocal unpacked
        if (unpacked := unpacked + info.file_size) > MAX_ZIP_READ_BYTES:
            raise LusError(f"The labels in {path} unpack to more than the limit of {MAX_ZIP_READ_BYTES // 10**9} GB.")
        with archive.open(info) as stream:
            return stream.read(info.file_size)

    return [
        LabelFile(PurePosixPath(path.as_posix(), name), members[name].file_size, partial(load, members[name]))
        for name in sorted(members)
        if not _hidden(name)
    ]


def _hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) and part not in (".", "..") for part in name.split("/"))


def _refuse(error: OSError) -> None:
    raise LusError(f"Cannot read {error.filename}: {error.strerror}.")


@contextmanager
def _reading(file: object) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise LusError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}.") from error
