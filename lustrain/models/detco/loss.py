"""DetCo's twelve InfoNCE terms: Eq. 1 to 4 of the paper."""

import torch
from torch import Tensor

GLOBAL, LOCAL = 0, 1


def info_nce(
    queries: Tensor, keys: Tensor, queue: Tensor, left_out: Tensor | None, temperature: float
) -> tuple[Tensor, Tensor]:
    """`-log(exp(q.k+ / t) / sum(exp(q.k / t)))`, and how often the positive wins: each a mean for each level.

    `queries` and `keys` are (N, levels, D), `queue` is (K, levels, D), and `left_out` (N, K) marks the queue's
    entries that are no negatives for a query.
    """
    queries = queries / temperature
    positive = (queries * keys).sum(dim=-1).T
    negatives = torch.einsum("nld,kld->lnk", queries, queue)
    if left_out is not None:
        negatives = negatives.masked_fill(left_out, -torch.inf)
    logits = torch.cat([positive[..., None], negatives], dim=-1)
    wins = positive > negatives.amax(dim=-1)
    return -logits.log_softmax(dim=-1)[..., 0].mean(dim=1), wins.float().mean(dim=1)


def detco_loss(
    queries: Tensor, keys: Tensor, queue: Tensor, left_out: Tensor | None, level_weights: Tensor, temperature: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Eq. 1, `sum(w * (global-global + local-local + global-local))`, then each level's loss and accuracy.

    `queries`, `keys` and `queue` are (rows, 2, levels, D), global then local.
    """
    terms = [
        info_nce(queries[:, query], keys[:, key], queue[:, key], left_out, temperature)
        for query, key in ((GLOBAL, GLOBAL), (LOCAL, LOCAL), (LOCAL, GLOBAL))
    ]
    losses, accuracies = (torch.stack(part) for part in zip(*terms, strict=True))
    by_level = losses.sum(dim=0)
    return (level_weights * by_level).sum(), by_level, accuracies.mean(dim=0)
