"""What is known about a file from outside it: the user's options, its path, or a data set's table."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from lusdata.errors import LusError
from lusdata.identity.visits import find_zone, parse_zone
from lusdata.ingestion.inputs import Input, storable

DEFAULT_SOURCE = "hospital"

_VISIT = re.compile(r"(?<![a-z])(?:visit|session)[ _-]?\d{1,3}(?!\d)", re.IGNORECASE)


@dataclass(frozen=True)
class Provenance:
    """Empty where nothing was said."""

    source: str = ""
    licence: str | None = None
    patient: str = ""
    """Used where the file's header has no patient id."""
    identity: str = "path"
    """Where `patient` came from."""
    case: str = ""
    visit: str = ""
    site: str | None = None
    guessed_visit: str = ""
    """Guesses from the path give way to the header; `visit` and `site` do not."""
    guessed_site: str | None = None
    probe: str | None = None
    diagnosis: str | None = None


def compile_pattern(patient_pattern: str) -> re.Pattern[str]:
    example = r"such as 'patient_(?P<patient>\d+)_(?P<site>[LR]\d)'"
    try:
        pattern = re.compile(patient_pattern)
    except re.error as error:
        raise LusError(f"The patient pattern is not a regular expression ({error}). Give one {example}.") from error
    if "patient" not in pattern.groupindex and (not pattern.groups or 1 in _other_groups(pattern)):
        raise LusError(f"The patient pattern has no group for the patient. Give one {example}.")
    return pattern


def from_path(item: Input, pattern: re.Pattern[str] | None, *, source: str, licence: str | None) -> Provenance:
    """The pattern is searched for in the path from the named folder, then in the whole path."""
    relative = PurePosixPath(storable(item.relative))
    match = pattern and (pattern.search(str(relative)) or pattern.search(item.name))
    groups = {"patient": match[1], **match.groupdict()} if match else {}
    patient = (groups.get("patient") or "").strip()
    visit = _VISIT.search(str(relative))
    folder = relative.parent.name
    return Provenance(
        source=source,
        licence=licence,
        patient=patient,
        visit=(groups.get("visit") or "").strip(),
        site=parse_zone(groups.get("site") or ""),
        guessed_visit=visit[0] if visit else "",
        guessed_site=find_zone([relative.stem, folder if folder != patient else ""]),
    )


def _other_groups(pattern: re.Pattern[str]) -> list[int | None]:
    return [pattern.groupindex.get(name) for name in ("site", "visit")]
