"""Visits and chest sites from a steward's spreadsheet."""

from pathlib import Path

from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.key import open_key
from lusdata.identity.roster import settle_patients
from lusdata.identity.visits import parse_zone
from lusdata.manifests.schemas import CLIPS, SUBJECTS
from lusdata.spreadsheets import read_rows, write_rows
from lusdata.stewardship.directory import Directory
from lusdata.workspace.workspace import Workspace

TEMPLATE = "private/clips.csv"


def write_clip_template(*, workspace: StrPath = ".") -> Path:
    """A table of clips whose `visit` and `site` a steward fills in. It names real files, so it lies under private/."""
    opened = Workspace.open(workspace)
    directory = Directory(opened)
    path = opened.root / TEMPLATE
    if path.exists():
        raise LusError(f"{path} is already there, perhaps with your work in it. Use it, or delete it for a new one.")
    rows = []
    for clip in CLIPS.records(opened.read(CLIPS)):
        subject = directory.subjects[clip["clip_id"]]
        file = directory.file_of[clip["clip_id"]]
        rows.append(
            (clip["patient_id"], file, clip["clip_id"], subject["study_date"], subject["visit_name"], clip["site"])
        )
    write_rows(
        path, ("patient_id", "file", "clip_id", "study_date", "visit", "site"), sorted(rows, key=lambda row: row[:3])
    )
    return path


def describe_clips(table: StrPath, *, workspace: StrPath = ".") -> int:
    """Take `visit` and `site` from a CSV file that names clips by `clip_id` or `file`. Returns how many changed.

    An empty cell changes nothing. If any row is wrong, nothing changes.
    """
    rows = read_rows(Path(table), ("clip_id", "file"), ("visit", "site"))
    opened = Workspace.open(workspace)
    with opened.change() as change:
        directory, key = Directory(opened), open_key(opened)
        given: dict[str, dict[str, str]] = {}
        problems = []
        for row in rows:
            try:
                clip_id = directory.clip(row.cells.get("clip_id") or row.cells.get("file", ""))
                for column, value in _values(row.cells).items():
                    if given.setdefault(clip_id, {}).setdefault(column, value) != value:
                        raise LusError(f"An earlier line gives {clip_id} another {column}.")
            except LusError as error:
                problems.append(f"{table}, line {row.line}: {error}")
        if problems:
            raise LusError("\n".join(["Nothing was changed.", *problems]))
        clips, changed = CLIPS.records(change.read(CLIPS)), 0
        for clip in clips:
            subject, values = directory.subjects[clip["clip_id"]], given.get(clip["clip_id"], {})
            before = clip["site"], subject["visit_name"]
            clip["site"], subject["visit_name"] = values.get("site", before[0]), values.get("visit", before[1])
            changed += before != (clip["site"], subject["visit_name"])
        change.write(CLIPS, CLIPS.rows(clips))
        change.write(SUBJECTS, SUBJECTS.rows(directory.subjects.values()))
        settle_patients(change, key)
        change.commit(f"clips describe: visit or site of {changed} clips")
    return changed


def _values(cells: dict[str, str]) -> dict[str, str]:
    values = {column: cells[column] for column in ("visit", "site") if cells.get(column)}
    if "site" in values:
        if not (site := parse_zone(values["site"])):
            raise LusError(f"{values['site']!r} is not a chest site. Write it as L1, right 4, RUA or 7.")
        values["site"] = site
    return values
