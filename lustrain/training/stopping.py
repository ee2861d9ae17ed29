"""Turning SIGTERM and Ctrl-C into a request to stop at the next safe moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lusdata.errors import LusError


class RunStoppedError(LusError):
    """A signal stopped the run, and its checkpoint is saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextmanager
def stop_requests() -> Iterator[Callable[[], int]]:
    """Yield a function that gives the signal received, or 0. A second Ctrl-C interrupts at once."""
    received = 0

    def note(number: int, _: object) -> None:
        nonlocal received
        if received == number == signal.SIGINT:
            raise KeyboardInterrupt
        received = number

    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield lambda: received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
