"""One step of DetCo, top to bottom."""

import copy

import torch
from torch import Tensor, nn

from lustrain.models.backbone import Backbone
from lustrain.models.detco.loss import GLOBAL, detco_loss
from lustrain.models.detco.views import cut
from lustrain.models.hardware import full_precision
from lustrain.models.ranks import Ranks
from lustrain.models.tensors import Batch
from lustrain.runs.stage_settings import PATCHES, PretrainSettings


class DetCo(nn.Module):
    """A query encoder that is trained, a key encoder that follows it, and queues of earlier keys as negatives."""

    level_weights: Tensor

    def __init__(self, backbone: Backbone, settings: PretrainSettings, ranks: Ranks) -> None:
        super().__init__()
        self._settings, self._ranks = settings, ranks
        self.query_encoder = Encoder(backbone, settings, ranks.sub_batches_here(settings.sub_batches))
        self.key_encoder = copy.deepcopy(self.query_encoder).requires_grad_(False)
        self.queues = Queues(settings.queue_size, settings.embedding_size)
        self.register_buffer("level_weights", torch.tensor(settings.level_weights), persistent=False)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """The loss and each level's metrics, for a batch as `ViewSampler.draw` gives it."""
        rows = self._ranks.share(self._settings.batch_size)
        with torch.no_grad():
            self._move_key_encoder()
            # The keys come shuffled over all ranks and sub-batches, so BatchNorm cannot tell which query is theirs.
            keys = self._ranks.gather(self.key_encoder(*self._views(batch, "key")))
            keys = keys.index_select(0, batch["key_places"])
        queries = self.query_encoder(*self._views(batch, "query"))
        with full_precision(queries):
            left_out = None if self._settings.same_clip_negatives else batch["clips"][rows, None] == self.queues.clips
            loss, losses, accuracies = detco_loss(
                queries, keys[rows], self.queues.snapshot(), left_out, self.level_weights, self._settings.temperature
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


class Encoder(nn.Module):
    """A backbone with a global and a local head on each of its four levels."""

    def __init__(self, backbone: Backbone, settings: PretrainSettings, sub_batches: int) -> None:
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
    # Unless the outputs are centred, a short run lowers its loss by moving all frames' vectors away from the queue.
    return nn.Sequential(
        nn.Linear(inputs, hidden, bias=False),
        nn.BatchNorm1d(hidden),
        nn.ReLU(),
        nn.Linear(hidden, outputs, bias=False),
        nn.BatchNorm1d(outputs, affine=False),
    )


class Queues(nn.Module):
    """DetCo's eight queues as one ring of shape (K, 2, 4, D), filled at first with unit noise."""

    keys: Tensor
    clips: Tensor
    """The clip that each entry came from, or -1 for noise."""
    oldest: Tensor

    def __init__(self, size: int, embedding_size: int) -> None:
        super().__init__()
        # Stored flat, since a buffer of four dimensions would be taken for pictures and made channels last.
        noise = nn.functional.normalize(torch.randn(size, 8, embedding_size), dim=-1)
        self.register_buffer("keys", noise)
        self.register_buffer("clips", torch.full((size,), -1))
        self.register_buffer("oldest", torch.tensor(0))

    def snapshot(self) -> Tensor:
        """A copy, which the backward pass can still read after `push`."""
        return torch.unflatten(self.keys.clone(), 1, (2, 4))

    def push(self, keys: Tensor, clips: Tensor) -> None:
        """Put these keys in the place of the oldest ones."""
        places = (self.oldest + torch.arange(len(keys), device=keys.device)) % len(self.keys)
        self.keys.index_copy_(0, places, keys.flatten(1, 2))
        self.clips.index_copy_(0, places, clips)
        self.oldest.add_(len(keys)).remainder_(len(self.keys))
