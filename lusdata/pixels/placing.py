"""Scale the scan area evenly into the frame, and pad it with black."""

import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from lusdata.geometry import FRAME, FRAME_HEIGHT, FRAME_WIDTH, Grey, Placement, Rect


def fit(area: Rect) -> Placement:
    """The largest centred placement that shows all of `area`, its top left corner on a whole frame pixel."""
    scale = min(FRAME_WIDTH / area.width, FRAME_HEIGHT / area.height)
    left = (FRAME_WIDTH - round(area.width * scale)) // 2
    top = (FRAME_HEIGHT - round(area.height * scale)) // 2
    return Placement(scale, left - area.x0 * scale, top - area.y0 * scale)


def place(source: Grey, area: Rect, placement: Placement) -> Grey:
    """A new frame that shows `area` of `source`, and nothing from outside it."""
    frame = np.zeros((FRAME_HEIGHT, FRAME_WIDTH), np.uint8)
    scale = placement.scale
    if min(area.width, area.height) * scale <= 0.5:
        return frame
    # Down to half size, bilinear sampling still reads every source pixel, at a third of the cost of averaging.
    method = cv2.INTER_LINEAR if scale >= 0.5 else cv2.INTER_AREA
    # Given factors and no size, OpenCV samples at exactly that scale on both axes.
    scaled = cv2.resize(source[area.slices], None, fx=scale, fy=scale, interpolation=method)
    left, top = round(area.x0 * scale + placement.offset_x), round(area.y0 * scale + placement.offset_y)
    frame[top : top + scaled.shape[0], left : left + scaled.shape[1]] = scaled
    return frame


def footprint(rect: Rect, placement: Placement) -> Rect | None:
    """Every frame pixel that draws on a source pixel of `rect`."""
    (x0, y0), (x1, y1) = placement.to_frame([rect[:2], rect[2:]])
    reach = 0 if placement.scale == 1 else placement.scale / 2
    return FRAME.intersect(
        Rect(math.floor(x0 - reach), math.floor(y0 - reach), math.ceil(x1 + reach), math.ceil(y1 + reach))
    )


def erased(frames: Iterable[Grey], masks: Sequence[Rect]) -> Iterator[Grey]:
    """Blacks the rectangles out in place."""
    for frame in frames:
        for mask in masks:
            frame[mask.slices] = 0
        yield frame


def reduced(picture: Grey, step: int) -> Grey:
    """The picture `step` times smaller, by averaging."""
    if step == 1:
        return picture
    return np.asarray(cv2.resize(picture, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA), np.uint8)
