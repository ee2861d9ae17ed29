"""The backbone with DetCo's eight heads."""

import torch
from torch import Tensor, nn

from lustrain.backbones.resnet import ResNet
from lustrain.pretraining.settings import PretrainSettings
from lustrain.pretraining.views import PATCHES


class Encoder(nn.Module):
    def __init__(self, backbone: ResNet, settings: PretrainSettings, sub_batches: int) -> None:
        super().__init__()
        self.backbone, self._sub_batches = backbone, sub_batches
        factor = settings.local_hidden_factor
        self.global_heads = nn.ModuleList(_head(width, width, settings) for width in backbone.channels)
        self.local_heads = nn.ModuleList(
            _head(PATCHES * width, factor * width, settings) for width in backbone.channels
        )

    def forward(self, views: Tensor, patches: Tensor) -> Tensor:
        """Unit vectors (N, 2, 4, D), global then local at each level, from N views and their 9N patches.

        Split BatchNorm: each sub-batch passes alone and is normalised by its own statistics, as on a GPU of its own.
        """
        parts = zip(views.chunk(self._sub_batches), patches.chunk(self._sub_batches), strict=True)
        return nn.functional.normalize(torch.cat([self._embed(*part) for part in parts]).float(), dim=-1)

    def _embed(self, views: Tensor, patches: Tensor) -> Tensor:
        embeddings = []
        for pictures, heads in ((views, self.global_heads), (patches, self.local_heads)):
            for head, level in zip(heads, self.backbone(pictures), strict=True):
                # With channels last in the shape as in memory, the gradient comes back in the convolutions' layout.
                pooled = level.permute(0, 2, 3, 1).mean(dim=(1, 2))
                embeddings.append(head(pooled.reshape(len(views), -1)))
        return torch.stack(embeddings, dim=1).view(len(views), 2, 4, -1)


def _head(inputs: int, hidden: int, settings: PretrainSettings) -> nn.Sequential:
    outputs = settings.embedding_size
    if not settings.head_norm:
        return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
    # Unless the outputs are centred, a short run beats the queue by moving all frames' vectors together.
    return nn.Sequential(
        nn.Linear(inputs, hidden, bias=False),
        nn.BatchNorm1d(hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs, bias=False),
        nn.BatchNorm1d(outputs, affine=False),
    )
