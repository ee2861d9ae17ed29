"""Finding each labelled picture's frame, and mapping its marks from the picture's pixels onto that frame."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from lusdata.advice import Advice, Option
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Placement
from lusdata.ingestion.tasks import PreparedClip
from lusdata.labels.categories import B_LINES, Meaning
from lusdata.labels.names import ClipFinder, FoundClip, UnmatchedError, weaker_matches
from lusdata.labels.orientation import axis_fault, was_moved
from lusdata.labels.outcome import Problems
from lusdata.labels.pictures import NUMBERED_FRAME, LabelledPicture
from lusdata.labels.shapes import BLine, Box, ImpossibleShapeError, Mark, as_b_line, placed
from lusdata.manifests.frames import frame_id_of, frame_path
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.workspace import Workspace

_MAX_BOX_SHARE = 1.5
"""A box that overshoots its picture is cut. One this many times the picture's size was drawn on another."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClipGeometry:
    n_frames: int
    source_size: tuple[int, int]
    placement: Placement
    area_xyxy: Box
    """The scan area, in frame pixels."""
    pixel_mm: tuple[float, float]
    """A source pixel's width and height. Where the file gives none, they are 1, as other programs take them."""


@dataclass(frozen=True)
class PlacedPicture:
    picture: LabelledPicture
    origin: str
    """The ingested file that the picture was taken for; empty if it is one of our frames."""
    frame_id: int
    b_lines: tuple[BLine, ...]
    """Sorted, and in frame pixels."""
    pleura: tuple[Mark, ...]
    """Likewise."""


def clip_geometry(workspace: Workspace) -> dict[str, ClipGeometry]:
    found = {}
    for row in CLIPS.records(workspace.read(CLIPS)):
        clip = PreparedClip.of_row(row)
        corners = clip.placement.to_frame([clip.area[:2], clip.area[2:]]).clip(0, (FRAME_WIDTH, FRAME_HEIGHT))
        size = clip.source_width, clip.source_height
        width_mm = (row["mm_per_pixel"] or 0) * clip.placement.scale
        pixel_mm = (width_mm, width_mm * (clip.placement.pixel_aspect or 1)) if width_mm else (1.0, 1.0)
        area = tuple(corners.ravel().tolist())
        found[row["clip_id"]] = ClipGeometry(row["n_frames"], size, clip.placement, area, pixel_mm)
    return found


def place_pictures(
    workspace: Workspace,
    pictures: list[LabelledPicture],
    meanings: Mapping[str, Meaning],
    line_width: float | None,
    video: str | None,
    problems: Problems,
) -> Iterator[PlacedPicture]:
    """Yield each picture whose B-lines can all be placed. `problems` gets the others.

    `video` is the user's name for the clip that numbered frames are from.
    """
    finder, geometry = ClipFinder(workspace, {picture.label_file for picture in pictures}), clip_geometry(workspace)
    matched = []
    for picture in pictures:
        # Video tools number their frames, and do not always say of which video.
        numbered = NUMBERED_FRAME.fullmatch(re.split(r"[/\\]", picture.name)[-1])
        index = int(numbered["index"]) if numbered else picture.frame_index
        if video is not None and index is not None:
            picture, numbered = (
                replace(picture, name=video, other_names=(), picture_file=None, uid="", frame_index=index),
                None,
            )
        try:
            if not picture.name:
                reason = Advice("is not named; name it with {}, or export stills as `CVAT for images`", Option("clip"))
                raise UnmatchedError(reason)
            matched.append((picture, _find(finder, picture)))
        except UnmatchedError as error:
            hinted = Advice("{}; if it is a video's frame, name the video with {}", error.reason, Option("clip"))
            name = picture.name or f"The video of {picture.label_file}"
            problems.add_unmatched(name, UnmatchedError(hinted) if numbered else error)
    weaker = weaker_matches({clip for _, clip in matched})
    reoriented: dict[str, str | None] = {}
    for picture, clip in matched:
        if picture.axes and picture.label_file not in reoriented:
            reoriented[picture.label_file] = axis_fault(picture.axes, clip.origin)
        if reoriented.get(picture.label_file):
            continue
        if clip in weaker:
            problems.add_unmatched(picture.name, weaker[clip])
            continue
        try:
            yield _place(workspace, picture, clip, geometry[clip.clip_id], meanings, line_width)
        except ImpossibleShapeError as error:
            problems.impossible.append(f"{picture} {error}.")
    problems.impossible += [f"{mask}: {fault}." for mask, fault in reoriented.items() if fault]


