"""What has left the workspace, so that a withdrawn consent can be followed up. A copy is on record before it exists."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Literal

from pydantic_core import from_json

from lusdata.advice import Advice, Command
from lusdata.disk import StrPath, locked, normalised, write_durably
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS
from lusdata.workspace.workspace import Workspace

EXPORTS_FILE = "private/handouts.jsonl"
_LOCK = "private/.handouts.lock"
_RECORD_START = re.compile(rb'(?=\{"kind": )')

Kind = Literal["export", "selection", "share", "report", "prediction", "scores"]


@dataclass(frozen=True)
class ExportRecord:
    kind: Kind
    path: str
    time: str
    clip_ids: list[str]
    forgotten: list[str] = field(default_factory=list, repr=False)
    """The tombstones of the patients who are in this copy, and have been forgotten since."""


@contextmanager
def exports_locked(workspace: Workspace) -> Iterator[None]:
    """Hold this lock while a copy is made or data is erased. Take it before `Workspace.change`.

    So no copy is made of what is being erased, and erasing finds every copy on record. An ingest need not wait.
    """
    if not _keeps_record(workspace):
        yield
        return
    if not (workspace.has_private and os.access(workspace.private, os.W_OK)):
        raise LusError(
            f"Cannot write to {workspace.private}, which keeps the record of copies.",
            Advice("Ask its steward to run this, or to give you a copy from {} to work on.", Command.SHARE),
        )
    with locked(workspace.root / _LOCK, workspace.root):
        yield


def record_export(workspace: Workspace, *, kind: Kind, path: StrPath, clip_ids: Iterable[str]) -> None:
    """Remember which clips are about to be written to `path`. Call it under `exports_locked`."""
    if _keeps_record(workspace):
        now = datetime.now(UTC).isoformat(timespec="seconds")
        new = ExportRecord(kind, str(normalised(path)), now, sorted(set(clip_ids)))
        _write(workspace, [*(record for record in read_exports(workspace) if not _is_rewritten(record, new)), new])


@contextmanager
def recorded(workspace: Workspace, *, kind: Kind, path: StrPath, clip_ids: Iterable[str]) -> Iterator[None]:
    """`record_export` for a block that leaves nothing new if it fails, in which case the record is taken back."""
    before = read_exports(workspace) if _keeps_record(workspace) else None
    record_export(workspace, kind=kind, path=path, clip_ids=clip_ids)
    try:
        yield
    except Exception:
        if before is not None:
            with suppress(LusError):
                _write(workspace, before)
        raise


def read_exports(workspace: Workspace) -> list[ExportRecord]:
    path = workspace.root / EXPORTS_FILE
    lines = _RECORD_START.split(path.read_bytes()) if path.exists() else []
    return [record for line in lines if (record := _decoded(line, workspace))]


def exports_with(workspace: Workspace, clip_ids: Collection[str]) -> list[ExportRecord]:
    return [record for record in read_exports(workspace) if not set(record.clip_ids).isdisjoint(clip_ids)]


def encode_exports(records: Iterable[ExportRecord]) -> bytes:
    return "".join(json.dumps(asdict(record)) + "\n" for record in records).encode()


def _keeps_record(workspace: Workspace) -> bool:
    """A shared copy keeps no record, since it may be handed on. Its private/, if it has one, holds only caches."""
    try:
        os.scandir(workspace.private).close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return workspace.has_private


def _is_rewritten(old: ExportRecord, new: ExportRecord) -> bool:
    """An audit page is written over and over, and one record of it is enough."""
    same_page = (old.kind, old.path) == ("report", new.path)
    return same_page and not old.forgotten and set(old.clip_ids) <= set(new.clip_ids)


def _write(workspace: Workspace, records: Iterable[ExportRecord]) -> None:
    path = workspace.root / EXPORTS_FILE
    try:
        write_durably(path, encode_exports(records))
    except OSError as error:
        problem = f"Cannot put the copy on record in {path}: {error.strerror}."
        raise LusError(problem, "Make room or allow writing, and run the same command again.") from error


def _decoded(line: bytes, workspace: Workspace) -> ExportRecord | None:
    """Read one record. On a full disk, lus 0.2 could leave half a line.

    If such a line still has its path, that copy is taken to hold every clip.
    """
    with suppress(ValueError, TypeError):
        return ExportRecord(**json.loads(line))
    with suppress(ValueError, TypeError, KeyError):
        start = from_json(line.strip(), allow_partial=True)
        clip_ids = workspace.read(CLIPS, ["clip_id"])["clip_id"].tolist()
        return ExportRecord(start["kind"], start["path"], start.get("time", "some day"), clip_ids)
    return None
