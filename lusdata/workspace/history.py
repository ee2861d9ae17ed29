"""The log of a workspace's versions, and where the public manifests of each version are stored."""

import json
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum, auto
from pathlib import Path

from lusdata.errors import LusError

LOG = "history/log.jsonl"
OBJECTS = "history/manifests"
_FORGETTING = "patients forget"
"""How the summary of a forgetting starts. In a log that lus 0.2 wrote, nothing else marks one."""


class VersionKind(StrEnum):
    EDIT = auto()
    FORGETTING = auto()
    """Patients were erased from this version and from all those before it."""


@dataclass(frozen=True)
class Version:
    number: int
    """Counts from 1."""
    time: str
    """ISO 8601, in UTC."""
    summary: str
    manifests: dict[str, str] = field(repr=False)
    """Each manifest's name and the SHA-256 of its file."""
    kind: VersionKind = VersionKind.EDIT


def object_path(sha256: str) -> str:
    """Where a stored manifest lies, relative to the workspace."""
    return f"{OBJECTS}/{sha256}.parquet"


def read_log(root: Path) -> list[Version]:
    """The versions, oldest first."""
    return decode_log((root / LOG).read_bytes()) if (root / LOG).exists() else []


def decode_log(data: bytes) -> list[Version]:
    try:
        return [_decode_version(line) for line in data.splitlines()]
    except (ValueError, TypeError) as error:
        raise LusError(f"{LOG} is damaged ({error}).", "Restore it, or delete it to start a new log.") from error


def _decode_version(line: bytes) -> Version:
    version = Version(**(entry := json.loads(line)))
    if "kind" not in entry and str(version.summary).startswith(_FORGETTING):
        return replace(version, kind=VersionKind.FORGETTING)
    return replace(version, kind=VersionKind(version.kind))


def encode_log(versions: list[Version]) -> bytes:
    """One line of JSON for each version. Only one that is not an ordinary edit names its kind."""
    entries = ({k: v for k, v in asdict(version).items() if v is not VersionKind.EDIT} for version in versions)
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()
