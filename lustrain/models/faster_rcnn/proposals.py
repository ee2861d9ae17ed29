"""The region proposal network."""

import torch
from torch import Tensor, nn

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH
from lustrain.models.faster_rcnn.box_losses import box_loss
from lustrain.models.faster_rcnn.boxes import clip, decode, take, unsuppressed
from lustrain.models.faster_rcnn.pyramid import level_shape
from lustrain.models.faster_rcnn.samples import Truth, sample
from lustrain.runs.stage_settings import FinetuneSettings

_NMS_IOU = 0.7


def anchor_boxes(settings: FinetuneSettings) -> Tensor:
    """All anchors (A, 4) in input pixels, by level, row, column and shape. The settings give frame pixels."""
    scale = torch.tensor([settings.input_width / FRAME_WIDTH, settings.input_height / FRAME_HEIGHT])
    levels = []
    for stride, sizes in zip(settings.strides, settings.anchor_sizes, strict=True):
        shapes = [(size / ratio**0.5, size * ratio**0.5) for size in sizes for ratio in settings.anchor_ratios]
        half = torch.tensor(shapes) * scale / 2
        cells = torch.cartesian_prod(*map(torch.arange, level_shape(settings, stride))).flip(-1)
        centres = (cells[:, None] + 0.5) * stride
        levels.append(torch.cat([centres - half, centres + half], dim=-1).flatten(0, 1))
    return torch.cat(levels)


class ProposalNetwork(nn.Module):
    """The first stage: scores and refines every anchor, and proposes the best of them."""

    anchors: Tensor
    units: Tensor

    def __init__(self, settings: FinetuneSettings) -> None:
        super().__init__()
        self._settings = settings
        width, shapes = settings.pyramid_channels, len(settings.anchor_sizes[0]) * len(settings.anchor_ratios)
        self.hidden = nn.Conv2d(width, width, 3, padding=1)
        self.classifier = nn.Conv2d(width, shapes, 1)
        self.regressor = nn.Conv2d(width, 4 * shapes, 1)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.01 if parameter.ndim > 1 else 0)
        self.register_buffer("anchors", anchor_boxes(settings)[None], persistent=False)
        self.register_buffer("units", torch.ones(4), persistent=False)

    def forward(self, features: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Each anchor's logit (N, A) and deltas (N, A, 4), in float32."""
        hidden = [self.hidden(level).relu_() for level in features]
        logits, deltas = (
            torch.cat([layer(level).permute(0, 2, 3, 1).flatten(1) for level in hidden], dim=1).float()
            for layer in (self.classifier, self.regressor)
        )
        return logits, deltas.unflatten(1, (-1, 4))

    def losses(self, logits: Tensor, deltas: Tensor, truth: Truth) -> dict[str, Tensor]:
        """This stage's class loss and box loss, over a sample of the anchors."""
        count, ious = self._settings.anchor_samples, self._settings.anchor_iou
        samples = sample(self.anchors, None, truth, ious=ious, count=count, positives=count // 2, best_too=True)
        true = take(truth.boxes, samples.slot)
        boxes = box_loss(
            take(deltas, samples.chosen), self.anchors[0][samples.chosen], true, self.units, self._settings
        )
        return {
            "proposal_class": samples.class_loss(logits.gather(1, samples.chosen)),
            "proposal_box": samples.mean(boxes * samples.positive),
        }

    @torch.no_grad()
    def propose(self, logits: Tensor, deltas: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The best `count` boxes (N, R, 4) of each picture, and which of them are real and not padding."""
        best = logits.topk(min(self._settings.candidates, logits.shape[1]), dim=1).indices
        boxes = decode(take(deltas, best), self.anchors[0][best])
        boxes = clip(boxes, self._settings.input_width, self._settings.input_height)
        kept = unsuppressed(boxes, _NMS_IOU)
        # The kept boxes come first, in their order. A stable sort would do, but ONNX has none.
        total = len(kept[0])
        places = torch.arange(total, device=kept.device) + ~kept * total
        order = places.topk(min(count, total), dim=1, largest=False).indices
        return take(boxes, order), kept.gather(1, order)
