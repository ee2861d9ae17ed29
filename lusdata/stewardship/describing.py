"""Visits, chest zones and modes from a steward's spreadsheet."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from lusdata.advice import Advice, Command, Placeholder
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.key import open_key
from lusdata.identity.names import words
from lusdata.identity.patients import settle_patients
from lusdata.identity.pseudonyms import DAY_S, ClipSubject
from lusdata.identity.visit_names import DateOrder, VisitName, date_order
from lusdata.identity.zones import parse_zone
from lusdata.manifests.schemas import CLIPS, SUBJECTS
from lusdata.manifests.table import Manifest, plain_values
from lusdata.sources.clip import Mode
from lusdata.spreadsheets import read_rows, write_rows
from lusdata.stewardship.directory import Directory
from lusdata.wording import count
from lusdata.workspace.workspace import Change, Workspace

TEMPLATE = "private/clips.csv"
_MODES = {mode.replace("_", ""): mode.value for mode in Mode}
_MOST_PROBLEMS = 50


def write_clip_template(*, workspace: StrPath = ".") -> Path:
    """A table of clips whose `visit` and zone, under `site`, a steward fills in.

    Each patient's clips are in the order of time. It names real files, so it lies under private/.

    >>> lusdata.write_clip_template(workspace="study").name
    'clips.csv'
    """
    opened = Workspace.open(workspace)
    directory, path = Directory(opened), opened.root / TEMPLATE
    if path.exists():
        raise LusError(f"{path} is already there, perhaps with your work in it.", "Use it, or delete it for a new one.")
    zones = ingested_column(opened, "site")
    roster, visits = directory.roster, directory.roster.visits(open_key(opened))
    subjects = sorted(
        roster.subjects.values(),
        key=lambda s: (roster.patient_of[s.clip_id], s.recorded_at_s or 0, directory.file_of[s.clip_id], s.clip_id),
    )
    rows = (
        [
            *(roster.patient_of[s.clip_id], directory.file_of[s.clip_id], s.clip_id, s.study_date),
            *(s.visit_name, zones.get(s.clip_id, s.site), _clock(s.scan_time_s)),
            *(visits[s.clip_id].visit_order, visits[s.clip_id].phase),
        ]
        for s in subjects
    )
    headings = "patient_id", "file", "clip_id", "study_date", "visit", "site", "time", "visit_order", "phase"
    write_rows(path, headings, rows)
    return path


def _clock(time_s: float | None) -> str:
    return "" if time_s is None else str(timedelta(seconds=int(time_s % DAY_S)))


def describe_clips(table: StrPath, *, workspace: StrPath = ".") -> int:
    """Take `visit`, `zone` (or `site`) and `mode` from a table that names clips by `clip_id` or `file`.

    Returns how many changed. An empty cell changes nothing. If any row is wrong, nothing changes.

    >>> lusdata.describe_clips(lusdata.write_clip_template(workspace="study"), workspace="study")
    0
    """
    rows = read_rows(Path(table), ("clip_id", "file"), ("visit", "zone", "site", "mode"))
    opened = Workspace.open(workspace)
    with opened.change() as change:
        directory, key = Directory(opened), open_key(opened)
        modes = ingested_column(opened, "mode")
        given: dict[str, dict[str, str]] = {}
        problems, order = [], date_order(row.cells.get("visit", "") for row in rows)
        for row in rows:
            try:
                clip_id = directory.clip(row.cells.get("clip_id") or row.cells.get("file", ""))
                if row.cells.get("mode") and clip_id not in modes:
                    first = Command.INGEST(Placeholder("PATH"))
                    raise LusError(f"{clip_id} was only predicted, and has no mode to correct.", "Run {} first.", first)
                for column, value in _values(row.cells, directory.roster.subjects[clip_id], order).items():
                    if given.setdefault(clip_id, {}).setdefault(column, value) != value:
                        raise LusError(f"An earlier line gives {clip_id} another {column}.")
            except LusError as error:
                problems.append(Advice("{}, line {}: {}", table, row.line, error.message))
        if problems:
            if len(problems) > _MOST_PROBLEMS:
                problems[_MOST_PROBLEMS:] = [Advice(f"... and {len(problems) - _MOST_PROBLEMS:,} more.")]
            raise LusError(Advice.joined(["Nothing was changed.", *problems], "\n"))
        ingested, subjects = ingested_column(opened, "site"), directory.roster.subjects
        zones = _changed(given, "zone", {c: subject.site for c, subject in subjects.items()} | ingested)
        names = _changed(given, "visit", {c: subject.visit_name for c, subject in subjects.items()})
        new_modes = _changed(given, "mode", modes)
        set_columns(change, CLIPS, site=zones, mode=new_modes)
        set_columns(change, SUBJECTS, site={c: zones[c] for c in zones.keys() - ingested}, visit_name=names)
        if names:
            settle_patients(change, key)
        changed = {*zones, *names, *new_modes}
        change.commit(f"clips describe: visit, zone or mode of {count(len(changed), 'clip')}")
    return len(changed)


def checked_zone(text: str) -> str:
    """The short spelling of a zone that a person has named."""
    if not (zone := parse_zone(text)):
        raise LusError(f"{text!r} is not a chest zone.", "Write it as L1, right anterior superior, RAS or 7.")
    return zone


def ingested_column(workspace: Workspace, name: str) -> dict[str, str | None]:
    """A column of text in `clips`, by clip."""
    clips = workspace.read(CLIPS, ["clip_id", name])
    return dict(zip(clips["clip_id"].tolist(), plain_values(clips[name]), strict=True))


def set_columns(change: Change, manifest: Manifest, **columns: Mapping[str, str]) -> None:
    """Set each column's new values, given by clip. Clips that the table lacks are passed over."""
    if any(columns.values()) and len(rows := change.read(manifest)):
        clip_ids = rows["clip_id"].tolist()
        for name, values in columns.items():
            if values:
                rows[name] = [values.get(c, old) for c, old in zip(clip_ids, plain_values(rows[name]), strict=True)]
        change.write(manifest, rows)


