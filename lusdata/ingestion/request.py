"""The scans that a user names, with what the options say about them."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.ingestion.inputs import Input, Place, find_inputs, no_files, require_inputs
from lusdata.ingestion.provenance import Provenance, compile_pattern, from_path
from lusdata.workspace.exports import read_exports
from lusdata.workspace.workspace import Workspace

POCUS = "pocus"


@dataclass(frozen=True)
class Request:
    roots: tuple[Path, ...]
    pattern: re.Pattern[str] | None
    source: str
    licence: str | None

    @classmethod
    def checked(
        cls,
        paths: StrPath | Sequence[StrPath],
        patient_pattern: str | None,
        source: str | None,
        licence: str | None = None,
    ) -> Self:
        """Refuses a wrong call before anything is written for it."""
        roots = tuple(map(Path, paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]))
        pattern = None if patient_pattern is None else compile_pattern(patient_pattern)
        if source is not None and (source == POCUS or not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", source)):
            raise LusError(
                f"A source is a short lower-case name such as `site_b`, and not `{POCUS}`: {source!r} won't do."
            )
        require_inputs(roots)
        return cls(roots, pattern, source or "", licence)

    def inputs(self, workspace: Workspace | None, known: Collection[Place] = ()) -> list[tuple[Input, Provenance]]:
        """Every file, apart from what was written from `workspace`."""
        handouts = read_exports(workspace) if workspace else []
        # Predictions may lie among the scans, so the walk passes over their files and not their folder.
        own_output = [Path(handout.path) for handout in handouts if handout.kind != "prediction"]
        items = find_inputs(self.roots, known=known, leave_out=own_output)
        if not items:
            raise no_files(self.roots)
        inputs = [(item, from_path(item, self.pattern, source=self.source, licence=self.licence)) for item in items]
        if self.pattern and not any(said.patient or said.site or said.visit for _, said in inputs):
            logging.getLogger(__name__).warning("The patient pattern matches no path, such as %s.", items[0].relative)
        return inputs
