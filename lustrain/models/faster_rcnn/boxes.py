"""Arithmetic on tensors of boxes, which have x0, y0, x1, y1 in their last dimension.

Every function broadcasts, and no result's shape depends on a value, so that a GPU never makes the host wait.
"""

import math

import torch
from torch import Tensor

EPSILON = 1e-7
_MAX_LOG_GROWTH = math.log(1000 / 16)
_SUPPRESSION_ROUNDS = 4


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: Tensor) -> Tensor:
    width, height = sides(boxes).unbind(-1)
    return width * height


def intersection(one: Tensor, other: Tensor) -> Tensor:
    width, height = (
        (
            torch.minimum(one[..., axis + 2], other[..., axis + 2]) - torch.maximum(one[..., axis], other[..., axis])
        ).relu()
        for axis in (0, 1)
    )
    return width * height


def iou(one: Tensor, other: Tensor) -> Tensor:
    shared = intersection(one, other)
    return shared / (area(one) + area(other) - shared).clamp(min=EPSILON)


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    """Faster R-CNN's deltas: the centre's shift in sides of the reference, and the log of the growth."""
    shift = (centres(boxes) - centres(references)) / sides(references)
    return torch.cat([shift, (sides(boxes) / sides(references)).log()], dim=-1)


def decode(deltas: Tensor, references: Tensor) -> Tensor:
    """The boxes that `encode` would give these deltas."""
    centre = centres(references) + deltas[..., :2] * sides(references)
    half = sides(references) * deltas[..., 2:].clamp(max=_MAX_LOG_GROWTH).exp() / 2
    return torch.cat([centre - half, centre + half], dim=-1)


def clip(boxes: Tensor, width: int, height: int) -> Tensor:
    """Cut boxes to the picture, leaving each at least a pixel wide and high so that `encode` can divide by it."""
    x0, y0, x1, y1 = boxes.nan_to_num().unbind(-1)
    x0, y0 = x0.clamp(0, width - 1), y0.clamp(0, height - 1)
    return torch.stack([x0, y0, x1.clamp(max=width).maximum(x0 + 1), y1.clamp(max=height).maximum(y0 + 1)], dim=-1)


def take(rows: Tensor, index: Tensor) -> Tensor:
    """For each picture, the entries `index` (N, S) of `rows` (N, R, C)."""
    return rows.gather(1, index[..., None].expand(-1, -1, rows.shape[-1]))


def unsuppressed(boxes: Tensor, max_iou: float) -> Tensor:
    """Non-maximum suppression of `boxes` (N, R, 4), which come best first, as a mask of those to keep.

    This is Cluster-NMS with a fixed number of rounds. It equals the greedy method except along chains of more
    overlaps than that, where it keeps a box too many, which does no harm among proposals.
    """
    covers = (iou(boxes[:, :, None], boxes[:, None]) > max_iou).triu(1).float()
    kept = torch.ones_like(covers[:, :1])
    for _ in range(_SUPPRESSION_ROUNDS):
        kept = (kept @ covers == 0).float()
    return kept[:, 0] > 0
