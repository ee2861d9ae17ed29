"""Single frames of every look, cropped as ingest leaves them, with the outlines of their B-lines."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from lusdata.b_line_count import Span
from lusdata.geometry import FRAME, FRAME_HEIGHT, FRAME_WIDTH, Grey, Rect
from lusdata.labels.shapes import BLine
from lusdata.preprocess.fan import Fan
from lusdata.simulate.anatomy import Anatomy, Organ, Streak, Wave, draw_anatomy, with_count
from lusdata.simulate.echoes import echoes
from lusdata.simulate.probe import draw_probe
from lusdata.simulate.textures import Dice, Grid
from lusdata.sources.clip import ProbeShape

MOST_LINES = 4
"""In one still."""

_PROBES = (*[ProbeShape.CONVEX] * 5, ProbeShape.LINEAR, ProbeShape.PHASED)
_LINE_COUNTS = (1, 1, 1, 1, 2, 2, 2, 3, MOST_LINES)
_STEADY = Wave(0, 1, 0)
_DEPTHS, _BEAMS = 160, 128
_MAP_SIDE = 80
"""The place in the scan is worked out for this many points each way, and interpolated between them."""
_LEAST_CONTRAST, _LEAST_LEVELS = 1.15, 4
"""A clear line is this many times as bright as what lies beside it, and this many grey levels more."""
_DARKEST_BAND = 22
_LEAST_IN_VIEW = 0.4


@dataclass(frozen=True)
class Still:
    picture: Grey
    lines: list[BLine]
    """In frame pixels. One that a labeller might well pass over is a crowd, so it is neither sought nor forbidden."""


def draw_still(rng: np.random.Generator, width: int, height: int) -> Still:
    """A frame, shrunk to this size."""
    dice = Dice(rng, varied=True)
    anatomy = _chest(dice)
    beams, fan = echoes(dice, anatomy, Grid(rng, [0], _DEPTHS, _BEAMS))[0], _cropped(dice, anatomy.probe.fan)
    if dice.sometimes(0.25):  # Some scanners, and many published pictures, are far lighter.
        beams = (255 * (beams / 255) ** dice.between(0.4, 0.8)).astype(np.uint8)
    lines = (_label(streak, anatomy, fan, beams) for streak in anatomy.visible(0)[:MOST_LINES])
    return Still(_scan_converted(beams, fan, width, height), [line for line in lines if line])


def _chest(dice: Dice) -> Anatomy:
    """Most have the plain lines that a labeller would outline. The others are dry, confluent, or no lung at all."""
    rng = dice.rng
    probe = draw_probe(dice, FRAME, _PROBES[rng.integers(len(_PROBES))])
    if dice.sometimes(0.06):
        return draw_anatomy(dice, probe, organ=list(Organ)[rng.integers(len(Organ))], lung=None)
    anatomy = replace(draw_anatomy(dice, probe), breath=_STEADY, pulse=_STEADY, sway=_STEADY, nod=_STEADY)
    if not anatomy.rib_spaces or dice.sometimes(0.22):
        return anatomy
    if dice.sometimes(0.08):
        return with_count(dice, anatomy, int(rng.integers(5, 11)))
    space = max(anatomy.rib_spaces, key=lambda space: space.width)
    count = max(1, min(int(rng.choice(_LINE_COUNTS)), int(space.width / 0.08)))
    room, brightness, lines = space.width / count, dice.size(0.07, 0.5), []
    for number in range(count):
        width = min(dice.size(0.03, 0.22), 0.7 * room)
        start = space.start + room * number + (room - width) * dice.between(0.2, 0.8)
        lines.append(Streak(Span(start, start + width), False, brightness * dice.size(0.7, 1.4), _STEADY))
    return replace(anatomy, streaks=tuple(lines))


def _cropped(dice: Dice, fan: Fan) -> Fan:
    """The fan as it lies in a frame, after an export has perhaps cut off its sides, its top and its bottom."""
    (_, top), (right, low), (middle, bottom), (_, skin) = fan.to_frame([0, 1, 0.5, 0.5], [0, 1, 1, 0])
    half_width = (right - middle) * (
        dice.between(0.5, 1) if fan.probe != ProbeShape.LINEAR and dice.sometimes(0.6) else 1
    )
    top = skin if dice.sometimes(0.5) else top
    bottom = dice.between(max(low, 0.8 * bottom), bottom) if dice.sometimes(0.4) else bottom
    zoom = min(FRAME_WIDTH / (2 * half_width), FRAME_HEIGHT / (bottom - top))
    x0, y0 = round(FRAME_WIDTH / 2 - zoom * half_width), round((FRAME_HEIGHT - zoom * (bottom - top)) / 2)
    return replace(
        fan,
        apex_xy=(FRAME_WIDTH / 2, y0 + zoom * (fan.apex_xy[1] - top)),
        radii=(zoom * fan.radii[0], zoom * fan.radii[1]),
        area=Rect(x0, y0, FRAME_WIDTH - x0, FRAME_HEIGHT - y0),
    )


def _scan_converted(beams: Grey, fan: Fan, width: int, height: int) -> Grey:
    rows = max(height, _DEPTHS)
    x, y = ((np.arange(_MAP_SIDE) + 0.5) * side / _MAP_SIDE for side in (FRAME_WIDTH, FRAME_HEIGHT))
    across, down = fan.from_frame(np.dstack(np.meshgrid(x, y)))
    places = np.dstack([across * _BEAMS - 0.5, down * _DEPTHS - 0.5]).astype(np.float32)
    picture = cv2.remap(beams, cv2.resize(places, (width, rows)), None, cv2.INTER_LINEAR)
    left, top = round(fan.area.x0 * width / FRAME_WIDTH), round(fan.area.y0 * rows / FRAME_HEIGHT)
    picture[:top] = picture[rows - top :] = picture[:, :left] = picture[:, width - left :] = 0
    return np.asarray(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _label(streak: Streak, anatomy: Anatomy, fan: Fan, beams: Grey) -> BLine | None:
    """None if the crop has taken the line away."""
    whole = shapely.Polygon(fan.to_frame(*anatomy.probe.fan.from_frame(anatomy.outline(streak.span, 0))))
    shown = shapely.clip_by_rect(whole, *fan.area).convex_hull
    if shown.area < 1:
        return None
    clear = _is_clear(streak, anatomy, beams) and (streak.confluent or shown.area > _LEAST_IN_VIEW * whole.area)
    outline = tuple(shapely.get_coordinates(shown)[:-1].ravel().tolist())
    return BLine(shown.bounds, (outline,), crowd=not clear, confluent=streak.confluent)


def _is_clear(streak: Streak, anatomy: Anatomy, beams: Grey) -> bool:
    """Whether it stands out halfway down the lung."""
    pleura, span = max(0.0, float(anatomy.pleura_down(streak.span.middle))), streak.span
    first, last = (round(_DEPTHS * (pleura + share * (1 - pleura))) for share in (0.15, 0.6))
    across = (np.arange(_BEAMS) + 0.5) / _BEAMS
    places = span.middle + span.width * np.array([-1.2, -0.25, 0, 0.25, 1.2])
    left, *inside, right = np.interp(places, across, beams[first:last].mean(axis=0))
    if streak.confluent:
        return bool(np.mean(inside) > _DARKEST_BAND)
    return bool(max(inside) > max(_LEAST_CONTRAST * (left + right) / 2 + _LEAST_LEVELS, left, right))
