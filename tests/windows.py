"""Windows' rules for files and text, imposed on this process under Linux."""

import builtins
import errno
import io
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest

LONGEST_PATH = 159
"""Below the workspace, which leaves its own path 100 of the 259 characters that Windows allows by default."""
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the mock is built on Linux")


def impose_file_rules(monkeypatch, root):
    """Under `root`: what is open or mapped can be neither moved nor deleted, a rename replaces nothing, there are no
    symbolic links, names and lengths are limited, and text must name its encoding."""
    root, real = str(root), {name: getattr(os, name) for name in ("rename", "replace", "unlink", "mkdir")}
    real_open = io.open

    def ours(path, folder=None):
        if isinstance(path, int):
            return None
        whole = os.path.realpath(Path(f"/proc/self/fd/{folder}" if folder else "", os.fsdecode(path)))
        return whole if whole.startswith(root) else None

    def check_name(path):
        if below := (ours(path) or root).removeprefix(root):
            assert len(below) <= LONGEST_PATH, below
            assert not re.search(r'[<>:"\\|?*]|[. ](/|$)', below), below

    def refuse_open(path, folder=None):
        if (whole := ours(path, folder)) and any(
            f"{held}/".startswith(f"{whole}/") and not Path(held).is_dir() for held in _held(whole)
        ):
            raise PermissionError(errno.EACCES, "The file is being used by another process", whole)

    def replace(source, target):
        check_name(target)
        refuse_open(source)
        refuse_open(target)
        if ours(target) and Path(target).is_dir():
            raise PermissionError(errno.EACCES, "Access is denied", target)
        real["replace"](source, target)

    def rename(source, target):
        if ours(target) and Path(target).exists():
            raise FileExistsError(errno.EEXIST, "Cannot create a file when that file already exists", target)
        replace(source, target)

    def unlink(path, *, dir_fd=None):
        refuse_open(path, dir_fd)
        real["unlink"](path, dir_fd=dir_fd)

    def mkdir(path, *arguments, **options):
        check_name(path)
        real["mkdir"](path, *arguments, **options)

    def symlink(*_, **__):
        raise OSError(errno.EPERM, "A required privilege is not held by the client")

    def checked_open(file, mode="r", buffering=-1, encoding=None, *arguments, **options):
        check_name(file)
        if "b" not in mode and encoding in (None, "locale") and ours(file):
            encoding = "ascii"  # All that cp1252 and UTF-8 agree on.
        return real_open(file, mode, buffering, encoding, *arguments, **options)

    for stand_in in (replace, rename, unlink, mkdir, symlink):
        monkeypatch.setattr(os, stand_in.__name__, stand_in)
    for module in (io, builtins):
        monkeypatch.setattr(module, "open", checked_open)


def _held(path):
    """The files that this process has open, and those at or under `path` that it has mapped."""
    if not os.path.lexists(path):
        return set()
    paths = set(re.findall(f"{re.escape(path)}.*", Path("/proc/self/maps").read_text(encoding="utf-8")))
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):
            paths.add(os.readlink(f"/proc/self/fd/{descriptor}"))  # noqa: PTH115
    return paths
