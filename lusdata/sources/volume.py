"""Read NIfTI, NRRD and MetaImage clips through SimpleITK. The third axis is time, and the stored order is kept."""

import gzip
import math
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from lusdata.errors import DamagedFileError, NotAClipError
from lusdata.sources import guards
from lusdata.sources.bit_depth import black_and_white, to_eight_bits
from lusdata.sources.clip import Clip, GreyOrRgb, Header, pixel_aspect_of, plausible_spacing_mm

MAX_VOLUME_BYTES = 4 * 10**9
MAX_WHOLE_VOLUME_BYTES = 10**9
"""For the formats that ITK cannot read in parts. Each worker may hold one such volume in memory."""

_BROKEN_VOLUME = "the volume cannot be decoded"
_IMAGE_IO = {".nii": "NiftiImageIO", ".nii.gz": "NiftiImageIO", ".nrrd": "NrrdImageIO", ".mha": "MetaImageIO"}
_DETACHED = re.compile(rb"[\r\n](?i:data ?file): |ElementDataFile(?![ \t]*=[ \t]*(?:LOCAL|Local|local)[ \t]*[\r\n])")
_END_OF_HEADER = re.compile(rb"\ANRRD.*?\n\r?\n|ElementDataFile", re.DOTALL)
_PACKED = re.compile(rb"CompressedData *= *[Tt1]")
_PACKED_BYTES = re.compile(rb"CompressedDataSize *= *(\d+)")
_META_HEADER = re.compile(rb".*?ElementDataFile[^\n]*\n", re.DOTALL)
_MAX_HEADER_BYTES = 4 << 20
_SLAB_BYTES = 100 * 10**6
_MAX_PATH = 255


