"""How fast a run goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple


class _Mark(NamedTuple):
    step: int
    running_seconds: float
    waited_seconds: float


class Stopwatch:
    """Rates are taken between the first and the last mark, so that they leave out the warming up."""

    def __init__(self, first_step: int) -> None:
        self._first_step, self._began = first_step, time.monotonic()
        self._paused = self._waited = 0.0
        self._marks: list[_Mark] = []

    def waited(self, seconds: float) -> None:
        self._waited += seconds

    def reached(self, step: int) -> None:
        """Call it when the device has caught up with the host."""
        self._marks[1:] = [_Mark(step, self._elapsed() - self._paused, self._waited)]

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        self._paused += time.monotonic() - before

    def time_left(self, total_steps: int) -> timedelta:
        done = self._marks[-1].step
        return timedelta(seconds=round(self._elapsed() / (done - self._first_step) * (total_steps - done)))

    def report(self, batch_size: int) -> dict[str, float]:
        report = {"seconds": round(self._elapsed(), 1)}
        if len(self._marks) == 2:
            steps, seconds, waited = (last - first for first, last in zip(*self._marks, strict=True))
            report["frames_per_second"] = round(steps * batch_size / seconds, 2)
            report["data_wait_share"] = round(waited / seconds, 4)
        return report

    def _elapsed(self) -> float:
        return time.monotonic() - self._began
