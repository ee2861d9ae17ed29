"""One training step, and the state that it changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from lustrain.models.backbone import Backbone
from lustrain.models.convolutions import speed_up_convolutions
from lustrain.models.hardware import autocast, free_bytes, place
from lustrain.models.ranks import Ranks
from lustrain.models.tensors import Batch
from lustrain.runs.folder import RunFolder
from lustrain.runs.provenance import FinetuneSummary, PretrainSummary
from lustrain.runs.settings import Settings
from lustrain.training.batches import Arrays
from lustrain.training.cuda_graph import CudaGraphStep
from lustrain.training.optimiser import Optimiser

_HEADROOM = 1.5
"""A step also needs memory for the heads, the gradients of activations and the convolutions' scratch space."""


class Task(ABC):
    """The part of training that differs between the stages. `recent` is the mean of the latest steps' metrics."""

    model: nn.Module
    """Maps a batch to named scalars, `loss` among them."""
    draw: Callable[[int], Arrays]
    """Gives this rank's part of a step's batch, in the same shapes at every step. It is called on any thread."""
    kept: Mapping[str, Tensor]
    """Further tensors for the checkpoint, which only `review` changes, and in place."""

    @abstractmethod
    def review(self, done: int, recent: Mapping[str, float]) -> dict[str, float]:
        """Judge the model after `done` steps, and return further metrics."""

    @abstractmethod
    def finish(self, recent: Mapping[str, float], folder: RunFolder) -> tuple[bytes, PretrainSummary | FinetuneSummary]:
        """Write any files that only this stage has, and return the contents of the weights file and the summary."""


class Trainer:
    """A task's model on its device, with the optimiser."""

    def __init__(self, task: Task, settings: Settings, ranks: Ranks) -> None:
        self.task, self.settings, self.ranks = task, settings, ranks
        self.metric_names: list[str] = []
        place(task.model.train(), ranks.device)
        speed_up_convolutions(task.model)
        self._optimiser = Optimiser(task.model, settings, ranks)
        backbones = [module for module in task.model.modules() if isinstance(module, Backbone)]
        self.recomputes = not self._step_fits(backbones) if settings.recompute == "auto" else settings.recompute
        for backbone in backbones:
            if self.recomputes:
                backbone.recompute()
            elif settings.compile:
                backbone.compile(dynamic=False)
        # Exchanges between ranks and some deterministic kernels cannot be recorded safely.
        recordable = settings.cuda_graphs and ranks.device.type == "cuda" and ranks.count == 1 and not settings.strict
        self.graph = CudaGraphStep(self._forward_and_backward, ranks.device) if recordable else None

    def step(self, step: int, batch: Batch) -> Tensor:
        """Learn from a batch that lies on the host. Returns `metric_names`' values without waiting for the device."""
        if self.graph:
            metrics = self.graph(batch)
        else:
            # Only CUDA keeps a batch alive until it has been copied.
            device = self.ranks.device
            on_device = {name: part.to(device, non_blocking=device.type == "cuda") for name, part in batch.items()}
            metrics = self._forward_and_backward(on_device)
        self._optimiser.step(step)
        return metrics

    def state(self) -> dict[str, Tensor]:
        """Everything that later steps depend on. These are the live tensors, not copies."""
        parts = {"model": self.task.model.state_dict(), "optimiser": self._optimiser.state(), "kept": self.task.kept}
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def restore(self, stored: Mapping[str, Tensor]) -> None:
        """Go back to what `state` once gave."""
        for name, tensor in self.state().items():
            tensor.copy_(stored[name])
        self._optimiser.restore_loss_scale(stored["optimiser.loss_scale"])

    def _step_fits(self, backbones: list[Backbone]) -> bool:
        """Whether a step's activations and a copy of the state fit in the device's free memory.

        Trying it would not tell: Windows and macOS lend a GPU the host's memory, and the step merely crawls.
        """
        if self.ranks.device.type == "cpu":
            return True
        pixels = self.settings.batch_size // self.ranks.count * self.settings.pixels_per_frame
        numbers = pixels * sum(backbone.activations_per_pixel() for backbone in backbones)
        activation_bytes = numbers * (4 if self.settings.precision == "float32" else 2)
        state_bytes = sum(tensor.nbytes for tensor in self.state().values())
        return _HEADROOM * activation_bytes + state_bytes <= free_bytes(self.ranks.device)

    def _forward_and_backward(self, batch: Batch) -> Tensor:
        with autocast(self.ranks.device, self.settings.precision):
            metrics: dict[str, Tensor] = self.task.model(batch)
        self._optimiser.backward(metrics["loss"])
        self.metric_names = list(metrics)
        return torch.stack([value.detach().float() for value in metrics.values()])