def _changed(given: Mapping[str, Mapping[str, str]], column: str, known: Mapping[str, str | None]) -> dict[str, str]:
    """By clip, the column's values that differ from those known."""
    return {c: values[column] for c, values in given.items() if column in values and values[column] != known[c]}


def _values(cells: dict[str, str], subject: ClipSubject, order: DateOrder | None) -> dict[str, str]:
    values = {"visit": _visit_name(cells["visit"], subject, order)} if cells.get("visit") else {}
    for text in filter(None, (cells.get("site"), cells.get("zone"))):
        zone = checked_zone(text)
        if values.setdefault("zone", zone) != zone:
            raise LusError("Its `zone` and its `site` differ.", "Keep one of the two columns.")
    if text := cells.get("mode", ""):
        if not (mode := _MODES.get("".join(words(text)))):
            raise LusError(f"{text!r} is not a mode.", f"Write one of {', '.join(Mode)}.")
        values["mode"] = mode
    return values


def _visit_name(text: str, subject: ClipSubject, order: DateOrder | None) -> str:
    """The name with any date rewritten year first, since only this table shows whether day or month comes first."""
    name = VisitName.parse(text)
    if not name.readings or (text == subject.visit_name and not order):
        return text
    # A spreadsheet rewrites the template's dates in its own order.
    known = {subject.study_date, VisitName.parse(subject.visit_name).day(None)} & set(name.readings.values())
    if not (day := name.day(order) or (known.pop() if len(known) == 1 else None)):
        one, other = name.readings.values()
        raise LusError(f"{text!r} may be {one} or {other}, and no other line shows which.", "Write dates year first.")
    return f"{day} {name.rest}".strip()
