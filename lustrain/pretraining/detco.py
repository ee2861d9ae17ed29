"""One step of DetCo, top to bottom."""

import copy

import torch
from torch import Tensor, nn

from lustrain.backbones.resnet import ResNet
from lustrain.backbones.trimming import trim_kernels
from lustrain.data.loader import Batch
from lustrain.pretraining.encoder import Encoder
from lustrain.pretraining.loss import GLOBAL, detco_loss
from lustrain.pretraining.queues import Queues
from lustrain.pretraining.settings import PretrainSettings
from lustrain.pretraining.views import cut
from lustrain.runs.hardware import full_precision
from lustrain.runs.ranks import Ranks


class DetCo(nn.Module):
    level_weights: Tensor

    def __init__(self, backbone: ResNet, settings: PretrainSettings, ranks: Ranks) -> None:
        super().__init__()
        self._settings, self._ranks = settings, ranks
        trim_kernels(backbone)
        self.query_encoder = Encoder(backbone, settings, ranks.own_sub_batches(settings.sub_batches))
        self.key_encoder = copy.deepcopy(self.query_encoder).requires_grad_(False)
        self.queues = Queues(settings.queue_size, settings.embedding_size)
        self.register_buffer("level_weights", torch.tensor(settings.level_weights), persistent=False)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """`batch` is as `Sampler.draw` gives it."""
        own = self._ranks.share(self._settings.batch_size)
        with torch.no_grad():
            self._move_key_encoder()
            # The keys come shuffled over all ranks and sub-batches, so batch statistics cannot betray a pair.
            keys = self._ranks.gather(self.key_encoder(*self._views(batch, "key")))
            keys = keys.index_select(0, batch["key_places"])
        queries = self.query_encoder(*self._views(batch, "query"))
        with full_precision(queries):
            left_out = None if self._settings.same_clip_negatives else batch["clips"][own, None] == self.queues.clips
            loss, losses, accuracies = detco_loss(
                queries, keys[own], self.queues.snapshot(), left_out, self.level_weights, self._settings.temperature
            )
            self.queues.push(keys, batch["clips"])
            spreads = _spread(keys[:, GLOBAL])
        by_level = {"level_loss": losses, "accuracy": accuracies, "spread": spreads}
        return {"loss": loss} | {
            f"{name}/layer{level}": value for name, values in by_level.items() for level, value in enumerate(values, 1)
        }

    def _move_key_encoder(self) -> None:
        """`key = m * key + (1 - m) * query`, for parameters but not BatchNorm's statistics."""
        keys, queries = list(self.key_encoder.parameters()), list(self.query_encoder.parameters())
        torch._foreach_lerp_([*keys], [*queries], 1 - self._settings.key_momentum)

    def _views(self, batch: Batch, side: str) -> tuple[Tensor, Tensor]:
        pictures = batch[f"{side}_pictures"]
        return (
            cut(pictures, batch[f"{side}_global_windows"], batch[f"{side}_global_tone"], self._settings.view_size),
            cut(pictures, batch[f"{side}_jigsaw_windows"], batch[f"{side}_jigsaw_tone"], self._settings.patch_size),
        )


def _spread(vectors: Tensor) -> Tensor:
    """For each level of (N, levels, D), the root mean square sine between two frames' unit vectors."""
    sines = 1 - torch.einsum("nld,mld->lnm", vectors, vectors).square()
    return (sines.sum(dim=(1, 2)) / max(1, len(vectors) * (len(vectors) - 1))).relu().sqrt()
