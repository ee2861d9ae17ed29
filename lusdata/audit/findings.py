"""What an audit reports: its findings, what it could not check, and its verdict."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum, auto
from functools import partial

from lusdata.advice import Advice
from lusdata.display import Displayed
from lusdata.wording import count

MAX_ITEMS = 100

TOPICS = {
    "manifests": "Schemas and references",
    "frames": "Frame files and hashes",
    "identifiers": "Identifiers outside private/",
    "leaks": "Leaks between splits",
    "identities": "Patients' identities",
    "labels": "Label geometry",
    "pixels": "Review of pixels",
    "inputs": "Held and failed files",
    "content": "Blank and frozen frames",
    "licences": "Licences",
    "runs": "Runs and history",
}
"""Each topic's title on the page, in the order in which findings are listed."""


class Level(StrEnum):
    ERROR = auto()
    WARNING = auto()


@dataclass(frozen=True)
class Finding:
    """Everything that failed one check."""

    check: str
    """A stable name, such as `frame_missing`."""
    level: Level
    message: str
    advice: Advice
    count: int
    items: tuple[str, ...]
    """The first `MAX_ITEMS` of what was found, with identifiers withheld."""
    stays_behind: bool
    """Whether it is about something that `lus share` does not copy."""
    topic: str = ""
    """A key of `TOPICS`."""
    private_items: tuple[str, ...] = field(default=(), repr=False)
    """`items` with nothing withheld, so that a file can be found. Only the terminal shows them."""

    def as_dict(self) -> dict[str, object]:
        public = {name: value for name, value in vars(self).items() if name != "private_items"}
        return public | {"advice": self.advice.for_shell()}


@dataclass(frozen=True)
class NotChecked:
    topic: str
    reason: str


@dataclass(frozen=True)
class Audit(Displayed):
    findings: tuple[Finding, ...]
    """Errors come first."""
    not_checked: tuple[NotChecked, ...]
    pixels_reviewed: bool
    """Whether a steward has signed off every clip's present frames."""

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level is Level.ERROR)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level is Level.WARNING)

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def verdict(self) -> str:
        errors = count(len(self.errors), "error") if self.errors else "no errors"
        warnings = count(len(self.warnings), "warning") if self.warnings else "no warnings"
        pixels = "A steward has signed off the pixels." if self.pixels_reviewed else "Pixels are unreviewed."
        return f"{'Sound' if self.ok else 'Not sound'}: {errors}, {warnings}. {pixels}"

    def _as_text(self) -> str:
        return f"{super()._as_text()}\n{self.verdict}"

    def as_dict(self) -> dict[str, object]:
        """What `--json` prints. It holds no identifier."""
        findings = [finding.as_dict() for finding in self.findings]
        return {"ok": self.ok, "verdict": self.verdict} | asdict(self) | {"findings": findings}


def _report(
    level: Level, check: str, items: Iterable[object], message: str, advice: str | Advice, *, stays_behind: bool = False
) -> list[Finding]:
    """One finding about `items`, or none if there are none.

    Text that comes from the workspace must go in `items`, since only they have their identifiers withheld.
    """
    found = list(items)
    # A file's name need not be valid Unicode.
    first = tuple(str(item).encode(errors="replace").decode() for item in found[:MAX_ITEMS])
    advice = Advice(advice) if isinstance(advice, str) else advice
    return [Finding(check, level, message, advice, len(found), first, stays_behind)] if found else []


errors = partial(_report, Level.ERROR)
warnings = partial(_report, Level.WARNING)
