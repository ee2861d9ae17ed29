"""The feature pyramid, and pooling boxes from it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lustrain.models.backbone import STRIDES
from lustrain.models.faster_rcnn.boxes import area, sides
from lustrain.runs.stage_settings import FinetuneSettings

POINTS = 2
"""How many points RoIAlign samples along each side of a bin."""


def level_shape(settings: FinetuneSettings, stride: int) -> tuple[int, int]:
    """The rows and columns of the feature map with this stride."""
    return math.ceil(settings.input_height / stride), math.ceil(settings.input_width / stride)


class Pyramid(nn.Module):
    """Turns the backbone's outputs into one feature map for each of `strides`.

    torchvision's pyramid has an output for every input, where here a coarse level may only feed the finer ones.
    """

    def __init__(self, channels: Sequence[int], settings: FinetuneSettings) -> None:
        super().__init__()
        self._first, self._coarser = STRIDES.index(settings.strides[0]), 64 in settings.strides
        width = settings.pyramid_channels
        self.lateral = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels[self._first :])
        self.output = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for s in settings.strides if s in STRIDES)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_uniform_(layer.weight, a=1)
                nn.init.zeros_(layer.bias)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        merged = [lateral(level) for lateral, level in zip(self.lateral, features[self._first :], strict=True)]
        for level in reversed(range(len(merged) - 1)):
            # CUDA's autocast would interpolate in float32, and make every map after it float32 too.
            with torch.autocast(merged[level].device.type, enabled=False):
                merged[level] = merged[level] + nn.functional.interpolate(merged[level + 1], merged[level].shape[2:])
        levels = [output(level) for output, level in zip(self.output, merged, strict=False)]
        return [*levels, levels[-1][:, :, ::2, ::2]] if self._coarser else levels


class Pooler(nn.Module):
    """Multi-scale RoIAlign as one weighted look-up in a table of every level's pixels.

    Its values are those of torchvision's with `aligned=True` and two sampling points. But it need not sort the boxes
    by level, for which the host would wait, and its backward pass is fast on the CPU and can be deterministic on CUDA.
    """

    levels: Tensor
    """For each level: stride, rows, columns, and where it starts among a picture's pixels."""

    def __init__(self, settings: FinetuneSettings) -> None:
        super().__init__()
        levels, self._pixels = [], 0
        for stride in (stride for stride in settings.strides if stride in STRIDES):
            rows, columns = level_shape(settings, stride)
            levels.append((stride, rows, columns, self._pixels))
            self._pixels += rows * columns
        self._finest = settings.strides[0]
        self.register_buffer("levels", torch.tensor(levels), persistent=False)

    def level_of(self, boxes: Tensor) -> Tensor:
        """The level that each box is pooled from: stride 16 for a box of 224 pixels, as in the pyramid's paper."""
        level = torch.log2(area(boxes).sqrt() * (16 / 224 / self._finest) + 1e-6).floor()
        return level.long().clamp(0, len(self.levels) - 1)

    def table(self, features: list[Tensor]) -> Tensor:
        """Every pixel of every picture's levels as a row: (N * pixels, C)."""
        levels = [level.permute(0, 2, 3, 1).flatten(1, 2) for level in features[: len(self.levels)]]
        return torch.cat(levels, dim=1).flatten(0, 1).float()

    def forward(self, table: Tensor, boxes: Tensor, size: int) -> Tensor:
        """The features (N * R, size, size, C) under `boxes` (N, R, 4), which lie inside the picture."""
        stride, rows, columns, start = self.levels[self.level_of(boxes)].unbind(-1)
        start = start + torch.arange(len(boxes), device=boxes.device)[:, None] * self._pixels
        corner, extent = boxes[..., :2] / stride[..., None], sides(boxes) / stride[..., None]
        x, x_weights = _taps(corner[..., 0], extent[..., 0], columns, size)
        y, y_weights = _taps(corner[..., 1], extent[..., 1], rows, size)
        y = y * columns[..., None, None] + start[..., None, None]
        taps = (2 * POINTS) ** 2
        pixels = (y[:, :, :, None, :, None] + x[:, :, None, :, None, :]).reshape(-1, taps)
        weights = (y_weights[:, :, :, None, :, None] * x_weights[:, :, None, :, None, :]).reshape(-1, taps)
        pooled = nn.functional.embedding_bag(pixels, table, mode="sum", per_sample_weights=weights)
        return pooled.view(-1, size, size, table.shape[1])


def _taps(start: Tensor, extent: Tensor, length: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """Along one axis, the pixels (N, R, bins, 2 * points) that each bin interpolates between, and their weights."""
    steps = (torch.arange(bins * POINTS, device=start.device) + 0.5) / (bins * POINTS)
    last = length[..., None] - 1
    places = (start[..., None] + extent[..., None] * steps - 0.5).clamp(min=0).minimum(last)
    before, beyond = places.long(), places.frac()
    pixels = torch.stack([before, (before + 1).minimum(last)], dim=-1)
    weights = torch.stack([1 - beyond, beyond], dim=-1) / POINTS
    return pixels.view(*start.shape, bins, -1), weights.view(*start.shape, bins, -1)