def open_volume(path: Path, suffix: str) -> Clip:
    """`suffix` names the format, such as `.nii.gz`, whatever the file is called."""
    with guards.damaged_on_error(_BROKEN_VOLUME):
        if nifti := suffix.startswith(".nii"):
            _check_nifti(path, suffix)
        in_slabs = nifti or _check_text_header(path, suffix)
        with _plainly_named(path, suffix) as plain, _reader(plain, suffix) as reader:
            (width, height, *further), spacing = reader.GetSize(), reader.GetSpacing()[:2]
            eight_bit = reader.GetPixelID() in (sitk.sitkUInt8, sitk.sitkVectorUInt8)
            frame_bytes = width * height * _pixel_bytes(reader)
        count = math.prod(further)
        if sum(length > 1 for length in further) > 1:
            raise NotAClipError("a series of 3D volumes, and not a clip")
        guards.check_size(width, height, count)
        guards.check_expansion(path.stat().st_size, frame_bytes * count)
        if frame_bytes * count > MAX_VOLUME_BYTES:
            raise DamagedFileError(f"larger than the limit of {MAX_VOLUME_BYTES // 10**9} GB for a volume")
        if not in_slabs and frame_bytes * count > MAX_WHOLE_VOLUME_BYTES:
            raise DamagedFileError(
                f"larger than the limit of {MAX_WHOLE_VOLUME_BYTES // 10**9} GB for NRRD and compressed MHA, which are "
                "read whole; save it as NIfTI or uncompressed MHA"
            )
        if suffix == ".mha":
            _check_meta_image(path, frame_bytes * count)
        stored = partial(_stored_frames, path, suffix, count, max(_SLAB_BYTES // frame_bytes, 1) if in_slabs else count)
        black, white = (0, 255) if eight_bit else black_and_white(stored())
    # Writers put 1 where they know no spacing.
    mm_per_pixel = None if 1 in spacing else plausible_spacing_mm(spacing[:1])
    header = Header(width, height, "volume", count, mm_per_pixel=mm_per_pixel, pixel_aspect=pixel_aspect_of(*spacing))

    def pictures() -> Iterator[GreyOrRgb]:
        with guards.damaged_on_error(_BROKEN_VOLUME):
            yield from (_picture(frame, black, white) for frame in stored())

    return Clip(header, pictures)


def _check_nifti(path: Path, suffix: str) -> None:
    """Refuse a file that is cut short. ITK would fill the missing part with zeros."""
    with gzip.open(path) if suffix == ".nii.gz" else path.open("rb") as file:
        head = file.read(348)
        order = "<" if head[0] else ">"
        rank, *lengths = struct.unpack_from(f"{order}8h", head, 40)
        bits, offset = struct.unpack_from(f"{order}h34xf", head, 72)
        end = int(offset) + math.prod(lengths[:rank]) * bits // 8
        guards.check_expansion(path.stat().st_size, end)
        file.seek(end - 1)
        if not file.read(2):
            raise DamagedFileError(guards.CUT_SHORT)


def _check_text_header(path: Path, suffix: str) -> bool:
    """Check an NRRD or MetaImage header, and return whether the pixels can be read a few frames at a time.

    Pixels in a second file are refused: a clip is known by its file's hash, which would not cover them.
    """
    with path.open("rb") as file:
        head = file.read(_MAX_HEADER_BYTES)
    if _DETACHED.search(head):
        raise DamagedFileError("keeps its pixels in another file; save it as one .mha or .nrrd file")
    if not _END_OF_HEADER.search(head):
        raise DamagedFileError(guards.CUT_SHORT)
    return suffix == ".mha" and not _PACKED.search(head)


def _check_meta_image(path: Path, pixel_bytes: int) -> None:
    """Refuse a file that is cut short. On Windows it can crash ITK."""
    with path.open("rb") as file:
        header = _META_HEADER.match(file.read(_MAX_HEADER_BYTES))
    if header and _PACKED.search(header[0]):
        pixel_bytes = int(packed[1]) if (packed := _PACKED_BYTES.search(header[0])) else 0
    if not header or path.stat().st_size < header.end() + pixel_bytes:
        raise DamagedFileError(guards.CUT_SHORT)


@contextmanager
def _plainly_named(path: Path, suffix: str) -> Iterator[Path]:
    """The file, or a copy where ITK would misread its name. Windows lets few users make a link.

    ITK goes by the suffix, takes `a.nii` for `a.nii.gz` if both exist, and on Windows fails on long or accented paths.
    """
    name = str(path.absolute())
    has_twin = suffix == ".nii.gz" and path.with_suffix("").exists()
    if name.endswith(suffix) and name.isascii() and len(name) < _MAX_PATH and not has_twin:
        yield path
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield shutil.copyfile(path, Path(folder, f"clip{suffix}"))


@contextmanager
def _reader(path: Path, suffix: str) -> Iterator[sitk.ImageFileReader]:
    plain = str(path).isascii()  # Even the temporary folder is not, if it is named after a user with an accent.
    with guards.captured_stderr() as printed, nullcontext() if plain else chdir(path.parent):
        reader = sitk.ImageFileReader()
        reader.SetNumberOfThreads(1)
        reader.SetImageIO(_IMAGE_IO[suffix])
        reader.SetFileName(str(path) if plain else path.name)
        reader.ReadImageInformation()
        yield reader
    if re.search("not read completely|Uncompress failed", printed.text):
        raise DamagedFileError(guards.CUT_SHORT)


def _pixel_bytes(reader: sitk.ImageFileReader) -> int:
    if reader.GetNumberOfComponents() not in (1, 3, 4):
        raise DamagedFileError(guards.UNSUPPORTED_PIXELS)
    return int(sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent() * reader.GetNumberOfComponents())


def _stored_frames(path: Path, suffix: str, count: int, step: int) -> Iterator[NDArray[Any]]:
    """Yield the frames, of shape (rows, columns, components). They are read in slabs of `step` frames."""
    with _plainly_named(path, suffix) as plain:
        for start in range(0, count, step):
            with _reader(plain, suffix) as reader:
                width, height, *further = reader.GetSize()
                if step < count:
                    reader.SetExtractIndex([0, 0, *(start if length > 1 else 0 for length in further)])
                    reader.SetExtractSize([width, height, *(min(step, count - start, length) for length in further)])
                slab = reader.Execute()
            for frame in sitk.GetArrayViewFromImage(slab).reshape(min(step, count - start), height, width, -1):
                yield np.nan_to_num(frame, copy=True, posinf=0, neginf=0)


def _picture(frame: NDArray[Any], black: float, white: float) -> GreyOrRgb:
    return to_eight_bits(frame[..., 0] if frame.shape[2] == 1 else frame[..., :3], black, white)
