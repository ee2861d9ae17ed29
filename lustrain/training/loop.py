"""The training loop of both stages: stepping, checking, logging, checkpoints and stopping."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta

import torch
from torch import Tensor

from lusdata.advice import Advice, Option
from lusdata.display import progress
from lusdata.errors import LusError
from lustrain.models.hardware import is_out_of_memory
from lustrain.models.tensors import encode_tensors, read_tensors
from lustrain.runs.folder import CHECKPOINT, RunFolder
from lustrain.runs.provenance import Speed
from lustrain.training.batches import load_batches
from lustrain.training.metrics import MetricsLog
from lustrain.training.optimiser import rate_factor
from lustrain.training.processes import GO_ON, RunStoppedError, stop_requests
from lustrain.training.trainer import Trainer

_SYNC_STEPS = 25
"""The host waits for the device, checks that all is finite and logs only this often."""

_RESUME = Option("resume", True)

_log = logging.getLogger(__name__)


@dataclass
class _Stopwatch:
    """Rates are taken between the first mark and the last, so that they leave out the warming up."""

    began: float = field(default_factory=time.perf_counter)
    reviewing_seconds: float = 0.0
    waiting_seconds: float = 0.0
    marks: list[tuple[int, float, float]] = field(default_factory=list)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.began

    def mark(self, step: int) -> None:
        """Note the time at which the device has done this step."""
        self.marks[1:] = [(step, self.elapsed - self.reviewing_seconds, self.waiting_seconds)]

    def rates(self, batch_size: int) -> dict[str, float]:
        if len(self.marks) < 2:
            return {}
        steps, seconds, waited = (last - first for first, last in zip(*self.marks, strict=True))
        return {
            "frames_per_second": round(steps * batch_size / seconds, 2),
            "data_wait_share": round(waited / seconds, 4),
        }


class Loop:
    """Trains from the folder's checkpoint, or from the start, to the last step. Only rank 0 logs and saves."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self._trainer, self._folder = trainer, folder
        self._settings, self._ranks = trainer.settings, trainer.ranks
        self._first = self._restore() if folder.resumable else 0
        self._metrics = MetricsLog(folder, self._first) if self._ranks.leads else None
        self._unlogged: list[Tensor] = []
        self._clock, self._saved_at = _Stopwatch(), time.perf_counter()
        # A step that fails leaves the live state half changed, so checkpoints are written from this copy.
        # Where memory is short it lies on the host, which is slower.
        state = trainer.state() if self._ranks.leads else {}
        self._sound = {name: t.to("cpu" if trainer.recomputes else t.device, copy=True) for name, t in state.items()}
        self._sound_step = self._first

    def run(self, workers: int) -> tuple[dict[str, float], Speed]:
        """Train with this many loader threads. Returns the last steps' mean metrics, and the speed."""
        try:
            with stop_requests() as requested:
                self._train(workers, requested)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise self._out_of_memory() from error
            if self._ranks.count > 1:  # Most often another rank has ended, and the exchange with it failed.
                raise self._failure(f"Rank {self._ranks.rank} failed: {error}") from error
            raise
        self._save()
        if self._metrics:
            self._metrics.draw()
        replayed = bool(self._trainer.graph and self._trainer.graph.replaying)
        rates = self._clock.rates(self._settings.batch_size)
        speed = Speed(seconds=round(self._clock.elapsed, 1), **rates, cuda_graph=replayed)
        return self._metrics.recent() if self._metrics else {}, speed

    def _train(self, workers: int, requested: Callable[[], int]) -> None:
        total, reviews, device = self._settings.total_steps, self._settings.reviews, self._ranks.device
        steps = range(self._first, total)
        with (
            closing(load_batches(self._trainer.task.draw, steps, workers=workers, device=device)) as batches,
            progress(f"Training {self._folder.path.name}", len(steps), show=self._ranks.leads) as advance,
        ):
            for step in steps:
                asked = time.perf_counter()
                batch = next(batches)
                # While a GPU still has work queued, the host's wait costs nothing.
                if device.type != "cuda" or torch.cuda.current_stream().query():
                    self._clock.waiting_seconds += time.perf_counter() - asked
                self._unlogged.append(self._trainer.step(step, batch))
                advance(1)
                done = step + 1
                review = done * reviews // total > step * reviews // total
                sync = review or done % _SYNC_STEPS == 0
                # Several GPUs ask each other about a stop only when they sync, since asking makes the host wait.
                may_stop = done < total and (sync or device.type == "cpu" or self._ranks.count == 1)
                stop_signal = self._ranks.greatest(requested()) if may_stop else 0
                if sync or stop_signal:
                    self._sync(done, review=review)
                if stop_signal:
                    raise self._stopped(done, stop_signal)
                if sync and done < total and time.perf_counter() - self._saved_at >= self._settings.checkpoint_seconds:
                    self._save()
        if stop_signal := self._ranks.greatest(requested()):
            raise self._stopped(total, stop_signal)

    def _sync(self, done: int, *, review: bool) -> None:
        """Wait for the device, make the ranks equal, check and log the steps since last time, and copy the state."""
        values, model = self._ranks.average_(torch.stack(self._unlogged)), self._trainer.task.model
        self._unlogged = []
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                for statistic in module.buffers():
                    self._ranks.copy_from_leader_(statistic)
        floats = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
        if not (values.isfinite().all() and torch.nn.utils.get_total_norm(floats).isfinite()):
            cures: list[dict[str, object]] = [{"learning_rate": float(f"{self._settings.learning_rate / 4:g}")}]
            if self._settings.precision != "float32":
                cures.append({"precision": "float32"})
            raise self._failure(f"The loss or the weights stopped being finite by step {done}", *cures)
        if self._metrics is None:
            return
        for step, row in enumerate(values.tolist(), done - len(values)):
            rate = self._settings.learning_rate * rate_factor(self._settings, step)
            self._metrics.add(step + 1, dict(zip(self._trainer.metric_names, row, strict=True), learning_rate=rate))
        self._clock.mark(done)
        if review:
            self._review(done, self._metrics)
        for name, tensor in self._trainer.state().items():
            self._sound[name].copy_(tensor)
        self._sound_step = done

    def _review(self, done: int, metrics: MetricsLog) -> None:
        began, recent, total = time.perf_counter(), metrics.recent(), self._settings.total_steps
        found = self._trainer.task.review(done, recent)
        metrics.add(done, found)
        self._clock.reviewing_seconds += time.perf_counter() - began
        left = timedelta(seconds=round(self._clock.elapsed / (done - self._first) * (total - done)))
        shown = {"loss": recent["loss"]} | {name.removeprefix("review/"): value for name, value in found.items()}
        figures = ", ".join(f"{name.replace('/', ' ')} {value:.3f}" for name, value in shown.items())
        _log.info("Step %d of %d: %s, %s left", done, total, figures, left)

    def _save(self) -> None:
        if self._metrics:
            # The metrics go first: on resuming, rows beyond the checkpoint are dropped, but none can be made up.
            self._metrics.save()
            self._folder.write(CHECKPOINT, encode_tensors(self._sound | {"step": torch.tensor(self._sound_step)}))
        self._saved_at = time.perf_counter()

    def _restore(self) -> int:
        """Load the checkpoint, and return how many steps it has done."""
        stored = read_tensors(self._folder.path / CHECKPOINT)
        try:
            self._trainer.restore(stored)
            step = int(stored["step"])
        except (KeyError, RuntimeError) as error:
            problem = f"The checkpoint in {self._folder.path} does not fit this run."
            raise LusError(problem, "Pass {}.", Option("overwrite", True)) from error
        if self._ranks.leads:
            _log.info("Resuming from step %d", step)
        return step

    def _stopped(self, done: int, signal_number: int) -> RunStoppedError:
        """Save a checkpoint, and return the error that says so."""
        self._save()
        problem = f"Stopped at step {done} of {self._settings.total_steps}, with a checkpoint."
        return RunStoppedError(problem, GO_ON, signal_number=signal_number)

    def _out_of_memory(self) -> LusError:
        """Each cure keeps the batch and the steps, so that the run still sees as many frames."""
        what, settings = f"The {self._ranks.device.type.upper()} device ran out of memory", self._settings
        if not self._trainer.recomputes:
            return self._failure(what, {"recompute": "true"})
        more = range(2 * max(settings.sub_batches, self._ranks.count), settings.batch_size + 1, self._ranks.count)
        for parts in more:
            if settings.batch_size % parts == 0 and settings.batch_size // parts >= settings.smallest_sub_batch:
                return self._failure(what, {"sub_batches": parts})
        self._save()
        remedy = "Go on with {} where there is more, or start again with {} {}."
        return LusError(f"{what}.", remedy, _RESUME, Option("overwrite", True), Option("preset", "small"))

    def _failure(self, what: str, *cures: Mapping[str, object]) -> LusError:
        """Save the last sound state, and return the error. Each of `cures` is settings to try when resuming."""
        self._save()
        options = Advice.joined([_RESUME, Advice.joined([Option("settings", cure) for cure in cures], " or ")])
        problem = f"{what}. {self._folder.path / CHECKPOINT} holds the last sound state."
        return LusError(problem, "Go on from it with {}.", options)