def _find(finder: ClipFinder, picture: LabelledPicture) -> FoundClip:
    if picture.uid and not picture.picture_file and (by_uid := finder.find_uid(picture.uid)):
        return by_uid
    try:
        return finder.find((picture.name, *picture.other_names), picture.picture_file)
    except UnmatchedError:
        # A picture at hand whose bytes were never ingested is another picture, unless the tool has saved it anew.
        by_name = picture.original_name and (picture.re_encoded or not picture.picture_file)
        if by_name and (found := finder.find_renamed(picture.original_name)):
            return found
        raise


def _place(
    workspace: Workspace,
    picture: LabelledPicture,
    found: FoundClip,
    clip: ClipGeometry,
    meanings: Mapping[str, Meaning],
    line_width: float | None,
) -> PlacedPicture:
    on_frame = found.frame_index is not None
    index = found.frame_index if on_frame else picture.frame_index
    if index is None and clip.n_frames > 1:
        raise ImpossibleShapeError(f"is a clip of {clip.n_frames} frames, and the labels do not say which frame")
    if not 0 <= (index := index or 0) < clip.n_frames:
        raise ImpossibleShapeError(f"is not in its clip, whose frames run from 0 to {clip.n_frames - 1}")
    if picture.n_frames not in (None, 1 if on_frame else clip.n_frames):
        raise ImpossibleShapeError(f"is from a mask of {picture.n_frames} frames, which its picture does not have")
    width, height = (FRAME_WIDTH, FRAME_HEIGHT) if on_frame else clip.source_size
    seen_width, seen_height = picture.size or (width, height)
    placement = Placement(1, 0, 0) if on_frame else clip.placement
    # An even resize rounds each side by less than a pixel. Anything else may be a crop, a pad or a turn.
    # Where the pixels are not square, some tools show the picture as it is stored, and others as the scanner did.
    heights = height, height * (placement.pixel_aspect or 1)
    even = any(abs(seen_width * tall - seen_height * width) < max(width, tall) for tall in heights)
    if not (min(seen_width, seen_height) > 0 and even):
        raise ImpossibleShapeError(
            f"was labelled at {seen_width:g}x{seen_height:g}, which is not an even resize of its {width}x{height}"
            + ("; export it again with no Resize step" if picture.re_encoded else "")
        )
    frame = workspace.root / frame_path(found.clip_id, index)
    if (
        picture.re_encoded
        and picture.picture_file
        and was_moved(picture.picture_file, frame, (width, height), placement)
    ):
        raise ImpossibleShapeError(
            "is flipped, turned, cropped or another picture; export it again with no augmentation"
        )
    if picture.in_pixels and (seen_width, seen_height) != (width, height):
        raise ImpossibleShapeError(f"was labelled at {seen_width:g}x{seen_height:g}, and its clip is {width}x{height}")
    span_x, span_y = (1, 1) if picture.normalised else (seen_width, seen_height)
    scale = (width / span_x * placement.scale, height / span_y * placement.scale_xy[1])

    def on_the_frame[AnyMark: Mark](mark: AnyMark, guessed_by: str) -> AnyMark:
        if mark.bbox[2] > _MAX_BOX_SHARE * span_x or mark.bbox[3] > _MAX_BOX_SHARE * span_y:
            raise ImpossibleShapeError(f"has the box {mark.bbox}, which is far larger than the picture")
        mark = replace(mark, guessed_by=guessed_by)
        return placed(mark, clip.area_xyxy, scale, (placement.offset_x, placement.offset_y))

    b_lines, pleura = set(), set()
    for shape in picture.in_pixels(clip.pixel_mm, seen_height) if picture.in_pixels else picture.shapes:
        if (meaning := meanings.get(shape.category)) in B_LINES:
            confluent = shape.confluent or meaning is Meaning.CONFLUENT
            b_line = as_b_line(shape.as_mark(), confluent=confluent, line_width=line_width)
            b_lines.add(on_the_frame(b_line, shape.guessed_by))
        elif meaning is Meaning.PLEURA:
            try:
                pleura.add(on_the_frame(shape.as_mark(), shape.guessed_by))
            except ImpossibleShapeError as error:
                # Nothing trains on the pleura, so a bad mark is not worth the picture's B-lines.
                _log.warning("A pleura mark is left out: %s %s.", picture, error)
    frame_id = frame_id_of(found.clip_id, index)
    return PlacedPicture(picture, found.origin, frame_id, tuple(sorted(b_lines)), tuple(sorted(pleura)))
