"""Reading YOLO, which has one text file for each picture, with a box or a polygon on each line."""

import re
from codecs import BOM_UTF8
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import yaml
from PIL import Image

from lusdata.errors import LusError
from lusdata.labels import shapes
from lusdata.labels.files import PICTURE_SUFFIXES, LabelFile, picture_paths, without_suffix
from lusdata.labels.labellers import UNNAMED_MODEL
from lusdata.labels.pictures import DrawnShape, LabelledPicture

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")
_NOT_LABELS = re.compile(r"(readme.*|licen[cs]e.*|notes|classes|labels|train|val|valid|test)\.txt", re.IGNORECASE)
_STARTS_WITH_NUMBERS = re.compile(rb"\s*(\d[\d.]*[\s,;]+[-+\d.]|$)")
_OVERSHOOT = 0.5


def read_yolo(files: list[LabelFile]) -> list[LabelledPicture]:
    """Files of another kind give no pictures."""
    texts = [file for file in files if file.has_suffix(".txt") and not _NOT_LABELS.fullmatch(file.path.name)]
    folders = set()
    for file in texts:
        if file.path.parent not in folders and _STARTS_WITH_NUMBERS.match(file.read().removeprefix(BOM_UTF8)):
            folders.add(file.path.parent)
    neighbours = _Neighbours(files)
    pictures = []
    for file in texts:
        paths = picture_paths(file.path.with_suffix(""))
        image = neighbours.picture(paths) if file.on_disk else None
        # Other text is a damaged label file among label files, and a note anywhere else.
        if file.path.parent in folders or image:
            names = neighbours.class_names(file.path.parent)
            lines = enumerate(file.read_text().splitlines(), 1)
            picture = LabelledPicture(
                str(image or paths[0]),
                str(file),
                [_parse(f"{file}, line {number}", line.split(), names) for number, line in lines if line.strip()],
                categories=frozenset(names.values()),
                size=_size(image),
                normalised=True,
                reviewed=True,
                other_names=tuple(map(str, paths[1:])),
                picture_file=image,
            )
            pictures.append(picture)
    return pictures


def _parse(where: str, words: list[str], names: dict[int, str]) -> DrawnShape:
    try:
        category, *numbers = map(float, words)
        if not category.is_integer() or category < 0 or len(numbers) < 4:
            raise ValueError(words[0])
    except ValueError as error:
        raise LusError(
            f"{where}: expected a class number, then a box or a polygon, with spaces between and decimal points."
        ) from error
    if names and int(category) not in names:
        raise LusError(f"{where}: class {category:g} is not in the list of class names.")
    # A detector's output follows each box with its confidence.
    scored = len(numbers) == 5
    shape = partial(_b_line, numbers[:-1] if scored else numbers)
    return DrawnShape(names.get(int(category), str(int(category))), shape, UNNAMED_MODEL if scored else "")


def _b_line(numbers: list[float]) -> shapes.BLine:
    if not all(-_OVERSHOOT <= number <= 1 + _OVERSHOOT for number in numbers):
        raise shapes.ImpossibleShapeError("has coordinates that do not run from 0 to 1")
    if len(numbers) > 4:
        return shapes.from_polygons([numbers])
    x, y, width, height = numbers
    return shapes.from_box((x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def _size(image: Path | None) -> tuple[int, int] | None:
    if image:
        with suppress(OSError, Image.DecompressionBombError), Image.open(image) as opened:
            return opened.size
    return None


class _Neighbours:
    """The pictures and class names that go with label files, which may lie above the folder that the user named."""

    def __init__(self, files: list[LabelFile]) -> None:
        self._archived: dict[Path, list[LabelFile]] = {}
        for file in files:
            if not file.on_disk:
                self._archived.setdefault(file.path.parent, []).append(file)
        # Thousands of label files share a few folders.
        self._pictures_in, self._names_in = cache(_pictures_in), cache(self._read_names)

    def picture(self, paths: list[Path]) -> Path | None:
        """The first picture on disk that one of `paths` names, but for its suffix."""
        return next(filter(None, (self._pictures_in(path.parent).get(path.name) for path in paths)), None)

    def class_names(self, folder: Path) -> dict[int, str]:
        """Look in the folder and the two above it, as in `data/train/labels`."""
        return next(filter(None, map(self._names_in, (folder, *folder.parents[:2]))), {})

    def _read_names(self, folder: Path) -> dict[int, str]:
        if self._archived:
            files = [file for file in self._archived.get(folder, ()) if _may_list_names(file.path)]
        else:
            files = [LabelFile.at(path) for path in _listed(folder) if _may_list_names(path) and path.is_file()]
        return next(filter(None, map(_class_names, files)), {})


def _listed(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def _pictures_in(folder: Path) -> dict[str, Path]:
    return {without_suffix(path.name): path for path in _listed(folder) if path.suffix.lower() in PICTURE_SUFFIXES}


def _may_list_names(path: Path) -> bool:
    return path.name.lower() in _NAME_LISTS or path.suffix.lower() in (".yaml", ".yml")


def _class_names(file: LabelFile) -> dict[int, str]:
    if file.path.name.lower() in _NAME_LISTS:
        return dict(enumerate(line.strip() for line in file.read_text().strip().splitlines()))
    if not re.search(r"(^|[\r\n])names\s*:", text := file.read_text()):
        return {}
    try:
        names = yaml.safe_load(text)["names"]
        numbered = names.items() if isinstance(names, dict) else enumerate([names] if isinstance(names, str) else names)
        return {int(number): str(name) for number, name in numbered if isinstance(name, str | int)}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise LusError(f"The class names in {file} cannot be read: {error}") from error
