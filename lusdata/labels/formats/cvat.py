"""Reading CVAT's XML, for images and for video.

Of `<meta>`, only the categories and the video's name and extent are read, so users' names and addresses stay behind.
"""

import re
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from lusdata.errors import LusError
from lusdata.labels import shapes
from lusdata.labels.categories import says_b_lines, says_confluent, says_reviewed
from lusdata.labels.files import LabelFile
from lusdata.labels.labellers import UNNAMED_MODEL
from lusdata.labels.pictures import NUMBERED_FRAME, DrawnShape, LabelledPicture

_MAX_FRAMES = 1_000_000
_SHAPES = ("box", "polygon", "polyline", "mask", "ellipse", "points", "cuboid", "skeleton")


def read_cvat(file: LabelFile) -> list[LabelledPicture]:
    """XML of another kind gives no pictures."""
    try:
        root = ElementTree.fromstring(file.read())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise LusError(f"{file} is not valid XML, or declares entities: {error}.") from error
    if root.tag != "annotations":
        return []
    try:
        if root.find("image") is not None:
            videos = {task.findtext("id"): task.findtext("source") for task in root.iterfind("meta//task")}
            pictures = [_image(file, image, videos) for image in root.iterfind("image")]
        else:
            pictures = _video(file, root)
    except KeyError as error:
        raise LusError(f"{file} is not valid CVAT XML: an element lacks {error}.") from error
    except ValueError as error:
        raise LusError(f"{file} is not valid CVAT XML: {error}.") from error
    declared = frozenset(name.text or "" for name in root.iterfind("meta//label/name"))
    return [replace(picture, categories=declared) for picture in pictures]


def _image(file: LabelFile, image: Element, videos: dict[str | None, str | None]) -> LabelledPicture:
    name = image.attrib["name"]
    size = _size(image.get("width"), image.get("height"))
    picture = LabelledPicture(name, str(file), size=size, picture_file=file.find_picture(name))
    video = videos.get(image.get("task_id")) if len(videos) != 1 else next(iter(videos.values()))
    if video and (numbered := NUMBERED_FRAME.fullmatch(name)):
        picture.name, picture.frame_index, picture.picture_file = video, int(numbered["index"]), None
    picture.reviewed = _is_true(image.get("reviewed"))
    for tag in image.iterfind("tag"):
        _read_tag(tag, picture)
    groups: dict[tuple[str, object], list[Element]] = {}
    for drawn in image:
        if drawn.tag in _SHAPES:
            group = drawn.get("group_id", "0")
            groups.setdefault((drawn.attrib["label"], drawn if group == "0" else group), []).append(drawn)
    picture.shapes = [_shape(parts[0], parts) for parts in groups.values()]
    return picture


def _video(file: LabelFile, root: Element) -> list[LabelledPicture]:
    """CVAT writes a track's shape on every frame that it crosses, so nothing is interpolated here."""
    if len(root.findall("meta//task")) > 1:
        raise LusError(f"{file} holds the tracks of several tasks.", "Export it as `CVAT for images`, or task by task.")
    name = root.findtext("meta//source") or ""
    size = _size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    pictures: dict[int, LabelledPicture] = {}

    def picture(frame: int) -> LabelledPicture:
        return pictures.setdefault(frame, LabelledPicture(name, str(file), frame_index=frame, size=size))

    for frame in _frames_shown(root):
        picture(frame)
    for track in root.iterfind("track"):
        for drawn in track:
            if drawn.tag in _SHAPES and not _is_true(drawn.get("outside")):
                picture(int(drawn.attrib["frame"])).shapes.append(_shape(track, [drawn]))
    for tag in root.iterfind("tag[@frame]"):
        _read_tag(tag, picture(int(tag.attrib["frame"])))
    return list(pictures.values())


def _frames_shown(root: Element) -> range:
    """The frames that the labeller was given."""
    job = root.find("meta/*[stop_frame]")
    if job is None:
        return range(0)
    step = re.search(r"step=(\d+)", job.findtext("frame_filter") or "")
    first, last = int(job.findtext("start_frame") or 0), int(job.findtext("stop_frame") or 0)
    if last - first > _MAX_FRAMES:
        raise ValueError(f"it declares more than {_MAX_FRAMES:,} frames")
    return range(first, last + 1, int(step[1]) if step else 1)


def _is_true(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true")


def _read_tag(tag: Element, picture: LabelledPicture) -> None:
    picture.reviewed |= says_reviewed(tag.get("label", ""))
    picture.tagged_b_lines |= says_b_lines(tag.get("label", ""))


def _size(width: str | None, height: str | None) -> tuple[float, float] | None:
    return (float(width), float(height)) if width and height and float(width) * float(height) else None


def _shape(labelled: Element, parts: list[Element]) -> DrawnShape:
    """`labelled` holds the label: the first of the parts, or their track."""
    attributes = (attribute for element in (labelled, *parts) for attribute in element.iterfind("attribute"))
    return DrawnShape(
        labelled.attrib["label"],
        partial(_joined, parts),
        guessed_by=UNNAMED_MODEL if labelled.get("source") == "auto" else "",
        confluent=any(says_confluent(attribute.get("name", ""), attribute.text) for attribute in attributes),
    )


def _joined(parts: list[Element]) -> shapes.Mark:
    """Shapes with one label in one group are parts of one object."""
    try:
        return shapes.joined([_mark(drawn) for drawn in parts])
    except shapes.ImpossibleShapeError:
        raise
    except (KeyError, ValueError) as error:
        raise shapes.ImpossibleShapeError(f"has a <{parts[0].tag}> with missing or unreadable numbers") from error


def _mark(drawn: Element) -> shapes.Mark:
    if drawn.tag == "box":
        box = [float(drawn.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr")]
        return shapes.from_box(box, float(drawn.get("rotation", 0)))
    if drawn.tag in ("polygon", "polyline"):
        points = [float(value) for value in re.split("[,;]", drawn.attrib["points"].strip("; "))]
        return shapes.from_polygons([points]) if drawn.tag == "polygon" else shapes.from_line(points)
    if drawn.tag == "mask":
        left, top, width, height = (int(drawn.attrib[name]) for name in ("left", "top", "width", "height"))
        runs = [int(run) for run in drawn.attrib["rle"].split(",")]
        return shapes.from_mask(shapes.decode_runs(runs, height, width), left, top)
    raise shapes.ImpossibleShapeError(f"has a shape drawn as <{drawn.tag}>; use a box, polygon, polyline or mask")
