"""Matching anchors or proposals to the true lines, and sampling those that a loss is taken over."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lustrain.models.faster_rcnn.boxes import area, intersection, iou


class Truth(NamedTuple):
    """A batch's labels, padded to G slots for each picture. Empty slots hold a box too, so that all stays finite."""

    boxes: Tensor
    """(N, G, 4) in input pixels."""
    is_line: Tensor
    """(N, G)."""
    is_crowd: Tensor
    """(N, G)."""
    seeds: Tensor
    """(N,): the only source of randomness in sampling."""


class Samples(NamedTuple):
    """The candidates that a loss is taken over. Each field is (N, S), with the positives first."""

    chosen: Tensor
    """Their indices among the candidates."""
    slot: Tensor
    """The slot in `Truth` of the line that each overlaps most."""
    positive: Tensor
    used: Tensor
    """False where there were too few candidates."""

    def mean(self, losses: Tensor) -> Tensor:
        """Average `losses` (N, S) over each picture's used samples, and then over the pictures."""
        return ((losses * self.used).sum(dim=1) / self.used.sum(dim=1).clamp(min=1)).mean()

    def class_loss(self, logits: Tensor) -> Tensor:
        return self.mean(
            nn.functional.binary_cross_entropy_with_logits(logits, self.positive.float(), reduction="none")
        )


def sample(
    candidates: Tensor,
    valid: Tensor | None,
    truth: Truth,
    *,
    ious: tuple[float, float],
    count: int,
    positives: int,
    best_too: bool,
) -> Samples:
    """Draw `count` of each picture's `candidates` (N or 1, R, 4): up to `positives` positives, then negatives.

    A positive has an IoU of `ious[1]` or more with some line, and a negative has less than `ious[0]` with every line.
    With `best_too`, each line's best candidates are positive however poorly they fit.
    """
    lines, others = truth.boxes[:, :, None], candidates[:, None]
    overlaps = iou(lines, others) * truth.is_line[..., None]
    best, slot = overlaps.max(dim=1)
    positive = best >= max(ious[1], 1e-6)
    if best_too:
        positive |= ((overlaps == overlaps.amax(dim=2, keepdim=True)) & (overlaps > 0)).any(dim=1)
    in_crowd = ((intersection(lines, others) > area(others) / 2) & truth.is_crowd[..., None]).any(dim=1)
    negative = (best < ious[0]) & ~positive & ~in_crowd
    if valid is not None:
        positive, negative = positive & valid, negative & valid
    total = candidates.shape[1]
    luck = _uniform(truth.seeds, total)
    cutoff = (luck * positive).topk(min(positives, total), dim=1).values[:, -1:]
    rank = torch.where(positive & (luck >= cutoff), luck + 1, luck * negative)
    ranks, index = rank.topk(min(count, total), dim=1)
    return Samples(index, slot.gather(1, index), ranks > 1, ranks > 0)


def _uniform(seeds: Tensor, count: int) -> Tensor:
    """Uniform numbers (N, count) in (0, 1). A hash gives the same on any device, with no generator to save."""
    bits = seeds[:, None] + torch.arange(count, device=seeds.device)
    for _ in range(3):
        bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return ((bits >> 10) + 1) / (2**22 + 1)
