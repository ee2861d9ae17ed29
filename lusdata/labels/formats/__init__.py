"""Reading label files into `LabelledPicture`s, with one module for each format. The contents tell the format."""

import re
from dataclasses import replace
from pathlib import Path

from lusdata.advice import Advice, Option
from lusdata.errors import LusError
from lusdata.labels.coco_writer import is_unedited
from lusdata.labels.files import LabelFile, list_files, without_suffix
from lusdata.labels.formats.coco import read_coco
from lusdata.labels.formats.cvat import read_cvat
from lusdata.labels.formats.labelme import read_labelme
from lusdata.labels.formats.masks import read_masks
from lusdata.labels.formats.renaming import restore_names
from lusdata.labels.formats.slicer import read_slicer
from lusdata.labels.formats.yolo import read_yolo
from lusdata.labels.pictures import LabelledPicture

FORMATS = ("coco", "cvat", "labelme", "slicer", "yolo", "masks")
_EXPORTED_BY_CVAT = re.compile(r"/(obj_\w+_data/[^/]+\.txt|annotations/instances_[^/]+\.json)$")


def read_pictures(path: Path, *, only: str | None) -> tuple[str, list[LabelledPicture]]:
    """The format of a file, folder or zip archive, and the pictures that it labels."""
    if only not in (None, *FORMATS):
        raise LusError(f"The format is one of {', '.join(FORMATS)}, not {only!r}.")
    found, selected = _read(list_files(path), FORMATS if only is None else (only,))
    if len(found) > 1:
        problem = f"{path} holds labels as {' and as '.join(found)}."
        raise LusError(problem, "Choose with {}, or name one file.", Option("format"))
    if not found and not selected:
        raise LusError(
            f"{path} holds no labels that lus reads.",
            "Name COCO with a list of images, CVAT XML, LabelMe, Slicer's JSON, YOLO, masks, or a table by itself.",
        )
    name, pictures = found.popitem() if found else ("coco", selected)
    if name in ("labelme", "yolo", "masks"):
        # These tools save nothing for a picture on which nothing was drawn.
        saved = set(map(_stem, pictures))
        pictures += [replace(picture, shapes=[]) for picture in selected if _stem(picture) not in saved]
    restore_names(pictures)
    return name, pictures


def check_all_negative(path: Path, format: str, pictures: list[LabelledPicture], *, all_looked_at: bool) -> None:
    """Refuse to take an input without a single B-line for negatives, if its format may have lost them."""
    by_cvat = any(_EXPORTED_BY_CVAT.search(picture.label_file) for picture in pictures)
    if format == "yolo" and (by_cvat or not all_looked_at):
        lost = "polygons, lines or masks, since its YOLO format holds only boxes"
    elif format == "coco" and by_cvat and all_looked_at:
        lost = "lines, which COCO cannot hold"
    else:
        return
    or_confirm = Advice("If none of the pictures has a B-line, add {}.", Option("empty_is_negative", True))
    raise LusError(
        f"Nothing was imported: the labels in {path} are empty, or hold no B-line. CVAT writes such files when "
        f"B-lines are drawn as {lost}.",
        Advice.joined(["Export as `CVAT for images`.", "" if by_cvat else or_confirm]),
    )


def _read(
    files: list[LabelFile], formats: tuple[str, ...]
) -> tuple[dict[str, list[LabelledPicture]], list[LabelledPicture]]:
    """The pictures in each format that has any, and apart from them those of an unedited selection.

    A folder from `select_frames` keeps our starting file beside whatever the labeller's tool has written.
    """
    found: dict[str, list[LabelledPicture]] = {name: [] for name in FORMATS}
    selected: list[LabelledPicture] = []
    for file in files:
        if file.has_suffix(".json") and {"coco", "labelme", "slicer"} & set(formats):
            match document := file.read_json():
                case {"images": _} if "coco" in formats:
                    pictures = selected if is_unedited(document, "selection") else found["coco"]
                    pictures += read_coco(file, document)
                case {"shapes": _} if "labelme" in formats:
                    found["labelme"].append(read_labelme(file, document))
                case {"frame_annotations": _} if "slicer" in formats:
                    found["slicer"] += read_slicer(file, document)
        elif file.has_suffix(".xml") and "cvat" in formats:
            found["cvat"] += read_cvat(file)
    if "yolo" in formats:
        found["yolo"] = read_yolo(files)
    # Any PNG could be a mask, so masks are the last resort.
    if "masks" in formats and not any(found.values()):
        frames = {picture.picture_file for picture in selected}
        found["masks"] = read_masks([file for file in files if file.path not in frames])
    return {name: pictures for name, pictures in found.items() if pictures}, selected


def _stem(picture: LabelledPicture) -> str:
    return without_suffix(Path(picture.name).name).casefold()
