"""A comparison's folder, and the record in it that keeps other data and settings out."""

import json
import re
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from lusdata.advice import Advice, Option
from lusdata.disk import locked, remove
from lusdata.errors import LusError
from lusdata.workspace.workspace import Workspace
from lustrain.comparison.settings import Layers, SharedSettings, carried_over
from lustrain.runs.folder import RunFolder

RECORD = "comparison.json"
FORMAT_VERSION = 1

_NAME, _OVERWRITE = Option("name"), Option("overwrite", True)
_WAYS_OUT = Advice("Pass another {}, or {} to discard its runs and start again.", _NAME, _OVERWRITE)


@dataclass(frozen=True)
class ComparisonRecord:
    """What comparison.json holds: all that the cells of a comparison have in common."""

    settings: Layers
    named: dict[str, list[str]]
    """For each stage, the settings that the first call gave, and that a later one must therefore give too."""
    folds: bool
    data: dict[str, str]
    """The cohort's hashes."""
    imagenet_sha256: str | None = None
    """Known once an arm has needed these weights."""

    @property
    def shared(self) -> SharedSettings:
        return SharedSettings.resolve(carried_over(self.settings, {}))

    def differences(self, other: Self) -> list[str | Advice]:
        """How another call differs from the one that began this comparison, in words."""
        if self.folds != other.folds:
            return [Advice("it began {} {}", "with" if self.folds else "without", Option("folds", True))]
        found: list[str | Advice] = [
            f"the {part} have changed" for part in self.data if self.data[part] != other.data[part]
        ]
        if len({self.imagenet_sha256, other.imagenet_sha256} - {None}) > 1:
            found.append("the ImageNet weights are other ones")
        for (stage, before), now in zip(self.shared.layers().items(), other.shared.layers().values(), strict=True):
            changed = [key for key in before | now if before.get(key) != now.get(key)]
            found += [f"{stage}.{key} was {before.get(key)}, now {now.get(key)}" for key in changed]
        return found


class ComparisonFolder(RunFolder):
    """runs/NAME. Its trainings are ordinary runs beside it, so that an audit or forgetting a patient finds them."""

    @classmethod
    def named(cls, workspace: Workspace, name: str) -> Self:
        if not re.fullmatch(r"\w[\w-]{0,39}", name):
            raise LusError(f"{name!r} cannot name a comparison.", "Use up to 40 letters, digits, `-` and `_`.")
        folder = cls(workspace.runs / name)
        if not (folder.path / RECORD).exists() and any(folder.path.glob("[!.]*")):
            raise LusError(f"{folder.path} holds files that are not a comparison's.", "Pass another {}.", _NAME)
        return folder

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path.with_name(f"{self.path.name}.{name}"))

    def scores(self, cell_name: str, clip_frames: int) -> Path:
        return self.path / "scores" / f"{cell_name}.clip-frames{clip_frames or '-all'}.json"

    def lock_file(self, name: str) -> Path:
        return self.path / ".locks" / f"{name}.lock"

    def record(self) -> ComparisonRecord | None:
        if not (self.path / RECORD).exists():
            return None
        try:
            stored = json.loads((self.path / RECORD).read_bytes())
            if stored.pop("format_version") > FORMAT_VERSION:
                raise LusError(f"{self.path} was made by a newer lus.", "Upgrade lus to use it.")
            return ComparisonRecord(**stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise LusError(f"Cannot read {self.path / RECORD} ({error}).", _WAYS_OUT) from error

    def refuse_other(self, wanted: ComparisonRecord) -> None:
        """Raise if the folder, or the runs beside it, belong to another comparison than `wanted`."""
        if (stored := self.record()) is None:
            if runs := self._runs():
                raise LusError(f"{runs[0]} is left from an earlier comparison of this name.", _WAYS_OUT)
        elif differences := stored.differences(wanted):
            problem = Advice("{} is a comparison of other things: {}.", self.path, Advice.joined(differences[:4], "; "))
            raise LusError(problem, _WAYS_OUT)

    def open(self, wanted: ComparisonRecord, *, overwrite: bool) -> None:
        """Begin the comparison, or join the one that is here if it is this very one."""
        with locked(self.lock_file(RECORD), self.path):
            if overwrite:
                self._discard()
            self.refuse_other(wanted)
            record = self.record() or wanted
            record = replace(record, imagenet_sha256=record.imagenet_sha256 or wanted.imagenet_sha256)
            self.write_json(RECORD, {"format_version": FORMAT_VERSION, **asdict(record)})

    def _runs(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{self.path.name}.seed[0-9]*.*"))

    def _discard(self) -> None:
        busy = LusError(f"Another command is working on {self.path}.", "Stop it before {}.", _OVERWRITE)
        with ExitStack() as held:
            for lock_file in self.path.glob(".locks/seed*.lock"):
                held.enter_context(locked(lock_file, self.path, if_busy=busy))
            # The record goes last, so that a stop in between leaves a comparison that lacks some cells.
            for path in [*self._runs(), *sorted(self.path.glob("[!.]*"), key=lambda path: path.name == RECORD)]:
                remove(path)
