"""The log of changes, and the stored versions of the public manifests."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lusdata.errors import LusError

LOG = "history/log.jsonl"
OBJECTS = "history/manifests"
FORGETTING = "patients forget"
"""Starts the summary of a version that rewrote all those before it."""


@dataclass(frozen=True)
class Version:
    number: int
    """From 1."""
    time: str
    """ISO 8601, in UTC."""
    summary: str
    manifests: dict[str, str] = field(repr=False)
    """Each manifest's name and the SHA-256 of its file."""


def object_path(sha256: str) -> str:
    """Where a stored manifest lies, from the workspace."""
    return f"{OBJECTS}/{sha256}.parquet"


def read_log(root: Path) -> list[Version]:
    """Oldest first."""
    return decode_log((root / LOG).read_bytes()) if (root / LOG).exists() else []


def decode_log(data: bytes) -> list[Version]:
    try:
        return [Version(**json.loads(line)) for line in data.splitlines()]
    except (ValueError, TypeError) as error:
        raise LusError(f"{LOG} is damaged ({error}). Restore it, or delete it to start a new log.") from error


def encode_log(versions: list[Version]) -> bytes:
    return "".join(json.dumps(asdict(version)) + "\n" for version in versions).encode()
