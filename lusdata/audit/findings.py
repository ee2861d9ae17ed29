"""What an audit reports."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from lusdata.advice import Advice
from lusdata.display import Displayed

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


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    check: str
    """A stable name, such as `frame_missing`."""
    level: Level
    message: str
    advice: str
    """What to do."""
    count: int
    items: tuple[str, ...]
    """The first `MAX_ITEMS` of what was found, with identifiers withheld."""
    stays_behind: bool
    """It is about something that `lus share` does not copy."""
    topic: str = ""
    """A key of `TOPICS`."""
    private_items: tuple[str, ...] = field(default=(), repr=False)
    """`items` with nothing withheld, so that a file can be found. For the terminal alone."""

    def as_dict(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if name != "private_items"}


@dataclass(frozen=True)
class NotChecked:
    topic: str
    reason: str


@dataclass(frozen=True)
class Audit(Displayed):
    findings: tuple[Finding, ...]
    """Errors first."""
    not_checked: tuple[NotChecked, ...]
    pixels_reviewed: bool
    """A steward has signed every clip's present frames."""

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
        errors, warnings = (
            f"{len(found) or 'no'} {level}{'' if len(found) == 1 else 's'}"
            for level, found in zip(Level, (self.errors, self.warnings), strict=True)
        )
        pixels = "A steward has signed off the pixels." if self.pixels_reviewed else "Pixels are unreviewed."
        return f"{'Sound' if self.ok else 'Not sound'}: {errors}, {warnings}. {pixels}"

    def _as_text(self) -> str:
        return f"{super()._as_text()}\n{self.verdict}"

    def as_dict(self) -> dict[str, object]:
        """What `--json` prints. It holds no identifier."""
        findings = [finding.as_dict() for finding in self.findings]
        return {"ok": self.ok, "verdict": self.verdict} | asdict(self) | {"findings": findings}


def errors(
    check: str, items: Iterable[object], message: str, advice: str | Advice, *, stays_behind: bool = False
) -> list[Finding]:
    """One finding about `items`, or none if there are none. Text from the workspace goes in `items` alone."""
    return _findings(Level.ERROR, check, items, message, advice, stays_behind)


def warnings(
    check: str, items: Iterable[object], message: str, advice: str | Advice, *, stays_behind: bool = False
) -> list[Finding]:
    """As `errors`."""
    return _findings(Level.WARNING, check, items, message, advice, stays_behind)


def _findings(
    level: Level, check: str, items: Iterable[object], message: str, advice: str | Advice, stays_behind: bool
) -> list[Finding]:
    found, advice = list(items), Advice.joined([advice]).for_shell()
    # A file's name need not be valid Unicode.
    first = tuple(str(item).encode(errors="replace").decode() for item in found[:MAX_ITEMS])
    return [Finding(check, level, message, advice, len(found), first, stays_behind)] if found else []
