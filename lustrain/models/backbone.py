"""A ResNet for grey frames, with torchvision's blocks and parameter names."""

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from lustrain.runs.settings import Architecture, Settings

STRIDES = (4, 8, 16, 32)
"""Of layer1 to layer4, in input pixels."""

_LAYOUTS = {
    "resnet10_narrow": (BasicBlock, (1, 1, 1, 1), 32),
    "resnet18": (BasicBlock, (2, 2, 2, 2), 64),
    "resnet34": (BasicBlock, (3, 4, 6, 3), 64),
    "resnet50": (Bottleneck, (3, 4, 6, 3), 64),
}
_IMAGENET_MEAN, _IMAGENET_STD = 0.449, 0.226


class ResNet(nn.Module):
    """Maps pictures (N, 1, H, W) in 0..1 to the outputs of layer1 to layer4."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        block, depths, width = _LAYOUTS[architecture]
        self.conv1 = nn.Conv2d(1, width, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.channels: tuple[int, ...] = tuple(width * 2**level * block.expansion for level in range(4))
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            _layer(block, inputs, width * 2**level, depths[level], stride=2 if level else 1)
            for level, inputs in enumerate((width, *self.channels[:-1]))
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, pictures: Tensor) -> list[Tensor]:
        features = self.bn1(self.conv1((pictures - _IMAGENET_MEAN) / _IMAGENET_STD))
        # Pooling before the ReLU gives the same values as after it, on a quarter of the pixels.
        features = nn.functional.max_pool2d(features, 3, stride=2, padding=1).relu()
        levels = []
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4)[: len(self.channels)]:
            features = layer(features)
            levels.append(features)
        return levels

    def drop_layer4(self) -> None:
        """It holds most of the weights, and on a small picture layer3 already sees a whole B-line."""
        self.layer4, self.channels = nn.Sequential(), self.channels[:3]

    def freeze(self, stages: int) -> None:
        """Stop gradients to the first `stages` of: the stem, layer1, layer2... BatchNorm statistics still adapt."""
        parts: list[list[nn.Module]] = [[self.conv1, self.bn1], [self.layer1], [self.layer2], [self.layer3]]
        for part in parts[:stages]:
            for module in part:
                module.requires_grad_(False)


Backbone = ResNet
"""The type to name elsewhere. Rely only on calling it and on `channels`."""


def build_backbone(settings: Settings) -> Backbone:
    """The run's backbone with random weights, and already without its last level if the run does not use that."""
    backbone = ResNet(settings.architecture)
    if not settings.uses_layer4:
        backbone.drop_layer4()
    return backbone


def in_sub_batches(backbone: ResNet, pictures: Tensor, count: int) -> list[Tensor]:
    """Split BatchNorm: each of `count` equal parts is normalised by its own statistics, as on separate GPUs."""
    if count == 1:
        return list(backbone(pictures))
    return [torch.cat(parts) for parts in zip(*map(backbone, pictures.chunk(count)), strict=True)]


def _layer(block: type[BasicBlock | Bottleneck], inputs: int, width: int, depth: int, *, stride: int) -> nn.Sequential:
    outputs = width * block.expansion
    shortcut = None
    if stride != 1 or inputs != outputs:
        shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
    return nn.Sequential(block(inputs, width, stride, shortcut), *(block(outputs, width) for _ in range(depth - 1)))


class _Trimmed(nn.Conv2d):
    """A padded 3x3 convolution that becomes a matrix product where its output is a single pixel."""

    def forward(self, input: Tensor) -> Tensor:
        rows, columns = input.shape[2:]
        if max(rows, columns) > self.stride[0]:
            return super().forward(input)
        taps = self.weight[:, :, 1 : 1 + rows, 1 : 1 + columns]
        return nn.functional.linear(input.flatten(1), taps.flatten(1).contiguous())[:, :, None, None]


def trim_kernels(network: nn.Module) -> None:
    """Change how the network's 3x3 convolutions are computed, but not their weights or results."""
    for module in list(network.modules()):
        for name, old in module.named_children():
            if isinstance(old, nn.Conv2d) and old.kernel_size == (3, 3):
                new = _Trimmed(old.in_channels, old.out_channels, 3, old.stride[0], 1, bias=False, device="meta")
                new.weight = old.weight
                setattr(module, name, new)
