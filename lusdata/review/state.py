"""What a running app knows of its workspace. Everything is read from the files, and kept only until they change."""

import hashlib
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import pandas as pd

from lusdata.advice import Advice
from lusdata.manifests.schemas import CLIPS
from lusdata.manifests.table import Manifest, Record
from lusdata.workspace.workspace import Stamp, Workspace

_SHOWN = ("clip_id", "frames_sha256", "excluded", "patient_id", "visit", "phase", "site", "mode")


class Review:
    """The state of a running app: its workspace, and the tables and results that it has cached."""

    def __init__(self, workspace: Workspace, services: Mapping[str, Callable[..., Any]] | None = None) -> None:
        self.workspace = workspace
        self.services = services or {}
        """What the app needs from lustrain, which it cannot import."""
        self._derived: dict[Hashable, tuple[list[Stamp], object]] = {}
        self._parts: dict[type, object] = {}

    @property
    def writable(self) -> bool:
        return all(os.access(self.workspace.root / name, os.W_OK) for name in (".", "data_manifests"))

    def part[T](self, kind: type[T]) -> T:
        """The one object of this class, in which a module keeps what must last while the app runs."""
        return cast(T, self._parts[kind] if kind in self._parts else self._parts.setdefault(kind, kind()))

    def close(self) -> None:
        for part in self._parts.values():
            getattr(part, "close", lambda: None)()

    def table(self, manifest: Manifest, *columns: str) -> pd.DataFrame:
        """A manifest's rows, which the caller must not change."""
        return self._kept((manifest.path, columns), lambda: self.workspace.read(manifest, columns or None), manifest)

    def derived[T](self, function: Callable[["Review"], T], *manifests: Manifest) -> T:
        """The result of a function that depends on these manifests alone."""
        return self._kept(function, lambda: function(self), *manifests)

    def queried[T](self, function: Callable[[Workspace], T], *manifests: Manifest) -> T:
        """As `derived`, for a function of the library that only reads a workspace."""
        return self._kept(function, lambda: function(KeptTables.of(self)), *manifests)

    @property
    def clips(self) -> dict[str, Record]:
        """The rows of `clips` by id, each with the `version` by which a page says what it showed."""
        return self.derived(_clips, CLIPS)

    def worded(self, advice: Advice) -> str:
        """With commands that can be pasted in the folder where the app was started."""
        return advice.for_shell(None if self.workspace.root == Path.cwd() else self.workspace.root)

    def _kept[T](self, key: Hashable, make: Callable[[], T], *manifests: Manifest) -> T:
        stamps = [self.workspace.stamp(manifest.path) for manifest in manifests]
        kept = self._derived.get(key)
        if not kept or kept[0] != stamps:
            kept = self._derived[key] = stamps, make()
        return cast(T, kept[1])


@dataclass(frozen=True)
class KeptTables(Workspace):
    """The workspace as the app has it in memory, for the library's functions that only read."""

    review: Review

    @classmethod
    def of(cls, review: Review) -> "KeptTables":
        return cls(review.workspace.root, review)

    def read(self, manifest: Manifest, columns: Sequence[str] | None = None) -> pd.DataFrame:
        return self.review.table(manifest, *columns or ())


def _clips(review: Review) -> dict[str, Record]:
    return {
        clip["clip_id"]: clip | {"version": hashlib.sha256(repr([clip[c] for c in _SHOWN]).encode()).hexdigest()[:16]}
        for clip in CLIPS.records(review.table(CLIPS))
    }
