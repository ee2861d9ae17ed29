"""A trained detector as an ONNX graph that takes one picture to its boxes, scores and masks."""

import copy
import io
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from lustrain.models.faster_rcnn.model import Detector
from lustrain.models.faster_rcnn.pyramid import POINTS, Pooler

_OPSET = 17


def trace(model: Detector) -> bytes:
    """The graph's inputs are `picture` and `masks_from`, and its outputs are those of `Detector.suppress`.

    This uses the TorchScript exporter, since the newer one needs another package and takes many times as long.
    """
    model = copy.deepcopy(model).cpu().float().eval()
    model.pooler = _RoiAlign(model.settings)
    width, height = model.input_size
    example = torch.zeros(height, width, dtype=torch.uint8), torch.tensor(0.0, dtype=torch.float64)
    outputs = ["boxes", "scores", "masks"][: 2 + model.settings.masks]
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _OnePicture(model).eval(),
            example,
            file,  # type: ignore[arg-type]
            input_names=["picture", "masks_from"],
            output_names=outputs,
            dynamic_axes={name: {0: f"{name}_count"} for name in outputs},
            opset_version=_OPSET,
            dynamo=False,
        )
    return file.getvalue()


class _OnePicture(nn.Module):
    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model

    def forward(self, picture: Tensor, masks_from: Tensor) -> list[Tensor]:
        boxes, scores, table = self.model.candidates(picture[None])
        return self.model.suppress(boxes[0], scores[0], table, masks_from)


class _RoiAlign(Pooler):
    """The same pooling by ONNX's own operator, which has no counterpart of the look-up that training uses."""

    def table(self, features: list[Tensor]) -> Any:
        return features

    def forward(self, table: Any, boxes: Tensor, size: int) -> Tensor:
        levels = self.level_of(boxes[0])
        rois = torch.cat([torch.zeros_like(boxes[0, :, :1]), boxes[0]], dim=1)
        rows, pooled = [], []
        for level, stride in enumerate(self.levels[:, 0].tolist()):
            rows.append((levels == level).nonzero().squeeze(1))
            pooled.append(roi_align(table[level], rois[rows[-1]], size, 1 / stride, POINTS, aligned=True))
        return torch.cat(pooled)[torch.cat(rows).argsort()].permute(0, 2, 3, 1)
