"""The queues of earlier keys."""

import torch
from torch import Tensor, nn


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
        places = (self.oldest + torch.arange(len(keys), device=keys.device)) % len(self.keys)
        self.keys.index_copy_(0, places, keys.flatten(1, 2))
        self.clips.index_copy_(0, places, clips)
        self.oldest.add_(len(keys)).remainder_(len(self.keys))
