"""The losses for box regression: Eq. 9 of the paper, and the two that it is compared with."""

import torch
from torch import Tensor, nn

from lustrain.models.faster_rcnn.boxes import EPSILON, centres, decode, encode, iou, sides
from lustrain.runs.stage_settings import FinetuneSettings


def eiou_loss(boxes: Tensor, true: Tensor) -> Tensor:
    """The paper's EIoU: `1 - IoU + (dx² + dy²) / (cw² + ch²) + (w - w_true)² / cw² + (h - h_true)² / ch²`.

    (dx, dy) lies between the centres, and cw and ch are the sides of the smallest box around both.
    """
    enclosing = torch.maximum(boxes[..., 2:], true[..., 2:]) - torch.minimum(boxes[..., :2], true[..., :2])
    squares = enclosing.square().clamp(min=EPSILON)
    distance = (centres(boxes) - centres(true)).square().sum(dim=-1) / squares.sum(dim=-1)
    shape = ((sides(boxes) - sides(true)).square() / squares).sum(dim=-1)
    return 1 - iou(boxes, true) + distance + shape


def box_loss(outputs: Tensor, references: Tensor, true: Tensor, units: Tensor, settings: FinetuneSettings) -> Tensor:
    """Each box's loss, for a regressor whose `outputs` are deltas in `units`. The IoU losses see decoded boxes."""
    if settings.box_loss == "smooth_l1":
        target = encode(true, references) / units
        return nn.functional.smooth_l1_loss(outputs, target, beta=1 / 9, reduction="none").sum(dim=-1)
    boxes = decode(outputs * units, references)
    return settings.iou_loss_weight * (eiou_loss(boxes, true) if settings.box_loss == "eiou" else 1 - iou(boxes, true))
