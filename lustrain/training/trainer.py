"""One training step, and the state that it changes."""

from collections.abc import Mapping
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from lustrain.models.backbone import ResNet
from lustrain.models.hardware import autocast
from lustrain.models.ranks import Ranks
from lustrain.models.tensors import Batch
from lustrain.runs.settings import Settings
from lustrain.training.graphs import Graphed
from lustrain.training.loader import Arrays
from lustrain.training.optimiser import Optimiser


class Task(Protocol):
    """What a stage gives the loop."""

    @property
    def model(self) -> nn.Module:
        """Maps a batch to named scalars, `loss` among them."""

    @property
    def kept(self) -> Mapping[str, Tensor]:
        """Further tensors for the checkpoint, changed in place and by `review` alone."""

    def draw(self, step: int) -> Arrays:
        """This rank's part of a step's batch, of the same shapes at every step. Called on any thread."""

    def review(self, recent: Mapping[str, float]) -> dict[str, float]:
        """Judge the model, given the means of the latest steps' metrics, and return further metrics."""

    def finish(self, recent: Mapping[str, float]) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
        """The weights to publish, and a summary for the provenance."""


class Trainer:
    def __init__(self, task: Task, settings: Settings, ranks: Ranks) -> None:
        self.task, self.settings, self.ranks = task, settings, ranks
        self.metric_names: list[str] = []
        task.model.to(ranks.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._optimiser = Optimiser(task.model, settings, ranks)
        if settings.compile:
            for module in task.model.modules():
                if isinstance(module, ResNet):
                    module.compile(dynamic=False)
        # Exchanges between ranks and some deterministic kernels cannot be recorded safely.
        graphs = settings.cuda_graphs and ranks.device.type == "cuda" and ranks.count == 1 and not settings.strict
        self.graph = Graphed(self._passes, ranks.device) if graphs else None

    def step(self, step: int, batch: Batch) -> Tensor:
        """Learn from a batch that lies on the host. Returns `metric_names`' values without waiting for the device."""
        if self.graph:
            metrics = self.graph(batch)
        else:
            metrics = self._passes(
                {name: part.to(self.ranks.device, non_blocking=True) for name, part in batch.items()}
            )
        self._optimiser.step(step)
        return metrics

    def state(self) -> dict[str, Tensor]:
        """Everything that later steps depend on. These are the live tensors, not copies."""
        parts = {"model": self.task.model.state_dict(), "optimiser": self._optimiser.state(), "kept": self.task.kept}
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def restore(self, stored: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(stored[name])
        self._optimiser.restore_loss_scale(stored["optimiser.loss_scale"])

    def _passes(self, batch: Batch) -> Tensor:
        with autocast(self.ranks.device, self.settings.precision):
            metrics: dict[str, Tensor] = self.task.model(batch)
        self._optimiser.backward(metrics["loss"])
        self.metric_names = list(metrics)
        return torch.stack([value.detach().float() for value in metrics.values()])
