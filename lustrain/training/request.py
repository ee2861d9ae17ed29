"""A call of either stage, and its result."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lusdata.disk import StrPath
from lusdata.display import Displayed
from lustrain.runs.folder import RunFolder, default_name


@dataclass(frozen=True)
class Request:
    """Plain values only, so that it can be handed to other processes as JSON."""

    workspace: str
    config: str | None
    name: str | None
    overrides: dict[str, Any]
    device: str
    devices: int
    workers: int | None
    resume: bool
    overwrite: bool


def given(settings: Mapping[str, object] | None, **options: StrPath | int | None) -> dict[str, Any]:
    """The settings that a call names, without those that it leaves open."""
    values = {**(settings or {}), **{key: value for key, value in options.items() if value is not None}}
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in values.items()}


@dataclass(frozen=True)
class Run(Displayed):
    """A finished run. It can be passed wherever its folder can."""

    folder: Path
    stage: str
    preset: str
    fold: int | None
    backbone: str
    """What the backbone started from, in words."""
    steps: int
    frames: int
    """Frames that this stage learnt from."""
    patients: int
    summary: Mapping[str, Any]
    """For pretraining, each level's loss and accuracy; for fine-tuning, the threshold and validation metrics."""

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def has_default_name(self) -> bool:
        return self.folder.name == default_name(self.stage, self.fold)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        record = folder.provenance()
        data = record["data"]["pretrain" if record["stage"] == "pretrain" else "train"]
        return cls(
            folder.path,
            record["stage"],
            record["preset"],
            record["fold"],
            record["backbone"]["from"],
            record["steps"],
            data["frames"],
            data["patients"],
            record["summary"],
        )
