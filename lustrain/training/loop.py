"""The training loop of both stages."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lusdata.display import progress
from lusdata.errors import LusError
from lustrain.models.tensors import encode_tensors, read_tensors
from lustrain.runs.folder import CHECKPOINT, RunFolder
from lustrain.training.loader import load_batches
from lustrain.training.metrics import MetricsLog
from lustrain.training.optimiser import rate_factor
from lustrain.training.stopping import RunStoppedError, stop_requests
from lustrain.training.stopwatch import Stopwatch
from lustrain.training.trainer import Trainer

_SETTLE_STEPS = 25
"""The host waits for the device, checks that all is finite and logs only this often."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    recent: dict[str, float]
    """The last steps' mean metrics, on rank 0."""
    speed: dict[str, Any]
    """Of this sitting. Its rates leave out the first steps, which tune kernels, and the reviews."""


class Loop:
    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self._trainer, self._folder = trainer, folder
        self._settings, self._ranks = trainer.settings, trainer.ranks
        self._first = self._restore() if folder.resumable else 0
        self._metrics = MetricsLog(folder, self._first) if self._ranks.leads else None
        self._pending: list[Tensor] = []
        self._saved_at = time.monotonic()
        self._clock = Stopwatch(self._first)
        # A step that fails leaves the live state half changed, so checkpoints are written from this copy.
        self._sound = {name: tensor.clone() for name, tensor in trainer.state().items()} if self._ranks.leads else {}
        self._sound_step = self._first

    def run(self, workers: int) -> Outcome:
        steps = range(self._first, self._settings.total_steps)
        try:
            with stop_requests() as requested:
                self._train(steps, workers, requested)
        except (RuntimeError, MemoryError) as error:
            if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate" in str(error):
                advice = f"--resume --set batch_size={max(1, self._settings.batch_size // 2)}"
                raise self._failure(
                    f"The {self._ranks.device.type.upper()} device ran out of memory", advice
                ) from error
            if self._ranks.count > 1:  # Most often another rank has ended, and the exchange with it failed.
                raise self._failure(f"Rank {self._ranks.rank} failed: {error}", "--resume") from error
            raise
        self._save(draw=True)
        graph = self._trainer.graph
        speed = self._clock.report(self._settings.batch_size) | {"cuda_graph": bool(graph and graph.replaying)}
        return Outcome(self._metrics.recent() if self._metrics else {}, speed)

    def _train(self, steps: range, workers: int, requested: Callable[[], int]) -> None:
        total, reviews, device = steps.stop, self._settings.reviews, self._ranks.device
        with (
            closing(load_batches(self._trainer.task.draw, steps, workers=workers, device=device)) as batches,
            progress(f"Training {self._folder.path.name}", len(steps), show=self._ranks.leads) as advance,
        ):
            for step in steps:
                asked = time.monotonic()
                batch = next(batches)
                # While a GPU still has work queued, the host's wait costs nothing.
                if device.type == "cpu" or torch.cuda.current_stream().query():
                    self._clock.waited(time.monotonic() - asked)
                self._pending.append(self._trainer.step(step, batch))
                advance(1)
                done = step + 1
                review = done * reviews // total > step * reviews // total
                settle = review or done % _SETTLE_STEPS == 0
                # GPUs agree to stop only when they settle, since agreeing makes the host wait for them.
                may_stop = done < total and (settle or device.type == "cpu" or self._ranks.count == 1)
                stop = self._ranks.greatest(requested()) if may_stop else 0
                if settle or stop:
                    self._settle(done, review=review)
                if stop:
                    raise self._stopped(done, stop)
                if settle and done < total and time.monotonic() - self._saved_at >= self._settings.checkpoint_seconds:
                    self._save(draw=False)
        if stop := self._ranks.greatest(requested()):
            raise self._stopped(total, stop)

    def _settle(self, done: int, *, review: bool) -> None:
        values = self._ranks.average_(torch.stack(self._pending))
        self._pending = []
        for module in self._trainer.task.model.modules():
            if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                for statistic in module.buffers():
                    self._ranks.copy_from_leader_(statistic)
        floats = [tensor for tensor in self._trainer.task.model.state_dict().values() if tensor.is_floating_point()]
        if not (values.isfinite().all() and torch.nn.utils.get_total_norm(floats).isfinite()):
            advice = f"--resume --set learning_rate={self._settings.learning_rate / 4:g}"
            advice += "" if self._settings.precision == "float32" else " or --set precision=float32"
            raise self._failure(f"The loss or the weights stopped being finite by step {done}", advice)
        if self._metrics is None:
            return
        rows = {
            step + 1: dict(zip(self._trainer.metric_names, row, strict=True))
            | {"learning_rate": self._settings.learning_rate * rate_factor(self._settings, step)}
            for step, row in enumerate(values.tolist(), done - len(values))
        }
        self._metrics.add(rows)
        self._clock.reached(done)
        if review:
            with self._clock.paused():
                self._review(done, self._metrics)
        for name, tensor in self._trainer.state().items():
            self._sound[name].copy_(tensor)
        self._sound_step = done

    def _review(self, done: int, metrics: MetricsLog) -> None:
        recent, total = metrics.recent(), self._settings.total_steps
        found = self._trainer.task.review(recent)
        metrics.add({done: found})
        left = self._clock.time_left(total)
        shown = ", ".join(
            f"{name.removeprefix('review/').replace('/', ' ')} {value:.3f}" for name, value in found.items()
        )
        _log.info("Step %d of %d: loss %.3f%s, %s left", done, total, recent["loss"], shown and f", {shown}", left)

    def _save(self, *, draw: bool) -> None:
        if self._metrics is not None:
            # The metrics go first: on resuming, rows beyond the checkpoint are dropped, but none can be made up.
            self._metrics.save()
            self._folder.write(CHECKPOINT, encode_tensors(self._sound | {"step": torch.tensor(self._sound_step)}))
            if draw:
                self._metrics.draw()
        self._saved_at = time.monotonic()

    def _restore(self) -> int:
        stored = read_tensors(self._folder.path / CHECKPOINT)
        try:
            self._trainer.restore(stored)
            step = int(stored["step"])
        except (KeyError, RuntimeError) as error:
            raise LusError(f"The checkpoint in {self._folder.path} does not fit this run. Pass --overwrite.") from error
        if self._ranks.leads:
            _log.info("Resuming from step %d", step)
        return step

    def _stopped(self, done: int, signal_number: int) -> RunStoppedError:
        self._save(draw=False)
        total = self._settings.total_steps
        return RunStoppedError(
            f"Stopped at step {done} of {total}, with a checkpoint. Run the same command to go on.", signal_number
        )

    def _failure(self, what: str, advice: str) -> LusError:
        self._save(draw=False)
        return LusError(
            f"{what}. {self._folder.path / CHECKPOINT} holds the last sound state. Go on from it with {advice}."
        )
