"""What a user should do next, kept as data so that the command line and Python can each word it their own way.

>>> advice = Advice("Run {} first, or pass {}.", Command.INGEST(Placeholder("PATH")), Option("overwrite", True))
>>> advice.for_shell(workspace="my study")
"Run `lus ingest PATH -w 'my study'` first, or pass --overwrite."
>>> str(advice)
'Run `lusdata.ingest(PATH)` first, or pass `overwrite=True`.'
"""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Self

_FLAGS = {"key_file": "key", "masks": "mask", "settings": "set", "categories": "category", "clip_ids": "clip"}
"""The options that the command line spells otherwise than Python."""


@dataclass(frozen=True)
class Placeholder:
    """A value for the user to fill in, such as `PATH`."""

    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Option:
    """An option, by its Python keyword. With no `value`, it is only named."""

    keyword: str
    value: object = None

    def for_shell(self) -> str:
        name = _FLAGS.get(self.keyword, self.keyword.replace("_", "-"))
        if self.value is None or isinstance(self.value, bool):
            return f"--no-{name}" if self.value is False else f"--{name}"
        if isinstance(self.value, Mapping):
            return " ".join(f"--{name} {key}={_shell_word(value)}" for key, value in self.value.items())
        return f"--{name} {_shell_word(self.value)}"

    def for_python(self) -> str:
        return self.keyword if self.value is None else f"{self.keyword}={_python_value(self.value)}"


class Command(Enum):
    """Each command's words, its Python function, and whether it needs the workspace's private/ folder."""

    STATUS = "status", "lusdata.workspace_status"
    LOG = "log", "lusdata.list_versions"
    DIFF = "diff", "lusdata.diff_versions"
    INGEST = "ingest", "lusdata.ingest", True
    MERGE_POCUS = "merge pocus", "lusdata.merge_pocus", True
    PATIENTS_LIST = "patients list", "lusdata.list_patients"
    PATIENTS_LOOKUP = "patients lookup", "lusdata.look_up", True
    PATIENTS_LINK = "patients link", "lusdata.link_patients", True
    PATIENTS_UNLINK = "patients unlink", "lusdata.unlink_patient", True
    PATIENTS_CONFIRM = "patients confirm", "lusdata.confirm_patients", True
    PATIENTS_FORGET = "patients forget", "lusdata.forget_patients"
    CLIPS_HELD = "clips held", "lusdata.held_clips", True
    CLIPS_RELEASE = "clips release", "lusdata.release_clip", True
    CLIPS_MASK = "clips mask", "lusdata.mask_clips"
    CLIPS_EXCLUDE = "clips exclude", "lusdata.exclude_clips"
    CLIPS_RESTORE = "clips restore", "lusdata.restore_clips"
    CLIPS_ASSIGN = "clips assign", "lusdata.assign_by_time", True
    CLIPS_TEMPLATE = "clips template", "lusdata.write_clip_template", True
    CLIPS_DESCRIBE = "clips describe", "lusdata.describe_clips", True
    LABELS_IMPORT = "labels import", "lusdata.import_labels"
    LABELS_EXPORT = "labels export", "lusdata.export_labels"
    LABELS_SELECT = "labels select", "lusdata.select_frames"
    LABELS_AGREEMENT = "labels agreement", "lusdata.label_agreement"
    LABELS_CORRECT = "labels correct", "lusdata.correct_count"
    SPLIT = "split --by-patient", "lusdata.split_by_patient"
    REVIEW = "review", "lusdata.review_workspace"
    AUDIT = "audit", "lusdata.audit_workspace"
    SIGNOFF = "signoff", "lusdata.sign_off"
    SHARE = "share", "lusdata.share_workspace"
    PRETRAIN = "pretrain", "lustrain.pretrain"
    FINETUNE = "finetune", "lustrain.finetune"
    EVALUATE = "evaluate", "lustrain.evaluate"
    COMPARE = "compare", "lustrain.compare"
    PREDICT = "predict", "lustrain.predict"
    SCORE = "score", "lusdata.score_visits"
    REPORT = "report", "lusdata.write_report"
    EXPORT = "export", "lustrain.export_backbone"

    def __init__(self, words: str, function: str, needs_private: bool = False) -> None:
        self.words, self.function, self.needs_private = words, function, needs_private

    def __call__(self, *arguments: object, **options: object) -> "Call":
        return Call(self, arguments, tuple(Option(keyword, value) for keyword, value in options.items()))


