"""What a worker is asked to do with one file, and what it reports.

A finished file waits in private/staging/SHA256/ with its receipt until the job commits, so a job that is cut short
loses no work and leaves the manifests as they were.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, TypeAdapter, with_config

from lusdata.errors import InputRefusedError, NotAClipError
from lusdata.geometry import Placement, Rect
from lusdata.ingestion.inputs import Input
from lusdata.ingestion.rules import Cleaning, Rules
from lusdata.sources.clip import Header, Subject

STAGING = "private/staging"
SCRATCH = f"{STAGING}/scratch"
INGESTED = f"{SCRATCH}/ingested.txt"
AS_INGESTED = f"{SCRATCH}/as_ingested.json"
RAW_FRAMES = "frames.u8"
HELD = "private/held"


@dataclass(frozen=True)
class Task:
    item: Input
    root: Path
    """The workspace, or the folder of predictions."""
    job: str
    """Differs between jobs, since a cluster's workers outlive them."""
    rules: Rules = field(default_factory=dict)
    release: Cleaning | None = None
    """A steward has seen this very clip, so it is not held."""
    erase: tuple[Rect, ...] = ()
    """In frame pixels."""
    for_model: bool = False
    """A model reads the frames once, so they are staged raw, and only those of a B-mode clip."""


@dataclass(frozen=True)
class StagedFrames:
    hashes: tuple[str, ...]
    blank: tuple[bool, ...]
    fingerprint: bytes


@dataclass(frozen=True)
class Written:
    area: Rect
    placement: Placement
    masks: tuple[Rect, ...]
    frames: StagedFrames


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True)
class Receipt:
    status: Literal["ingested", "duplicate", "skipped", "held", "failed"]
    source_sha256: str | None = None
    reason: str | None = None
    detail: str = ""
    """For the terminal only."""
    header: Header | None = None
    subject: Subject = field(default_factory=Subject)
    written: Written | None = None

    @classmethod
    def refusing(cls, refusal: InputRefusedError, source_sha256: str | None = None) -> "Receipt":
        status: Literal["skipped", "failed"] = "skipped" if isinstance(refusal, NotAClipError) else "failed"
        return cls(status, source_sha256, refusal.reason, refusal.detail)


RECEIPT = TypeAdapter(Receipt)

AREAS_AND_MASKS = TypeAdapter(dict[str, tuple[Rect, tuple[Rect, ...]]])
"""What `AS_INGESTED` holds: by hash, the `area_xyxy` and `masks_xyxy` of a workspace's clips."""
