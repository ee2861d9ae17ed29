"""A run's folder. Every file in it is replaced in one step, and none is a pickle. This needs no torch."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock, Timeout

from lusdata.disk import StrPath, normalised, write_durably
from lusdata.errors import LusError
from lusdata.manifests.schemas import RUN_DATA, RUN_DATA_FILE
from lusdata.workspace.workspace import Workspace

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SETTINGS = "settings.toml"
PROVENANCE = "provenance.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Self:
        if not re.fullmatch(r"\w[\w .+=-]{0,99}", name) or name in ("imagenet", "random"):
            raise LusError(
                f"{name!r} cannot name a run. Use letters, digits, `-`, `_` and `.`, and not `imagenet` or `random`."
            )
        return cls(workspace.runs / name)

    @classmethod
    def find(cls, workspace: Workspace, run: StrPath) -> Self:
        """By its name in the workspace, or else by the path of its folder or its weights. It may not be there."""
        named, path = workspace.runs / run, normalised(Path(run).expanduser())
        if len(Path(run).parts) == 1 and (named.is_dir() or not path.exists()):
            return cls(named)
        return cls(path.parent if path.name == WEIGHTS else path)

    @property
    def finished(self) -> bool:
        """The weights are the last file that a run writes."""
        return (self.path / WEIGHTS).exists()

    @property
    def resumable(self) -> bool:
        return (self.path / CHECKPOINT).exists()

    def write(self, name: str, data: bytes) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        write_durably(self.path / name, data)

    def write_json(self, name: str, document: Mapping[str, Any]) -> None:
        self.write(name, (json.dumps(document, indent=2) + "\n").encode())

    def weights_sha256(self) -> str:
        with (self.path / WEIGHTS).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def data(self) -> pd.DataFrame:
        return RUN_DATA.read(self.path / RUN_DATA_FILE)

    def provenance(self) -> dict[str, Any]:
        try:
            provenance: dict[str, Any] = json.loads((self.path / PROVENANCE).read_bytes())
            newer = provenance["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LusError(f"{self.path} is not a whole run folder: cannot read {PROVENANCE} ({error}).") from error
        if newer:
            raise LusError(f"{self.path} was made by a newer lus. Upgrade lus to use it.")
        return provenance

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second command from training into this folder. The lock lies beside it and outlives an overwrite."""
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise LusError(f"Another command is training {self.path}. Wait for it, or pass another --name.") from None
        except OSError as error:
            raise LusError(f"Cannot write to {self.path.parent}: {error.strerror}. Work on a writable copy.") from error
        try:
            yield
        finally:
            lock.release()


def default_name(stage: str, fold: int | None) -> str:
    return stage if fold is None else f"{stage}-fold{fold}"
