"""Reading masks: PNG, NIfTI, NRRD, MHA and Pair's archives. 0 is background, and each connected patch is one shape."""

import io
import math
import re
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.labels import shapes
from lusdata.labels.categories import STORED, meaning_of
from lusdata.labels.files import LABEL_FOLDERS, VOLUME_SUFFIXES, LabelFile, picture_paths, tar_members, without_suffix
from lusdata.labels.formats.class_names import COLOUR_MAP, ClassLists, listed_names
from lusdata.labels.orientation import Axis
from lusdata.labels.pictures import DrawnShape, LabelledPicture

MAX_VOLUME_VOXELS = 2_000_000_000
_MAX_VALUES = 32
_MAX_PATCHES = 200
_PAIR = re.compile(r"(.+?)(?:_(png|jpe?g|bmp|tiff?|dcm|mp4|avi))?_Label(\.tar(\.gz)?|\.nii\.gz)")
_ENDING = re.compile(r"[_.-](masks?|labels?|seg|segmentation|gt)$", re.IGNORECASE)
_ARCHIVES = (".tar", ".tar.gz")
_NAMED_COLOUR = re.compile(r"^([^#:\n]+): *(\d{1,3}), *(\d{1,3}), *(\d{1,3}):", re.MULTILINE)
_SEGMENT_FIELD = re.compile(r"^(Segment\d+)_(Name|LabelValue):=([^\r\n]*)", re.MULTILINE)


def read_masks(files: list[LabelFile]) -> list[LabelledPicture]:
    """If some files are named as masks, by their folder or their ending, the others are taken for their pictures."""
    candidates = [file for file in files if file.has_suffix(".png", *VOLUME_SUFFIXES, *_ARCHIVES)]
    named = [file for file in candidates if _is_named_as_mask(file)]
    class_names = ClassLists(files, _value_names)
    pictures: dict[tuple[object, ...], LabelledPicture] = {}
    with progress("Reading masks", len(named or candidates)) as advance:
        for file in named or candidates:
            # One picture may have a mask in each category's folder.
            place = file.path.parent.with_name(file.path.name) if _folder_category(file) else file.path
            for picture in _pictures(file, _segment_names(file) or class_names.near(file.path.parent) or {}):
                if (first := pictures.setdefault((place, picture.frame_index, picture.size), picture)) is not picture:
                    first.shapes += picture.shapes
            advance(1)
    return list(pictures.values())


def decode_png(data: bytes) -> NDArray[np.int32]:
    """A palette's indices, grey levels, or colours as 0xRRGGBB. What is transparent is background."""
    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            if image.width * image.height > shapes.MAX_MASK_PIXELS:
                raise ValueError(f"it has more than {shapes.MAX_MASK_PIXELS:,} pixels")
            if len(image.getbands()) == 1:
                return np.asarray(image, np.int32)
            red, green, blue, alpha = np.asarray(image.convert("RGBA"), np.int32).transpose(2, 0, 1)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("it is not a whole PNG") from error
    return np.where(alpha > 0, _colour_values(red, green, blue), 0)


