"""Keeps a library's exceptions and messages, which can quote a header or a path, inside the readers."""

import errno
import logging
import os
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from lusdata.errors import DamagedFileError, InputRefusedError

CUT_SHORT = "cut short"
BROKEN_FRAME = "a frame cannot be decoded"

# Warning filters, loggers and standard error belong to the whole process.
_PROCESS_STATE = threading.RLock()


@contextmanager
def damaged_on_error(reason: str) -> Iterator[None]:
    """Turn whatever a parser raises into `DamagedFileError`. Faults of the machine pass."""
    try:
        yield
    except (InputRefusedError, MemoryError):
        raise
    except Exception as error:
        # Parsers raise OSError with no number, and a corrupt offset makes a seek fail with EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise DamagedFileError(reason, f"{type(error).__name__}: {error}"[:200]) from error


@contextmanager
def without_warnings() -> Iterator[None]:
    """Drop Python's warnings, and the copy of each that pydicom logs."""
    logger = logging.getLogger("pydicom")
    with _PROCESS_STATE, warnings.catch_warnings(action="ignore"):
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        finally:
            logger.disabled = was_disabled


@dataclass
class Printed:
    text: str = ""


@contextmanager
def captured_stderr() -> Iterator[Printed]:
    """Collect what C libraries print. FFmpeg reports a corrupt frame in no other way."""
    printed = Printed()
    with _PROCESS_STATE:
        sink = _sink(os.getpid())
        stderr = os.dup(2)
        try:
            os.dup2(sink, 2)
            yield printed
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            if os.lseek(sink, 0, os.SEEK_CUR):
                os.lseek(sink, 0, os.SEEK_SET)
                printed.text = os.read(sink, 1 << 16).decode(errors="replace")
                os.lseek(sink, 0, os.SEEK_SET)
                os.ftruncate(sink, 0)


@cache
def _sink(process_id: int) -> int:
    """A nameless file for each process, since making one takes as long as decoding a small frame."""
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
