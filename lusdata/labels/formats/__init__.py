"""Label files in, pictures out. The format is told from the contents."""

from dataclasses import replace
from pathlib import Path

from lusdata.errors import LusError
from lusdata.labels.files import LabelFile, label_files, without_suffix
from lusdata.labels.formats.coco import is_coco, read_coco
from lusdata.labels.formats.cvat import read_cvat
from lusdata.labels.formats.documents import load_json
from lusdata.labels.formats.labelme import is_labelme, read_labelme
from lusdata.labels.formats.masks import read_masks
from lusdata.labels.formats.yolo import read_yolo
from lusdata.labels.pictures import Picture
from lusdata.labels.writing import is_untouched

FORMATS = ("coco", "cvat", "labelme", "yolo", "masks")


def read_pictures(path: Path, *, only: str | None, line_width: float | None) -> tuple[str, list[Picture]]:
    """The format of a file, folder or zip archive, and the pictures that it labels."""
    if only not in (None, *FORMATS):
        raise LusError(f"The format is one of {', '.join(FORMATS)}, not {only!r}.")
    with label_files(path) as files:
        found, untouched = _read(files, FORMATS if only is None else (only,), line_width)
        # A labelling folder keeps our starting point beside whatever the labeller's tool has written.
        if not found and only in (None, "masks"):
            own = {picture.beside for picture in untouched}
            if masks := read_masks([file for file in files if Path(file.path) not in own]):
                found["masks"] = masks
    if untouched and not found:
        found["coco"] = untouched
    if len(found) > 1:
        raise LusError(f"{path} holds labels as {' and as '.join(found)}. Choose with `--format`, or name one file.")
    if not found:
        raise LusError(
            f"{path} holds no labels that lus reads. Name COCO with a list of images, CVAT XML, LabelMe, YOLO, masks, "
            "or a CSV file of ratings by itself."
        )
    name, pictures = found.popitem()
    if name in ("labelme", "yolo", "masks"):
        # These tools save nothing for a picture on which nothing was drawn.
        saved = {_stem(picture) for picture in pictures}
        pictures += [replace(picture, marks=[]) for picture in untouched if _stem(picture) not in saved]
    return name, pictures


def _stem(picture: Picture) -> str:
    return without_suffix(Path(picture.name).name).casefold()


def _read(
    files: list[LabelFile], formats: tuple[str, ...], line_width: float | None
) -> tuple[dict[str, list[Picture]], list[Picture]]:
    """The pictures in each text format, and apart from them those in our own unedited files."""
    found: dict[str, list[Picture]] = {name: [] for name in FORMATS}
    untouched: list[Picture] = []
    for file in files:
        if file.has_suffix(".json") and {"coco", "labelme"} & set(formats):
            document = load_json(file)
            if is_coco(document) and "coco" in formats:
                (untouched if is_untouched(document, "selection") else found["coco"]).extend(read_coco(file, document))
            elif is_labelme(document) and "labelme" in formats:
                found["labelme"].append(read_labelme(file, document, line_width))
        elif file.has_suffix(".xml") and "cvat" in formats:
            found["cvat"] += read_cvat(file, line_width) or ()
    if "yolo" in formats:
        found["yolo"] = read_yolo(files)
    return {name: pictures for name, pictures in found.items() if pictures}, untouched