def _colour_values(red: NDArray[np.int32], green: NDArray[np.int32], blue: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.where((red == green) & (red == blue), red, red << 16 | green << 8 | blue)


def _value_names(file: LabelFile) -> dict[int, str]:
    """The name of each mask value in a list of classes. One that does not start with the background is YOLO's."""
    if file.path.name.lower() == COLOUR_MAP:
        rows = _NAMED_COLOUR.findall(file.read_text())
        return {int(_colour_values(*np.array(colour, np.int32))): name for name, *colour in rows}
    names = listed_names(file)
    return names if "background" in names.get(0, "").lower() else {}


def _segment_names(file: LabelFile) -> dict[int, str]:
    """The name of each value, as 3D Slicer writes it into the header of an NRRD file."""
    header = file.read().partition(b"\n\n")[0].decode(errors="replace") if file.has_suffix(".nrrd") else ""
    fields = {(segment, key): value for segment, key, value in _SEGMENT_FIELD.findall(header)}
    return {
        int(value): fields.get((segment, "Name"), value)
        for (segment, key), value in fields.items()
        if key == "LabelValue" and value.isdecimal()
    }


def _folder_category(file: LabelFile) -> str | None:
    """The name of a mask's folder, if that says what it shows, as in `masks/pleura/`."""
    folder = file.path.parent
    return folder.name if folder.parent.name.lower() in LABEL_FOLDERS and meaning_of(folder.name) in STORED else None


def _is_named_as_mask(file: LabelFile) -> bool:
    outer, inner = (folder.name.lower() for folder in (file.path.parent.parent, file.path.parent))
    in_folder = inner in LABEL_FOLDERS or (outer in LABEL_FOLDERS and inner != "images")
    return in_folder or file.has_suffix(*_ARCHIVES) or bool(_ENDING.search(without_suffix(file.path.name)))


def _pictures(file: LabelFile, value_names: Mapping[int, str]) -> Iterator[LabelledPicture]:
    stem = without_suffix(file.path.name)
    pair = _PAIR.fullmatch(file.path.name)
    pair = pair if pair and (pair[2] or file.has_suffix(*_ARCHIVES)) else None
    stems = [".".join(filter(None, pair.group(1, 2)))] if pair else [_ENDING.sub("", stem) or stem, stem]
    names = [str(path) for stem in dict.fromkeys(stems) for path in picture_paths(file.path.with_name(stem))]
    try:
        volume, axes = (_pair_volume(file), {}) if pair or file.has_suffix(*_ARCHIVES) else _volume(file)
        if (category := _folder_category(file)) and len(values := np.unique(volume[volume != 0]).tolist()) == 1:
            value_names = {values[0]: category}
        for index, mask in enumerate(volume):
            yield LabelledPicture(
                names[0],
                str(file),
                list(_patches(mask, value_names)),
                frame_index=index if len(volume) > 1 else None,
                n_frames=len(volume) if len(volume) > 1 else None,
                size=mask.shape[::-1],
                other_names=tuple(names[1:]),
                axes=axes,
            )
    except ValueError as error:
        raise LusError(f"{file} cannot be read as a mask: {error}.") from error


def _pair_volume(file: LabelFile) -> NDArray[np.generic]:
    """Pair puts rows on NIfTI's first axis, where other tools put columns."""
    members = tar_members(file, ".nii.gz", ".nii") if file.has_suffix(*_ARCHIVES) else [file]
    if len(members) != 1 or not _PAIR.fullmatch(file.path.name):
        raise ValueError("Pair's archives are called NAME_png_Label.tar and hold one NIfTI file; unpack any other")
    return _volume(members[0])[0].transpose(0, 2, 1)


def _volume(file: LabelFile) -> tuple[NDArray[np.generic], dict[int, Axis]]:
    """A file's values, of shape (frames, rows, columns), and its axes."""
    if file.has_suffix(".png"):
        return decode_png(file.read())[None], {}
    import SimpleITK as sitk  # Slow to load, and absent from some training hosts.

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mask" + next(suffix for suffix in VOLUME_SUFFIXES if file.has_suffix(suffix)))
        path.write_bytes(file.read())
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            columns, rows, *rest = reader.GetSize()
            if columns * rows > shapes.MAX_MASK_PIXELS or columns * rows * math.prod(rest) > MAX_VOLUME_VOXELS:
                raise ValueError(f"it has more than {MAX_VOLUME_VOXELS:,} voxels, or too many in one frame")
            if reader.GetNumberOfComponents() != 1:
                raise ValueError("it has several layers or colours")
            return np.reshape(sitk.GetArrayFromImage(reader.Execute()), (-1, rows, columns)), Axis.of_volume(reader)
        except RuntimeError as error:
            raise ValueError("it is damaged, or not what its name says") from error


def _patches(mask: NDArray[np.generic], value_names: Mapping[int, str]) -> Iterator[DrawnShape]:
    values = np.unique(mask[mask != 0]).tolist()
    if len(values) > _MAX_VALUES or not all(float(value).is_integer() for value in values):
        raise ValueError(f"it has fractions or more than {_MAX_VALUES} values, like a picture or a smoothed mask")
    for value in values:
        name, corners = value_names.get(value, str(int(value))), mask[[0, 0, -1, -1], [0, -1, 0, -1]]
        if (corners == value).all() and np.mean(mask == value) > 0.5:
            yield DrawnShape(name, _background)
            continue
        _, patches, boxes, _ = cv2.connectedComponentsWithStats((mask == value).astype(np.uint8, order="C"))
        if len(boxes[1:]) > _MAX_PATCHES:
            raise ValueError(f"it has more than {_MAX_PATCHES} separate patches of one value")
        for number, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
            shape = shapes.from_mask(patches[y : y + height, x : x + width] == number, x, y)
            yield DrawnShape(name, partial(shapes.joined, [shape]))


def _background() -> shapes.Mark:
    raise shapes.ImpossibleShapeError(
        "has a mask that fills the picture to its corners; make its background black, or 0"
    )
