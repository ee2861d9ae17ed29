"""A steward's areas and masks."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from lusdata.errors import LusError
from lusdata.geometry import Rect
from lusdata.sources.clip import Header

RULES = "private/rules.json"


@dataclass(frozen=True)
class Cleaning:
    """In source pixels."""

    area: Rect | None = None
    masks: tuple[Rect, ...] = ()


Rules = dict[str, Cleaning]
"""By `screen_of`."""

_RULES = TypeAdapter(Rules)


def screen_of(header: Header) -> str:
    """A rule holds for one scanner model at one picture size."""
    return f"{header.manufacturer} {header.model} {header.width}x{header.height}".strip()


def read_rules(root: Path) -> Rules:
    path = root / RULES
    try:
        return _RULES.validate_json(path.read_bytes()) if path.exists() else {}
    except ValidationError as error:
        raise LusError(f"{path} is not a valid list of rules. Correct or delete it.\n{error}") from error


def encode_rules(rules: Rules) -> bytes:
    return _RULES.dump_json(rules, indent=2)
