"""Folders of predictions in format version 1, which kept their patients' identities in a private/ of their own."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter

from lusdata.disk import remove
from lusdata.ingestion.inputs import Input, stored_path
from lusdata.ingestion.request import PROVENANCE_JSON, FileProvenance
from lusdata.ingestion.tasks import FileResult
from lusdata.manifests.predictions import SCORED_FILES
from lusdata.manifests.schemas import FileStatus
from lusdata.manifests.table import Column, Manifest
from lusdata.sources.clip import Subject

_NAMING = "private/naming.json"
_SUBJECT = TypeAdapter(Subject)
_INPUTS = Manifest(
    "inputs",
    "input file seen",
    ("number",),
    (*SCORED_FILES.columns, *(Column(name, pa.string(), "") for name in ("path", "member", "options", "subject"))),
    private=True,
)


def stored_files(folder: Path) -> list[tuple[Input, FileProvenance, FileResult]]:
    """The files and patients in its private/, for its workspace to take over."""
    path, files = folder / _INPUTS.path, []
    for row in _INPUTS.records(_INPUTS.read(path)) if path.exists() else ():
        # A held file's picture was not kept, so that file is left to be read again.
        if row["status"] != FileStatus.HELD:
            status = FileStatus.PREDICTED if row["status"] in ("scored", "duplicate") else FileStatus(row["status"])
            result = FileResult(
                status, row["source_sha256"], row["reason"], subject=_SUBJECT.validate_json(row["subject"])
            )
            item = Input(stored_path(row["path"]), row["member"], "", 0, row["file_id"])
            files.append((item, PROVENANCE_JSON.validate_json(row["options"]), result))
    return files


def discard(folder: Path) -> None:
    """Remove its private/, once a workspace has taken it over."""
    if (folder / _NAMING).exists():
        remove(folder / "private")


def naming(folder: Path) -> Mapping[str, str | None]:
    """The key and the workspace behind its pseudonyms. It is empty for a folder of a later format."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / _NAMING).read_bytes()))
    return {}