@dataclass(frozen=True)
class Call:
    """A command with its arguments, as `Command.INGEST("dicom", repair=True)` makes it."""

    command: Command
    arguments: tuple[object, ...]
    options: tuple[Option, ...]

    def for_shell(self, workspace: object = None) -> str:
        words = ["lus", self.command.words, *map(_shell_word, self.arguments), *map(Option.for_shell, self.options)]
        if workspace is not None and all(option.keyword != "workspace" for option in self.options):
            words += ["-w", _shell_word(workspace)]
        return " ".join(words)

    def for_python(self, workspace: object = None) -> str:
        arguments = [*map(_python_value, self.arguments), *map(Option.for_python, self.options)]
        if workspace is not None and all(option.keyword != "workspace" for option in self.options):
            arguments.append(Option("workspace", workspace).for_python())
        return f"{self.command.function}({', '.join(arguments)})"


class Advice:
    """A sentence with a `{}` for each of its parts. `str` gives the wording for Python.

    A part is a `Command`, a `Call`, an `Option`, other `Advice`, or any other value, which is shown as text. Where a
    sentence has parts, paths and users' text must be parts too, since they could hold `{}`.
    """

    def __init__(self, sentence: str, *parts: object) -> None:
        self.pieces = sentence.split("{}") if parts else [sentence]
        self.parts = tuple(part() if isinstance(part, Command) else part for part in parts)

    @classmethod
    def joined(cls, parts: Iterable[object], separator: str = " ") -> Self:
        kept = [part for part in parts if str(part)]
        return cls(separator.join(["{}"] * len(kept)), *kept)

    @property
    def needs_private(self) -> bool:
        """Whether it names a command that cannot work in a shared copy."""
        return any(
            part.command.needs_private if isinstance(part, Call) else isinstance(part, Advice) and part.needs_private
            for part in self.parts
        )

    def for_shared_copy(self) -> "Advice":
        """As it applies without private/: the steward is named in place of commands that cannot work there.

        Of sentences that were put together with `joined`, only those that name such a command are left out.
        """
        if not self.needs_private:
            return self
        sentences = () if "".join(self.pieces).strip() else self.parts
        kept = [sentence for sentence in sentences if not Advice("{}", sentence).needs_private]
        return Advice.joined([*kept, "Ask the steward of the original workspace for what needs private/."])

    def for_shell(self, workspace: object = None) -> str:
        """With commands that can be pasted. `workspace` is added to each of them."""

        def word(part: object) -> str:
            if isinstance(part, Advice):
                return part.for_shell(workspace)
            if isinstance(part, Call):
                return f"`{part.for_shell(workspace)}`"
            return part.for_shell() if isinstance(part, Option) else str(part)

        return self._filled(map(word, self.parts))

    def for_python(self, workspace: object = None) -> str:
        """With calls that can be pasted. `workspace` is added to each of them."""

        def word(part: object) -> str:
            if isinstance(part, Advice):
                return part.for_python(workspace)
            if isinstance(part, Call):
                return f"`{part.for_python(workspace)}`"
            return f"`{part.for_python()}`" if isinstance(part, Option) else str(part)

        return self._filled(map(word, self.parts))

    def __str__(self) -> str:
        return self.for_python()

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Advice) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def _filled(self, words: Iterable[str]) -> str:
        return "".join(piece + word for piece, word in zip(self.pieces, [*words, ""], strict=True))


def quoted(text: str) -> str:
    """As one word of a command: for sh, or on Windows for both PowerShell and cmd, which knows no single quotes."""
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w/:.+=-]+", text):
        return text
    # PowerShell would expand or run what follows a $, and takes curly quotes for straight ones.
    text = re.sub(r"[`“”„]|\$(?=[\w({?^$:])", r"`\g<0>", text)
    # A program's start-up code takes backslashes before a quote for escapes.
    text = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"' + text.replace('"', '""') + '"'


def _shell_word(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_shell_word, value))
    return value.name if isinstance(value, Placeholder) else quoted(str(value))


def _python_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_python_value, value))}]"
    return repr(str(value) if isinstance(value, os.PathLike | str) else value)
