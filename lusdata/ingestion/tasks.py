"""What a worker is asked to do with one file, and what it reports.

A finished file waits in a staging folder, under its hash, until the job commits. So a job that is cut short loses no
work and leaves the manifests as they were.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from lusdata.errors import InputRefusedError, LusError, NotAClipError
from lusdata.geometry import Grey, Placement, Rect
from lusdata.ingestion.inputs import Input
from lusdata.manifests.schemas import FileStatus
from lusdata.manifests.table import Record
from lusdata.sources.clip import Header, ProbeShape, Subject

STAGING = "private/staging"
HELD = "private/held"
RULES = "private/rules.json"

# In a staging folder:
SCRATCH = "scratch"
"""Half-done work."""
KNOWN_HASHES = f"{SCRATCH}/known.txt"
"""Files with one of these hashes need no work."""
RESULT = "result.json"
HELD_PICTURE = "held.png"


@dataclass(frozen=True)
class Cleaning:
    """A steward's scan area and masks, in source pixels."""

    area: Rect | None = None
    masks: tuple[Rect, ...] = ()


RULES_JSON = TypeAdapter(dict[str, Cleaning])
"""The cleaning for each `screen_of`, as the file `RULES` holds it."""


def screen_of(header: Header) -> str:
    """A rule holds for one scanner model at one picture size."""
    return f"{header.manufacturer} {header.model} {header.width}x{header.height}".strip()


def read_rules(root: Path) -> dict[str, Cleaning]:
    path = root / RULES
    try:
        return RULES_JSON.validate_json(path.read_bytes()) if path.exists() else {}
    except ValidationError as error:
        raise LusError(f"{path} is not a valid list of rules.\n{error}\n", "Correct or delete it.") from error


@dataclass(frozen=True)
class PreparedClip:
    """How a clip's 616x480 frames follow from its source."""

    source_sha256: str
    source_width: int
    source_height: int
    frame_rate_hz: float | None
    area: Rect
    placement: Placement
    masks: tuple[Rect, ...]
    probe: ProbeShape | None = None
    """As the header gives it."""

    @classmethod
    def of_row(cls, clip: Record) -> Self:
        """From a row of the workspace's `clips`."""
        return cls(
            *(clip["source_sha256"], clip["source_width"], clip["source_height"], clip["frame_rate_hz"]),
            Rect(*clip["area_xyxy"]),
            Placement(clip["scale"], clip["offset_x"], clip["offset_y"], clip["pixel_aspect"]),
            tuple(Rect(*mask) for mask in clip["masks_xyxy"]),
            clip["probe"] and ProbeShape(clip["probe"]),
        )


@dataclass(frozen=True)
class StagedFrames:
    """The frame files that were written for a clip."""

    hashes: tuple[str, ...]
    blank: tuple[bool, ...]
    fingerprint: bytes


class FrameConsumer(Protocol):
    """Work on a clip's clean frames that takes the place of storing them, such as counting their B-lines."""

    def wants(self, header: Header) -> bool: ...

    def __call__(self, clip: PreparedClip, frames: Callable[[], Iterator[Grey]], folder: Path) -> None:
        """Write the results into `folder`. Each call of `frames` streams them from the first."""


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True)
class FileResult:
    status: FileStatus
    source_sha256: str | None = None
    reason: str | None = None
    detail: str = ""
    """For the terminal only, since it may quote the file."""
    header: Header | None = None
    subject: Subject = field(default_factory=Subject)
    prepared: PreparedClip | None = None
    frames: StagedFrames | None = None

    @classmethod
    def refusing(cls, refusal: InputRefusedError, source_sha256: str | None = None) -> Self:
        status = FileStatus.SKIPPED if isinstance(refusal, NotAClipError) else FileStatus.FAILED
        return cls(status, source_sha256, refusal.reason, refusal.detail)


RESULT_JSON = TypeAdapter(FileResult)
CHANGED_MEANWHILE = FileResult(FileStatus.FAILED, reason="changed while it was being read")


@dataclass(frozen=True)
class FileTask:
    item: Input
    staging: Path
    job: str
    """Differs between jobs, since a cluster's workers outlive them."""
    rules: Mapping[str, Cleaning]
    consumer: FrameConsumer | None = None
    """By default the frames are stored."""
    release: Cleaning | None = None
    """The area and masks of a steward who has seen this very clip. They replace any rule, and it is not held."""
    erase: tuple[Rect, ...] = ()
    """The masks that an ingested clip already has, in frame pixels, when its frames are written again."""
    placement: Placement | None = None
    """Likewise its placement, which its labels rely on."""

    @property
    def size_bytes(self) -> int:
        return self.item.size_bytes

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.staging / KNOWN_HASHES, self.item.path
