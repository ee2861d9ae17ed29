"""Writing files and folders so that a kill, a full disk or a second command never leaves half a result."""

import getpass
import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from lusdata.errors import LusError

StrPath = str | os.PathLike[str]

THREADS = min(8, os.cpu_count() or 1)
"""For reading, hashing and decoding many files, all of which release Python's global lock."""

UNFINISHED = ".lus-unfinished"
"""The hidden folder in which `staged_folder` gathers its files."""
_MOVING = ".moving.json"
"""In that folder, while its files move up: the name that moves last, and the names that are new up there."""
_PATIENCE_SECONDS = 10
_WINDOWS_ADMINISTRATION = ("*S-1-5-18", "*S-1-5-32-544")
"""The system and the administrators, by the ids that they have in every language."""


def normalised(path: StrPath) -> Path:
    """Absolute and without `..`, but keeping the names of symbolic links, which may say who a patient is."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file to write, which then takes the place of `path` in one step, with its bytes on the disk first."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        patiently(partial.replace, path)
    finally:
        partial.unlink(missing_ok=True)


def write_durably(path: Path, data: bytes | Iterable[bytes]) -> None:
    with replacing(path) as file:
        file.writelines([data] if isinstance(data, bytes) else data)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        patiently(shutil.rmtree, path)
    else:
        patiently(lambda file: file.unlink(missing_ok=True), path)


def move(source: Path, target: Path) -> None:
    """Replace `target` in one step, if both lie on one disk. On Windows, `shutil.move` would copy over it."""
    if sys.platform == "win32" and source.stat().st_dev == target.parent.stat().st_dev:
        patiently(source.replace, target)
    else:
        shutil.move(source, target)


def patiently(action: Callable[[Path], object], path: Path) -> None:
    """Rename or delete. Windows refuses while a reader or a virus scanner has the file open, so there this waits."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            action(path)
            return
        time.sleep(0.05)
    action(path)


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


def is_open_to_others(folder: Path) -> bool:
    """On Windows, whether it takes its permissions from the folder above. Accounts that were let in by name stay in."""
    if sys.platform == "win32":
        return b":(I)" in _icacls(folder)
    return bool(folder.stat().st_mode & 0o077)


def restrict_to_owner(folder: Path) -> None:
    """Keep other accounts out of a folder and all that is in it."""
    if not is_open_to_others(folder):
        return
    if sys.platform == "win32":
        # There, chmod only sets the read-only flag.
        user = "\\".join(filter(None, (os.environ.get("USERDOMAIN"), getpass.getuser())))
        grants = (f"{account}:(OI)(CI)F" for account in (user, *_WINDOWS_ADMINISTRATION))
        _icacls(folder, "/grant:r", *grants, "/inheritance:r")
    else:
        folder.chmod(0o700)


def _icacls(folder: Path, *arguments: str) -> bytes:
    result = subprocess.run(["icacls", str(folder), *arguments], capture_output=True, check=False)
    if result.returncode:
        raise OSError(result.returncode, "icacls cannot keep other accounts out of it")
    return result.stdout


def is_occupied(target: Path) -> bool:
    """Whether it is a file, or a folder with more in it than what an interrupted `staged_folder` left."""
    return target.exists() and (not target.is_dir() or not set(target.iterdir()) <= set(_leftovers(target)))


def _leftovers(target: Path) -> list[Path]:
    """What a killed `staged_folder` left. Once its last entry has moved, the others are a finished result."""
    staging = target / UNFINISHED
    last, *added = json.loads((staging / _MOVING).read_bytes()) if (staging / _MOVING).exists() else [_MOVING]
    return [*(path for path in target.glob("*") if path.name in added and (staging / last).exists()), staging]


@contextmanager
def staged_folder(target: Path, *, last: str) -> Iterator[Path]:
    """Yield a hidden folder to fill. If all goes well, its contents move up into `target`, replacing their namesakes.

    The entry called `last` moves last, so a reader who finds it knows that the others are there. After an error,
    nothing new is left. The hidden folder lies inside `target`, which may be the top of another disk.
    """
    staging, existed = target / UNFINISHED, target.exists()
    added: list[Path] = []
    for path in _leftovers(target):
        remove(path)
    staging.mkdir(parents=True)
    try:
        yield staging
        sources = sorted(staging.iterdir(), key=lambda path: path.name == last)
        added = [target / source.name for source in sources if not (target / source.name).exists()]
        write_durably(staging / _MOVING, json.dumps([last, *(path.name for path in added)]).encode())
        for source in sources:
            if source.is_dir():
                remove(target / source.name)
            patiently(source.replace, target / source.name)
        remove(staging)
    except BaseException:
        for path in (*added, staging):
            remove(path)
        if not existed:
            with suppress(OSError):
                target.rmdir()
        raise
