"""Reading LabelMe, which saves one JSON file for each picture."""

import base64
import math
from functools import partial

from pydantic import BaseModel, FiniteFloat

from lusdata.errors import LusError
from lusdata.labels import shapes
from lusdata.labels.categories import says_b_lines, says_confluent, says_reviewed
from lusdata.labels.files import PICTURE_SUFFIXES, LabelFile, without_suffix
from lusdata.labels.formats.masks import decode_png
from lusdata.labels.labellers import UNNAMED_MODEL
from lusdata.labels.pictures import DrawnShape, LabelledPicture


class _Drawn(BaseModel):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None
    score: float | None = None
    flags: dict[str, object] | None = None


class _LabelMe(BaseModel):
    shapes: list[_Drawn]
    imagePath: str | None = None
    imageWidth: FiniteFloat | None = None
    imageHeight: FiniteFloat | None = None
    flags: dict[str, bool] | None = None
    reviewed: bool | None = None
    frame_index: int | None = None


def read_labelme(file: LabelFile, document: object) -> LabelledPicture:
    page = file.validate(document, _LabelMe, "LabelMe")
    name = _picture_name(file, page.imagePath or "")
    flags = [flag for flag, on in (page.flags or {}).items() if on]
    groups: dict[tuple[str, object], list[_Drawn]] = {}
    for number, drawn in enumerate(page.shapes):
        groups.setdefault((drawn.label, (number,) if drawn.group_id is None else drawn.group_id), []).append(drawn)
    return LabelledPicture(
        str(file.path.parent / name.replace("\\", "/")),
        str(file),
        list(map(_shape, groups.values())),
        frame_index=page.frame_index,
        size=(page.imageWidth, page.imageHeight) if page.imageWidth and page.imageHeight else None,
        reviewed=bool(page.reviewed) or any(map(says_reviewed, flags)),
        tagged_b_lines=any(map(says_b_lines, flags)),
        picture_file=file.find_picture(name),
    )


def _picture_name(file: LabelFile, stated: str) -> str:
    """LabelMe saves `a.json` beside `a.png`. Its `imagePath` goes stale when files are moved, renamed or converted."""
    stem, named = file.path.stem, file.find_picture(stated)
    if not stated or stated.lower().endswith(".json"):
        stated, named = "", None
    elif named and without_suffix(named.name).casefold() == stem.casefold():
        return stated
    suffixes = ("", *PICTURE_SUFFIXES, *map(str.upper, PICTURE_SUFFIXES))
    beside = next(filter(None, (file.find_picture(stem + suffix) for suffix in suffixes)), None)
    if beside and named and not beside.samefile(named):
        raise LusError(f"{file} names the picture {stated}, but belongs by its own name to {beside}.", "Correct one.")
    return beside.name if beside else stated or stem


def _shape(parts: list[_Drawn]) -> DrawnShape:
    return DrawnShape(
        parts[0].label,
        partial(_joined, parts),
        guessed_by=UNNAMED_MODEL if parts[0].score is not None else "",
        confluent=any(says_confluent(*flag) for drawn in parts for flag in (drawn.flags or {}).items()),
    )


def _joined(parts: list[_Drawn]) -> shapes.Mark:
    """Shapes with one label and one group id are parts of one object."""
    return shapes.joined([_mark(drawn) for drawn in parts])


def _mark(drawn: _Drawn) -> shapes.Mark:
    points = tuple(value for point in drawn.points for value in point)
    if not points or not all(map(math.isfinite, points)):
        raise shapes.ImpossibleShapeError("has a shape without finite points")
    match drawn.shape_type or "polygon":
        case "rectangle":
            return shapes.from_box(shapes.bounds([points]))
        case "polygon" | "rotation" | "oriented_rectangle":
            return shapes.from_polygons([points])
        case "line" | "linestrip":
            return shapes.from_line(points)
        case "mask" if drawn.mask:
            try:
                return shapes.from_mask(decode_png(base64.b64decode(drawn.mask)) > 0, *map(int, points[:2]))
            except ValueError as error:
                raise shapes.ImpossibleShapeError("has a mask that is empty or cannot be read") from error
    raise shapes.ImpossibleShapeError(f"has a shape drawn as a {drawn.shape_type}; use a rectangle, polygon or line")
