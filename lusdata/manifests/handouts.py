"""What has left the workspace, so that a withdrawn consent can be followed up."""

import json
import logging
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal

from lusdata.errors import LusError
from lusdata.manifests.workspace import StrPath, Workspace
from lusdata.paths import normalised

HANDOUTS = "private/handouts.jsonl"

Kind = Literal["export", "selection", "share", "report", "prediction"]


@dataclass(frozen=True)
class Handout:
    kind: Kind
    path: str
    time: str
    clip_ids: list[str]


def record_handout(workspace: Workspace, *, kind: Kind, path: StrPath, clip_ids: Iterable[str]) -> None:
    """Remember which clips were written to `path`. A copy without private/ keeps no such record."""
    if not workspace.private.is_dir():
        return
    now = datetime.now(UTC).isoformat(timespec="seconds")
    handout = Handout(kind, str(normalised(path)), now, sorted(set(clip_ids)))
    try:
        with (workspace.root / HANDOUTS).open("ab") as file:
            file.write(encode_handouts([handout]))
    except OSError as error:
        logging.getLogger(__name__).warning("This %s is not on the workspace's record: %s.", kind, error.strerror)


def read_handouts(workspace: Workspace) -> list[Handout]:
    path = workspace.root / HANDOUTS
    try:
        return [Handout(**json.loads(line)) for line in path.read_bytes().splitlines()] if path.exists() else []
    except ValueError as error:
        raise LusError(f"{path} has a damaged line ({error}). Remove that line.") from error


def handouts_with(workspace: Workspace, clip_ids: Collection[str]) -> list[Handout]:
    return [handout for handout in read_handouts(workspace) if not set(handout.clip_ids).isdisjoint(clip_ids)]


def encode_handouts(handouts: Iterable[Handout]) -> bytes:
    return "".join(json.dumps(asdict(handout)) + "\n" for handout in handouts).encode()
