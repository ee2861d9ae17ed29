"""YOLO: one text file a picture, with a box or a polygon on each line."""

import re
from codecs import BOM_UTF8
from functools import partial
from pathlib import Path, PurePosixPath

import yaml
from PIL import Image

from lusdata.errors import LusError
from lusdata.labels import shapes
from lusdata.labels.files import PICTURE_SUFFIXES, LabelFile, disk_file, picture_paths, without_suffix
from lusdata.labels.labellers import SOME_MODEL
from lusdata.labels.pictures import Mark, Picture

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")
_NOT_LABELS = re.compile(r"(readme.*|licen[cs]e.*|notes|classes|labels|train|val|valid|test)\.txt", re.IGNORECASE)
_STARTS_WITH_NUMBERS = re.compile(rb"\s*(\d[\d.]*[\s,;]+[-+\d.]|$)")
_OVERSHOOT = 0.5


def read_yolo(files: list[LabelFile]) -> list[Picture]:
    """Empty if the files are not YOLO's."""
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
            lines = enumerate(file.text().splitlines(), 1)
            pictures.append(
                Picture(
                    str(image or paths[0]),
                    str(file),
                    [_mark(f"{file}, line {number}", line.split(), names) for number, line in lines if line.strip()],
                    categories=frozenset(names.values()),
                    size=_size(image),
                    normalised=True,
                    reviewed=True,
                    other_names=tuple(map(str, paths[1:])),
                    beside=image,
                )
            )
    return pictures


def _mark(where: str, words: list[str], names: dict[int, str]) -> Mark:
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
    shape = partial(_shape, numbers[:-1] if scored else numbers)
    return Mark(names.get(int(category), str(int(category))), shape, SOME_MODEL if scored else "")


def _shape(numbers: list[float]) -> shapes.BLine:
    if not all(-_OVERSHOOT <= number <= 1 + _OVERSHOOT for number in numbers):
        raise shapes.ImpossibleShapeError("has coordinates that do not run from 0 to 1")
    if len(numbers) > 4:
        return shapes.from_polygons([numbers])
    x, y, width, height = numbers
    return shapes.from_polygons([], (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def _size(image: Path | None) -> tuple[int, int] | None:
    if image is None:
        return None
    try:
        with Image.open(image) as opened:
            return opened.size
    except (OSError, Image.DecompressionBombError):
        return None


class _Neighbours:
    """The pictures and class names that go with label files, which may lie above the folder that the user named."""

    def __init__(self, files: list[LabelFile]) -> None:
        self._archived: dict[PurePosixPath, list[LabelFile]] = {}
        for file in files:
            if not file.on_disk:
                self._archived.setdefault(file.path.parent, []).append(file)
        self._on_disk = not self._archived
        self._pictures: dict[PurePosixPath, dict[str, Path]] = {}
        self._names: dict[PurePosixPath, dict[int, str]] = {}

    def picture(self, paths: list[PurePosixPath]) -> Path | None:
        for path in paths:
            if path.parent not in self._pictures:
                listed = (file for file in _listed(path.parent) if file.suffix.lower() in PICTURE_SUFFIXES)
                self._pictures[path.parent] = {without_suffix(file.name): file for file in listed}
            if found := self._pictures[path.parent].get(path.name):
                return found
        return None

    def class_names(self, folder: PurePosixPath) -> dict[int, str]:
        """From the folder or the two above it, as in `data/train/labels`."""
        for above in (folder, *folder.parents[:2]):
            if above not in self._names:
                self._names[above] = next(filter(None, map(_class_names, self._lists(above))), {})
            if self._names[above]:
                return self._names[above]
        return {}

    def _lists(self, folder: PurePosixPath) -> list[LabelFile]:
        def wanted(name: str) -> bool:
            return name.lower() in _NAME_LISTS or name.lower().endswith((".yaml", ".yml"))

        if self._on_disk:
            return [disk_file(path) for path in _listed(folder) if wanted(path.name) and path.is_file()]
        return [file for file in self._archived.get(folder, ()) if wanted(file.path.name)]


def _listed(folder: PurePosixPath) -> list[Path]:
    return sorted(Path(folder).glob("[!.]*"))


def _class_names(file: LabelFile) -> dict[int, str]:
    if file.path.name.lower() in _NAME_LISTS:
        return dict(enumerate(line.strip() for line in file.text().strip().splitlines()))
    if not re.search(r"(^|[\r\n])names\s*:", text := file.text()):
        return {}
    try:
        names = yaml.safe_load(text)["names"]
        numbered = names.items() if isinstance(names, dict) else enumerate([names] if isinstance(names, str) else names)
        return {int(number): str(name) for number, name in numbered if isinstance(name, str | int)}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise LusError(f"The class names in {file} cannot be read: {error}") from error
