"""The backbone with DetCo's eight heads."""

import torch
from torch import Tensor, nn

from lustrain.backbones.resnet import ResNet, in_sub_batches
from lustrain.pretraining.settings import PretrainSettings
from lustrain.pretraining.views import PATCHES


class Encoder(nn.Module):
    def __init__(self, backbone: ResNet, settings: PretrainSettings, sub_batches: int) -> None:
        super().__init__()
        self.backbone, self.sub_batches = backbone, sub_batches
        size, factor = settings.embedding_size, settings.local_hidden_factor
        self.global_heads = nn.ModuleList(_head(width, width, size) for width in backbone.channels)
        self.local_heads = nn.ModuleList(_head(PATCHES * width, factor * width, size) for width in backbone.channels)

    def forward(self, views: Tensor, patches: Tensor) -> Tensor:
        """Unit vectors (N, 2, 4, D), global then local at each level, from N views and their 9N patches."""
        embeddings = []
        for pictures, heads in ((views, self.global_heads), (patches, self.local_heads)):
            levels = in_sub_batches(self._pooled, pictures, self.sub_batches)
            outputs = [head(level.reshape(len(views), -1)) for head, level in zip(heads, levels, strict=True)]
            embeddings.append(torch.stack(outputs, dim=1))
        return nn.functional.normalize(torch.stack(embeddings, dim=1).float(), dim=-1)

    def _pooled(self, pictures: Tensor) -> list[Tensor]:
        # With channels last in the shape as in memory, the gradient comes back in the layout of the convolutions.
        return [level.permute(0, 2, 3, 1).mean(dim=(1, 2)) for level in self.backbone(pictures)]


def _head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs))
