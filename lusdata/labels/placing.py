"""Putting a labelled picture's shapes on its frame."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Placement
from lusdata.labels import shapes
from lusdata.labels.matching import Match, Matcher, UnmatchedError, outmatched
from lusdata.labels.pictures import Picture
from lusdata.labels.problems import Problems
from lusdata.labels.shapes import BLine, Box, ImpossibleShapeError
from lusdata.manifests.frames import frame_id_of
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.workspace import Workspace

_NUMBERED_FRAME = re.compile(r"(?:.*[/\\])?frame_(\d+)(\.\w+)?")
_LARGEST_SHARE = 1.5
"""A box that overshoots is cut; one this much larger than its picture was made for another."""


@dataclass(frozen=True)
class Geometry:
    n_frames: int
    source_size: tuple[int, int]
    placement: Placement
    area_xyxy: Box
    """The scan area on the frame."""


@dataclass(frozen=True)
class Placed:
    picture: Picture
    match: Match
    frame_id: int
    shapes: tuple[BLine, ...]
    """Its B-lines."""


def clip_geometry(workspace: Workspace) -> dict[str, Geometry]:
    columns = ["clip_id", "n_frames", "source_width", "source_height", "scale", "offset_x", "offset_y", "area_xyxy"]
    found = {}
    for clip_id, n_frames, width, height, *rule, area in workspace.read(CLIPS, columns).itertuples(index=False):
        placement = Placement(*rule)
        corners = placement.to_frame([area[:2], area[2:]]).clip(0, (FRAME_WIDTH, FRAME_HEIGHT))
        found[clip_id] = Geometry(n_frames, (width, height), placement, tuple(corners.ravel().tolist()))
    return found


def place_pictures(
    workspace: Workspace, pictures: list[Picture], categories: Collection[str], clip: str | None, problems: Problems
) -> Iterator[Placed]:
    """Each picture that can be placed whole; `problems` gets the others."""
    matcher, geometry = Matcher(workspace, {picture.file for picture in pictures}), clip_geometry(workspace)
    matched = []
    for picture in pictures if clip is None else (_in_clip(picture, clip) for picture in pictures):
        try:
            if not picture.name:
                raise UnmatchedError("is not named; name it with `--clip`, or export stills as `CVAT for images`")
            matched.append((picture, matcher.match((picture.name, *picture.other_names), picture.beside)))
        except UnmatchedError as error:
            hint = "; if it is a video's frame, name the video with `--clip`"
            numbered = _NUMBERED_FRAME.fullmatch(picture.name)
            name = picture.name or f"The video of {picture.file}"
            problems.add_unmatched(name, UnmatchedError(f"{error}{hint}") if numbered else error)
    beaten = outmatched({match for _, match in matched})
    for picture, match in matched:
        if match in beaten:
            problems.add_unmatched(picture.name, UnmatchedError(f"is not {match.origin}, which another name fits"))
            continue
        try:
            yield _place(picture, match, geometry[match.clip_id], categories)
        except ImpossibleShapeError as error:
            problems.impossible.append(f"{picture} {error}.")


def _in_clip(picture: Picture, clip: str) -> Picture:
    """Video tools call their pictures `frame_000012`, and do not always say of what."""
    numbered = _NUMBERED_FRAME.fullmatch(picture.name)
    index = int(numbered[1]) if numbered else picture.frame_index
    return replace(picture, name=clip, other_names=(), beside=None, frame_index=index) if index is not None else picture


def _place(picture: Picture, match: Match, clip: Geometry, categories: Collection[str]) -> Placed:
    on_frame = match.frame_index is not None
    index = match.frame_index if on_frame else picture.frame_index
    if index is None and clip.n_frames > 1:
        raise ImpossibleShapeError(f"is a clip of {clip.n_frames} frames, and the labels do not say which frame")
    if not 0 <= (index := index or 0) < clip.n_frames:
        raise ImpossibleShapeError(f"is not in its clip, whose frames run from 0 to {clip.n_frames - 1}")
    if picture.n_frames not in (None, 1 if on_frame else clip.n_frames):
        raise ImpossibleShapeError(f"is from a mask of {picture.n_frames} frames, which its picture does not have")
    width, height = (FRAME_WIDTH, FRAME_HEIGHT) if on_frame else clip.source_size
    seen_width, seen_height = picture.size or (width, height)
    # An even resize rounds each side by less than a pixel. Anything else may be a crop, a pad or a turn.
    if not (min(seen_width, seen_height) > 0 and abs(seen_width * height - seen_height * width) < max(width, height)):
        raise ImpossibleShapeError(
            f"was labelled at {seen_width:g}x{seen_height:g}, which is not an even resize of its {width}x{height}"
        )
    span_x, span_y = (1, 1) if picture.normalised else (seen_width, seen_height)
    rule = Placement(1, 0, 0) if on_frame else clip.placement
    scale = (width / span_x * rule.scale, height / span_y * rule.scale)
    found = set()
    for mark in picture.marks:
        if mark.category in categories:
            shape = replace(mark.shape(), guessed_by=mark.guessed_by)
            if shape.bbox[2] > _LARGEST_SHARE * span_x or shape.bbox[3] > _LARGEST_SHARE * span_y:
                raise ImpossibleShapeError(f"has the box {shape.bbox}, which is far larger than the picture")
            found.add(shapes.placed(shape, scale, (rule.offset_x, rule.offset_y), clip.area_xyxy))
    return Placed(picture, match, frame_id_of(match.clip_id, index), tuple(sorted(found)))
