"""Sharing work out among the processes that were started on one comparison."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from filelock import FileLock, Timeout

_POLL_SECONDS = 1

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    name: str
    lock: FileLock
    done: Callable[[], bool]
    run: Callable[[], None]
    ready: Callable[[], bool] = lambda: True


def work_through(jobs: Sequence[Job]) -> None:
    """Always take the first job that is free. Return when all are done, taking over from any process that dies."""
    waiting = False
    while left := [job for job in jobs if not job.done()]:
        if any(_attempt(job, len(left)) for job in left if job.ready()):
            waiting = False
            continue
        if not waiting:
            _log.info("Waiting for another process, which has %s", left[0].name)
        waiting = True
        time.sleep(_POLL_SECONDS)


def _attempt(job: Job, left: int) -> bool:
    try:
        held = job.lock.acquire(timeout=0)
    except Timeout:
        return False
    with held:
        if not job.done():
            _log.info("Starting %s (%d to do)", job.name, left)
            job.run()
    return True
