"""Running tasks in local processes or on a Dask cluster, so that a decoder that crashes or hangs costs one file."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Protocol

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from lusdata.advice import Advice, Option
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.ingestion.tasks import FileResult, FileTask
from lusdata.manifests.schemas import FileStatus

BASE_TIMEOUT_S = 1800
TIMEOUT_S_PER_MB = 10
CRASHED = FileResult(FileStatus.FAILED, reason="crashed its decoder")
TIMED_OUT = FileResult(FileStatus.FAILED, reason="its decoder did not finish")

_COST_OF_A_FILE_BYTES = 200_000
"""For the time left: any file, however small, costs about as much as this many bytes of a large one."""
_OPEN_FILES, _OPEN_FILES_PER_WORKER = 256, 16
"""macOS allows only the first by default, and counts a worker's pipes and semaphores among them."""
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc hands each frame's buffers back to the kernel, and faults them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}


class WorkerTask(Protocol):
    @property
    def size_bytes(self) -> int: ...

    @property
    def paths(self) -> tuple[Path, ...]:
        """What a worker on another machine must be able to see."""


@dataclass(frozen=True)
class Workers:
    """`count` local processes, by default one for each core, or else the workers of the Dask `scheduler`."""

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise LusError(f"The number of workers must be at least 1, not {self.count}.")

    def run[T: WorkerTask](
        self, work: Callable[[T], FileResult], tasks: Sequence[T], description: str
    ) -> list[tuple[T, FileResult]]:
        """Each task with its result, in the order in which they finished."""
        if not tasks:
            return []
        # Largest first, so that no worker is left alone with a long file at the end.
        tasks = sorted(tasks, key=lambda task: -task.size_bytes)
        results = (
            _run_on_cluster(work, tasks, self.scheduler) if self.scheduler else run_locally(work, tasks, self.count)
        )
        finished = []
        with progress(description, sum(task.size_bytes + _COST_OF_A_FILE_BYTES for task in tasks)) as advance:
            for task, result in results:
                finished.append((task, result))
                advance(task.size_bytes + _COST_OF_A_FILE_BYTES)
        return finished


def process_file(task: FileTask) -> FileResult:
    """The work for a file. It imports the decoders where it runs, which is never the main process."""
    from lusdata.ingestion import worker

    return worker.process_file(task)


def run_locally[T: WorkerTask](
    work: Callable[[T], FileResult], tasks: Sequence[T], count: int | None
) -> Iterator[tuple[T, FileResult]]:
    """Each process has an executor of its own, so its death names the task. That task gets one more try."""
    waiting = list(reversed(tasks))
    running: dict[Future[FileResult], tuple[T, ProcessPoolExecutor, float, bool]] = {}
    executors: list[ProcessPoolExecutor] = []
    lifeline, parent_end = Pipe(duplex=False)

    def start(task: T, executor: ProcessPoolExecutor | None, *, is_retry: bool = False) -> None:
        if executor is None:
            executor = ProcessPoolExecutor(
                1, initializer=_exit_with_parent, initargs=(lifeline,), env=_WORKER_ENVIRONMENT
            )
            executors.append(executor)
        deadline = time.monotonic() + BASE_TIMEOUT_S + TIMEOUT_S_PER_MB * task.size_bytes / 1e6
        try:
            running[executor.submit(work, task)] = task, executor, deadline, is_retry
        except BrokenProcessPool:
            start(task, None, is_retry=is_retry)

    count = min(count or cpu_count(), len(waiting))
    _allow_open_files(_OPEN_FILES + _OPEN_FILES_PER_WORKER * count)
    try:
        for _ in range(count):
            start(waiting.pop(), None)
        while running:
            done = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            for future, (task, executor, deadline, is_retry) in list(running.items()):
                if future not in done and time.monotonic() < deadline:
                    continue
                del running[future]
                lost = future not in done or isinstance(future.exception(), BrokenProcessPool)
                if lost:
                    executors.remove(executor)
                    executor.shutdown(kill_workers=True)
                    if future in done and not is_retry:
                        start(task, None, is_retry=True)
                        continue
                result = future.result() if not lost else CRASHED if future in done else TIMED_OUT
                if waiting:
                    start(waiting.pop(), None if lost else executor)
                yield task, result
    finally:
        for executor in executors:
            executor.shutdown(kill_workers=bool(running))
        parent_end.close()
        lifeline.close()


def _allow_open_files(number: int) -> None:
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= allowed < number:
            resource.setrlimit(resource.RLIMIT_NOFILE, (number if most < 0 else min(number, most), most))


def _exit_with_parent(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by kill -9: the system then closes its end of the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run_on_cluster[T: WorkerTask](
    work: Callable[[T], FileResult], tasks: Sequence[T], scheduler: str
) -> Iterator[tuple[T, FileResult]]:
    """The cluster must see the inputs and the workspace at the same paths as this machine."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        problem = Advice("{} needs Dask.", Option("scheduler"))
        raise LusError(problem, 'Install lus with its extra: pip install ".[dask]"') from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LusError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        for path in tasks[0].paths:
            if not all(client.run(Path.exists, path).values()):
                raise LusError(
                    f"Some workers cannot see {path}.", "Give them the inputs and the workspace at these paths."
                )
        futures = dict(zip(client.map(work, tasks, pure=False), tasks, strict=True))
        suspects = []
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                suspects.append(futures[future])
        # Dask blames every task that shared a dying worker, so each suspect runs again alone.
        for task in suspects:
            try:
                yield task, client.submit(work, task, pure=False).result()
            except KilledWorker:
                yield task, CRASHED
