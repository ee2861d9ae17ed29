"""A run's folder. Every file in it is replaced in one step, and none is a pickle."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from lusdata.errors import LusError
from lusdata.manifests.journal import write_durably
from lusdata.manifests.runs import RUN_DATA, RUN_DATA_FILE
from lusdata.manifests.workspace import StrPath, Workspace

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
        """By its name in the workspace, or else by its path."""
        named = workspace.runs / run
        return cls(Path(run).absolute() if Path(run).is_dir() and not named.is_dir() else named)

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

    def write_tensors(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        self.write(name, save({key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}))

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
        try:
            yield
        finally:
            lock.release()


def default_name(stage: str, fold: int | None) -> str:
    return stage if fold is None else f"{stage}-fold{fold}"


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise LusError(
            f"Cannot read {path} as safetensors ({error}). lus opens no .pt or .pth file, since a pickle can run code."
        ) from error
