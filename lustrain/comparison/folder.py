"""A comparison's folder, and the record in it that keeps other data and settings out."""

import json
import re
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from lusdata.disk import remove
from lusdata.errors import LusError
from lusdata.workspace.workspace import Workspace
from lustrain.comparison.settings import Layers, Shared, carried_over
from lustrain.runs.folder import RunFolder

RECORD = "comparison.json"
FORMAT_VERSION = 1

_WAYS_OUT = "Pass another --name, or --overwrite to discard its runs and start again."


@dataclass(frozen=True)
class Record:
    """What every cell of a comparison has in common."""

    settings: Layers
    named: dict[str, list[str]]
    """For each stage, the settings that the first call gave, and that a later one must therefore give too."""
    folds: bool
    data: dict[str, str]
    imagenet_sha256: str | None = None
    """Known once an arm has needed these weights."""

    @property
    def shared(self) -> Shared:
        return Shared.resolve(carried_over(self.settings, {}))

    def differences(self, other: "Record") -> list[str]:
        if self.folds != other.folds:
            return [f"it began {'with' if self.folds else 'without'} --folds"]
        found = [f"the {part} have changed" for part in self.data if self.data[part] != other.data[part]]
        if len({self.imagenet_sha256, other.imagenet_sha256} - {None}) > 1:
            found.append("the ImageNet weights are other ones")
        for (stage, before), now in zip(self.shared.layers().items(), other.shared.layers().values(), strict=True):
            changed = [key for key in before | now if before.get(key) != now.get(key)]
            found += [f"{stage}.{key} was {before.get(key)}, now {now.get(key)}" for key in changed]
        return found


class ComparisonFolder(RunFolder):
    """runs/NAME. Its trainings are ordinary runs beside it, so that audits and `lus patients forget` find them."""

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Self:
        if not re.fullmatch(r"\w[\w-]{0,39}", name):
            raise LusError(f"{name!r} cannot name a comparison. Use up to 40 letters, digits, `-` and `_`.")
        folder = cls(workspace.runs / name)
        if not (folder.path / RECORD).exists() and any(folder.path.glob("[!.]*")):
            raise LusError(f"{folder.path} holds files that are not a comparison's. Pass another --name.")
        return folder

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path.with_name(f"{self.path.name}.{name}"))

    def scores(self, cell_name: str, clip_frames: int) -> Path:
        return self.path / "scores" / f"{cell_name}.clip-frames{clip_frames or '-all'}.json"

    def lock(self, name: str) -> FileLock:
        """Freed by the system when its holder dies, however that happens."""
        return FileLock(self.path / ".locks" / f"{name}.lock")

    def record(self) -> Record | None:
        if not (self.path / RECORD).exists():
            return None
        try:
            stored = json.loads((self.path / RECORD).read_bytes())
            if stored.pop("format_version") > FORMAT_VERSION:
                raise LusError(f"{self.path} was made by a newer lus. Upgrade lus to use it.")
            return Record(**stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise LusError(f"Cannot read {self.path / RECORD} ({error}). {_WAYS_OUT}") from error

    def refuse_other(self, wanted: Record) -> None:
        if (stored := self.record()) is None:
            if runs := self._runs():
                raise LusError(f"{runs[0]} is left from an earlier comparison of this name. {_WAYS_OUT}")
        elif differences := stored.differences(wanted):
            raise LusError(f"{self.path} is a comparison of other things: {'; '.join(differences[:4])}. {_WAYS_OUT}")

    def claim(self, wanted: Record, *, overwrite: bool) -> None:
        """Begin the comparison, or join the one that is here if it is this very one."""
        try:
            held = self.lock(RECORD).acquire()
        except OSError as error:
            raise LusError(f"Cannot write to {self.path}: {error.strerror}. Work on a writable copy.") from error
        with held:
            if overwrite:
                self._discard()
            self.refuse_other(wanted)
            stored = self.record()
            record = asdict(stored or wanted)
            record["imagenet_sha256"] = record["imagenet_sha256"] or wanted.imagenet_sha256
            self.write_json(RECORD, {"format_version": FORMAT_VERSION, **record})

    def _runs(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{self.path.name}.seed[0-9]*.*"))

    def _discard(self) -> None:
        with ExitStack() as held:
            try:
                for path in self.path.glob(".locks/seed*.lock"):
                    held.enter_context(self.lock(path.stem).acquire(timeout=0))
            except Timeout:
                raise LusError(f"Another command is working on {self.path}. Stop it before --overwrite.") from None
            # The record goes last, so that a stop in between leaves a comparison that lacks some cells.
            for path in [*self._runs(), *sorted(self.path.glob("[!.]*"), key=lambda path: path.name == RECORD)]:
                remove(path)
