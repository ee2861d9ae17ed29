"""Checking that a labelled picture or mask lies the same way as the clip that was ingested.

Clips are ingested as they are stored. A viewer may save its mask reversed or turned, and say so only in the header. A
labelling tool may save its pictures flipped or cropped, and not say so at all.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Placement
from lusdata.labels.files import VOLUME_SUFFIXES
from lusdata.manifests.frames import read_frame

if TYPE_CHECKING:
    import SimpleITK as sitk

_SHRINK = 4
_LEAST_CORRELATION = 0.7


@dataclass(frozen=True)
class Axis:
    """How a volume's columns, rows or frames lie in space, as ITK sees it."""

    along: int
    """The axis of space that it follows most closely."""
    forwards: bool = True
    start: float = 0.0
    """Where its first voxel lies on that axis."""

    @classmethod
    def of_volume(cls, header: "sitk.ImageFileReader") -> dict[int, Self]:
        """By their place in the file: 0 for columns, 1 for rows. Axes that are one voxel long are left out."""
        directions = np.reshape(header.GetDirection(), (header.GetDimension(), -1)).T
        axes = {}
        for number, (direction, length) in enumerate(zip(directions, header.GetSize(), strict=True)):
            if length > 1:
                along = int(np.abs(direction).argmax())
                axes[number] = cls(along, bool(direction[along] > 0), header.GetOrigin()[along])
        return axes


def axis_fault(mask: dict[int, Axis], source: str) -> str | None:
    """How a mask's axes run otherwise than those of the ingested file `source`, or None if they do not."""
    of_source = _source_axes(source)
    for number, axis in mask.items():
        expected = of_source.get(number, Axis(number))
        # A plain affine from nibabel reverses columns and rows in ITK's eyes, though their start shows no reordering.
        in_name_only = number < 2 and abs(axis.start - expected.start) < 0.01
        if axis.along != expected.along or (axis.forwards != expected.forwards and not in_name_only):
            name = ("columns", "rows", "frames")[min(number, 2)]
            return f"its header reverses or turns the {name}; save it in the orientation of the file that was ingested"
    return None


def _source_axes(source: str) -> dict[int, Axis]:
    """Empty for a picture, a video or DICOM, which viewers show as stored, and for a volume that is gone."""
    if source.lower().endswith(VOLUME_SUFFIXES):
        import SimpleITK as sitk

        with suppress(RuntimeError):
            header = sitk.ImageFileReader()
            header.SetFileName(source)
            header.ReadImageInformation()
            return Axis.of_volume(header)
    return {}


def was_moved(picture: Path, frame: Path, source_size: tuple[int, int], placement: Placement) -> bool:
    """Whether `picture` is `frame` flipped, turned or cropped. False where there is nothing to compare."""
    size = np.rint(np.multiply(source_size, placement.scale_xy)).astype(int).tolist()
    try:
        with Image.open(picture) as opened:
            scaled = np.asarray(opened.convert("L").resize(size))
        ingested = read_frame(frame)
    except (OSError, Image.DecompressionBombError, LusError):
        return False
    shift = np.array([[1, 0, placement.offset_x], [0, 1, placement.offset_y]], np.float64)
    # Padding and erased text are black in the frame alone, so they are left out of both.
    shown = (ingested > 0).astype(np.float32)
    ours = _detail(ingested, shown)
    if np.abs(ours).max() < 1:
        return False

    def correlation(pixels: NDArray[np.uint8]) -> float:
        theirs = _detail(cv2.warpAffine(np.ascontiguousarray(pixels), shift, (FRAME_WIDTH, FRAME_HEIGHT)), shown)
        return float(np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-6))

    # A lung with only A-lines is much like its mirror image.
    return correlation(scaled) < max(_LEAST_CORRELATION, correlation(scaled[:, ::-1]) - 0.01)


def _detail(pixels: NDArray[np.generic], shown: NDArray[np.float32]) -> NDArray[np.float32]:
    """The pattern at middle sizes, which outlasts JPEG, noise and a change of brightness."""
    values, weights = (
        cv2.resize(one, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)
        for one in (pixels.astype(np.float32) * shown, shown)
    )
    fine, coarse = (
        cv2.GaussianBlur(values, (0, 0), sigma) / (cv2.GaussianBlur(weights, (0, 0), sigma) + 1e-6) for sigma in (1, 4)
    )
    return np.asarray((fine - coarse) * weights, np.float32)
