"""Writing files and folders so that a kill, a full disk or a second command never leaves half a result."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lusdata.errors import LusError

StrPath = str | os.PathLike[str]

UNFINISHED = ".lus-unfinished"
"""The hidden folder in which `staged_folder` gathers its files."""


def normalised(path: StrPath) -> Path:
    """Absolute and without `..`, but keeping the names of symbolic links, which may say who a patient is."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_durably(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Replace a file in one step, with its bytes on the disk first."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def locked(lock_file: Path, protected: Path, *, if_busy: LusError | None = None) -> Iterator[None]:
    """Keep other commands from changing `protected`. The system frees the lock when its holder dies.

    If another command has the lock, raise `if_busy`, or without one, wait.
    """
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0 if if_busy else 1)
    except Timeout:
        if if_busy:
            raise if_busy from None
        logging.getLogger(__name__).warning("Waiting for another lus command that is changing %s", protected)
        lock.acquire()
    except OSError as error:
        raise LusError(f"Cannot write to {protected}: {error.strerror}.", "Work on a writable copy.") from error
    try:
        yield
    finally:
        lock.release()


def is_occupied(target: Path) -> bool:
    """Whether it is a file, or a folder with more in it than what an interrupted `staged_folder` left."""
    return target.exists() and (not target.is_dir() or any(path.name != UNFINISHED for path in target.iterdir()))


@contextmanager
def staged_folder(target: Path, *, last: str) -> Iterator[Path]:
    """Yield a hidden folder to fill. If all goes well, its contents move up into `target`, replacing their namesakes.

    The entry called `last` moves last, so a reader who finds it knows that the others are there. After an error,
    nothing new is left. The hidden folder lies inside `target`, which may be the top of another disk.
    """
    staging, existed = target / UNFINISHED, target.exists()
    added: list[Path] = []
    remove(staging)
    staging.mkdir(parents=True)
    try:
        yield staging
        for source in sorted(staging.iterdir(), key=lambda path: path.name == last):
            if not (destination := target / source.name).exists():
                added.append(destination)
            elif source.is_dir():
                remove(destination)
            source.replace(destination)
        staging.rmdir()
    except BaseException:
        for path in (*added, staging):
            remove(path)
        if not existed:
            with suppress(OSError):
                target.rmdir()
        raise
