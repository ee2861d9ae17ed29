"""The scans that a user names, with what the options and the paths say about each."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import TypeAdapter

from lusdata.advice import Advice, Command
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.visit_names import VisitName, date_order, find_phase
from lusdata.identity.zones import find_zone, parse_zone
from lusdata.ingestion.inputs import Input, Place, find_inputs, no_files, require_inputs, storable
from lusdata.manifests.schemas import PUBLIC_SOURCES, Identity
from lusdata.workspace.exports import read_exports
from lusdata.workspace.workspace import Workspace

_VISIT = re.compile(r"(?<![a-z])(?:visit|session)[ _-]?\d{1,3}(?!\d)", re.IGNORECASE)
_STAGE = re.compile(r"(pre|post|before|after)[ _-]?(hd|dialysis)?", re.IGNORECASE)
_PATTERN_EXAMPLE = r"Give one such as 'patient_(?P<patient>\d+)_(?P<zone>[LR]\d)'."


@dataclass(frozen=True)
class FileProvenance:
    """What is known about a file from outside it: options, its path, or a data set's table. Empty where nothing is."""

    source: str = ""
    licence: str | None = None
    patient: str = ""
    """Used where the file's header has no patient id."""
    identity: Identity = Identity.PATH
    """Where `patient` came from."""
    case: str = ""
    visit: str = ""
    site: str | None = None
    guessed_visit: str = ""
    """Guesses from the path give way to the header; `visit` and `site` do not."""
    guessed_site: str | None = None
    guessed_phase: str | None = None
    probe: str | None = None
    diagnosis: str | None = None
    set_by_prediction: tuple[str, ...] = ()
    """Of an ingested file: the fields that a prediction's pattern gave, and that the next one may correct."""


PROVENANCE_JSON = TypeAdapter(FileProvenance)


@dataclass(frozen=True)
class InputRequest:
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
        pattern = None if patient_pattern is None else _compiled(patient_pattern)
        if source is not None and (source in PUBLIC_SOURCES or not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", source)):
            raise LusError(
                f"{source!r} cannot name a source.",
                f"Use a short lower-case name such as `site_b`, and not `{'` or `'.join(sorted(PUBLIC_SOURCES))}`.",
            )
        require_inputs(roots)
        return cls(roots, pattern, source or "", licence)

    def inputs(self, workspace: Workspace, known: Collection[Place]) -> dict[Input, FileProvenance]:
        """Every file, in a fixed order, apart from what was written from `workspace`."""
        # Predictions may lie among the scans, so the walk passes over their files and not their folder.
        exported = [Path(record.path) for record in read_exports(workspace) if record.kind != "prediction"]
        inputs = {item: self._provenance(item) for item in find_inputs(self.roots, known=known, leave_out=exported)}
        if not inputs:
            raise no_files(self.roots)
        if self.pattern and not any(given.patient or given.site or given.visit for given in inputs.values()):
            example = next(iter(inputs)).relative
            logging.getLogger(__name__).warning("The patient pattern matches no path, such as %s.", example)
        names = sorted({given.visit for given in inputs.values()})
        unclear = [name for name in names if len(set(VisitName.parse(name).readings.values())) > 1]
        if unclear and not date_order(names):
            logging.getLogger(__name__).warning(
                Advice(
                    "No path here shows whether {} has its day or its month first. Unless another visit does, it has "
                    "no date or order. Give dates year first with {}.",
                    *(unclear[0], Command.CLIPS_TEMPLATE),
                )
            )
        return inputs

    def _provenance(self, item: Input) -> FileProvenance:
        """The pattern is searched for in the path from the named folder, then in the whole path."""
        relative = PurePosixPath(storable(item.relative))
        match = self.pattern and (self.pattern.search(str(relative)) or self.pattern.search(item.name))
        groups = {"patient": match[1], **match.groupdict()} if match else {}
        patient = (groups.get("patient") or "").strip()
        visit, folder = _VISIT.search(str(relative)), relative.parent.name
        stages = filter(_STAGE.fullmatch, relative.parent.parts)  # visit_2/pre/ and visit_2/post/ are two visits.
        return FileProvenance(
            source=self.source,
            licence=self.licence,
            patient=patient,
            visit=(groups.get("visit") or "").strip(),
            site=parse_zone(groups.get("zone") or groups.get("site") or ""),
            guessed_visit=" ".join([visit[0], *stages]) if visit else "",
            guessed_site=find_zone([relative.stem, folder if folder != patient else ""]),
            guessed_phase=find_phase(
                part for part in (relative.stem, *reversed(relative.parent.parts)) if part != patient
            ),
        )


def _compiled(patient_pattern: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(patient_pattern)
    except re.error as error:
        raise LusError(f"The patient pattern is not a regular expression ({error}).", _PATTERN_EXAMPLE) from error
    first_is_taken = 1 in map(pattern.groupindex.get, ("zone", "site", "visit"))
    if "patient" not in pattern.groupindex and (not pattern.groups or first_is_taken):
        raise LusError("The patient pattern has no group for the patient.", _PATTERN_EXAMPLE)
    return pattern
