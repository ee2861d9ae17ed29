"""The optimiser, its schedule and loss scaling, over parameters that lie in a few flat buffers.

Flat buffers make clearing, exchanging, clipping and applying gradients a handful of kernels, and give gradients the
fixed addresses that a CUDA graph needs. `DistributedDataParallel` would not do: it regroups the gradients after its
first step, so on three ranks or more a resumed run adds them in another order than an unbroken one.
"""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from lustrain.models.ranks import Ranks
from lustrain.runs.settings import Settings

_ALIGNMENT = 64
"""In elements: convolution kernels are fastest on weights that start at a round address."""


def rate_factor(settings: Settings, step: int) -> float:
    """A linear warm-up, times a half cosine or tenfold drops at 2/3 and 8/9 of the run."""
    total = settings.total_steps
    warm = min(1.0, (step + 1) / max(1.0, settings.warmup * total))
    if settings.schedule == "cosine":
        return warm * (1 + math.cos(math.pi * step / total)) / 2
    return warm * 0.1 ** ((3 * step >= 2 * total) + (9 * step >= 8 * total))


class Optimiser:
    """SGD or AdamW, with a rate of its own for the backbone, on gradients that are averaged over the ranks."""

    def __init__(self, model: nn.Module, settings: Settings, ranks: Ranks) -> None:
        self._settings, self._ranks = settings, ranks
        # One buffer for each answer to: is it in the backbone, and is it a matrix?
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = defaultdict(list)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                groups["backbone" in name.split("."), parameter.ndim > 1].append(parameter)
        self._buffers = [_flatten(parameters) for parameters in groups.values()]
        self._rates = [settings.learning_rate * (settings.backbone_rate if inside else 1) for inside, _ in groups]
        # The paper's SGD decays everything; AdamW's much stronger decay spares biases and norms.
        options = [
            {"params": [flat], "weight_decay": settings.weight_decay if matrix or settings.optimiser == "sgd" else 0.0}
            for flat, (_, matrix) in zip(self._buffers, groups, strict=True)
        ]
        self._inner: torch.optim.Optimizer
        # State is made here and not at the first step, so that a checkpoint can simply be copied into it.
        if settings.optimiser == "sgd":
            self._inner = torch.optim.SGD(options, lr=settings.learning_rate, momentum=0.9, fused=True)
            for flat in self._buffers:
                self._inner.state[flat] = {"momentum_buffer": torch.zeros_like(flat)}
        else:
            self._inner = torch.optim.AdamW(options, lr=settings.learning_rate, fused=True)
            for flat in self._buffers:
                moments = {name: torch.zeros_like(flat) for name in ("exp_avg", "exp_avg_sq")}
                self._inner.state[flat] = {"step": flat.new_zeros(()), **moments}
        self._scaler = torch.amp.GradScaler(ranks.device.type, 2.0**12, enabled=settings.precision == "float16")

    def backward(self, loss: Tensor) -> None:
        for gradient in self._gradients():
            gradient.zero_()
        self._scaler.scale(loss).backward()

    def step(self, step: int) -> None:
        for gradient in self._gradients():
            self._ranks.average_(gradient)
        for group, rate in zip(self._inner.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor(self._settings, step)
        if self._settings.max_gradient_norm:
            self._scaler.unscale_(self._inner)
            nn.utils.clip_grad_norm_(self._buffers, self._settings.max_gradient_norm)
        self._scaler.step(self._inner)
        self._scaler.update()

    def state(self) -> dict[str, Tensor]:
        """The live moments, and the loss scale as it stands."""
        scaler = self._scaler.state_dict()
        return {"loss_scale": torch.tensor([scaler.get("scale", 0.0), scaler.get("_growth_tracker", 0.0)])} | {
            f"{number}.{name}": tensor
            for number, flat in enumerate(self._buffers)
            for name, tensor in self._inner.state[flat].items()
        }

    def restore_loss_scale(self, stored: Tensor) -> None:
        scale, good_steps = stored.tolist()
        if scale:
            self._scaler.load_state_dict(
                self._scaler.state_dict() | {"scale": scale, "_growth_tracker": int(good_steps)}
            )

    def _gradients(self) -> list[Tensor]:
        return [flat.grad for flat in self._buffers if flat.grad is not None]


def _flatten(parameters: list[nn.Parameter]) -> Tensor:
    """Move parameters and their gradients into one buffer each, keeping their memory formats."""
    sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in parameters]
    flat = torch.zeros(sum(sizes), device=parameters[0].device)
    flat.grad = torch.zeros_like(flat)
    offset = 0
    for parameter, size in zip(parameters, sizes, strict=True):
        layout = (parameter.shape, parameter.stride(), offset)
        parameter.data = flat.as_strided(*layout).copy_(parameter.detach())
        parameter.grad = flat.grad.as_strided(*layout)
        offset += size
    return flat
