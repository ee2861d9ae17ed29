"""Running tasks in local processes, so that a decoder that crashes or hangs costs one file."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import cast

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from lusdata.ingestion.receipts import Receipt, Task

BASE_TIMEOUT_S = 1800
TIMEOUT_S_PER_MB = 10
CRASHED = Receipt("failed", reason="crashed its decoder")
TIMED_OUT = Receipt("failed", reason="its decoder did not finish")

Work = Callable[[Task], Receipt]

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc hands each frame's buffers back to the kernel, and faults them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


def process(task: Task) -> Receipt:
    """Imports the decoders where it runs, which is never the main process."""
    from lusdata.ingestion.worker import process_file

    return process_file(task)


@dataclass(frozen=True)
class _Attempt:
    task: Task
    executor: ProcessPoolExecutor
    deadline: float
    is_retry: bool


def run_locally(tasks: Sequence[Task], workers: int | None, work: Work = process) -> Generator[tuple[Task, Receipt]]:
    """The workers start at once, and then stay one task each ahead of whoever reads the results."""
    results = _run(tasks, workers, work)
    next(results)
    return cast("Generator[tuple[Task, Receipt]]", results)


def _run(tasks: Sequence[Task], workers: int | None, work: Work) -> Generator[tuple[Task, Receipt] | None]:
    """Each process has an executor of its own, so its death names the file. That file gets one more try."""
    waiting = list(reversed(tasks))
    running: dict[Future[Receipt], _Attempt] = {}
    executors: list[ProcessPoolExecutor] = []

    def start(task: Task, executor: ProcessPoolExecutor | None, *, is_retry: bool = False) -> None:
        if executor is None:
            executor = ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT)
            executors.append(executor)
        deadline = time.monotonic() + BASE_TIMEOUT_S + TIMEOUT_S_PER_MB * task.item.size_bytes / 1e6
        try:
            running[executor.submit(work, task)] = _Attempt(task, executor, deadline, is_retry)
        except BrokenProcessPool:
            start(task, None, is_retry=is_retry)

    try:
        for _ in range(min(workers or cpu_count(), len(waiting))):
            start(waiting.pop(), None)
        yield None
        while running:
            done = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            for future in [f for f, attempt in running.items() if f in done or attempt.deadline < time.monotonic()]:
                attempt = running.pop(future)
                lost = future not in done or isinstance(future.exception(), BrokenProcessPool)
                if lost:
                    executors.remove(attempt.executor)
                    attempt.executor.shutdown(kill_workers=True)
                    if future in done and not attempt.is_retry:
                        start(attempt.task, None, is_retry=True)
                        continue
                receipt = future.result() if not lost else CRASHED if future in done else TIMED_OUT
                if waiting:
                    start(waiting.pop(), None if lost else attempt.executor)
                yield attempt.task, receipt
    finally:
        for executor in executors:
            executor.shutdown(kill_workers=bool(running))


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by kill -9."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
