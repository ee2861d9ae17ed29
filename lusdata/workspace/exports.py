"""What has left the workspace, so that a withdrawn consent can be followed up."""

import json
import logging
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal

from lusdata.disk import StrPath, normalised
from lusdata.errors import LusError
from lusdata.workspace.workspace import Workspace

EXPORTS_FILE = "private/handouts.jsonl"

Kind = Literal["export", "selection", "share", "report", "prediction"]


@dataclass(frozen=True)
class ExportRecord:
    kind: Kind
    path: str
    time: str
    clip_ids: list[str]


def record_export(workspace: Workspace, *, kind: Kind, path: StrPath, clip_ids: Iterable[str]) -> None:
    """Remember which clips were written to `path`. A copy without private/ keeps no such record."""
    if not workspace.private.is_dir():
        return
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record = ExportRecord(kind, str(normalised(path)), now, sorted(set(clip_ids)))
    try:
        with (workspace.root / EXPORTS_FILE).open("ab") as file:
            file.write(encode_exports([record]))
    except OSError as error:
        logging.getLogger(__name__).warning("This %s is not on the workspace's record: %s.", kind, error.strerror)


def read_exports(workspace: Workspace) -> list[ExportRecord]:
    path = workspace.root / EXPORTS_FILE
    try:
        return [ExportRecord(**json.loads(line)) for line in path.read_bytes().splitlines()] if path.exists() else []
    except ValueError as error:
        raise LusError(f"{path} has a damaged line ({error}).", "Remove that line.") from error


def exports_with(workspace: Workspace, clip_ids: Collection[str]) -> list[ExportRecord]:
    return [record for record in read_exports(workspace) if not set(record.clip_ids).isdisjoint(clip_ids)]


def encode_exports(records: Iterable[ExportRecord]) -> bytes:
    return "".join(json.dumps(asdict(record)) + "\n" for record in records).encode()
