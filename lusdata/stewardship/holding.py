"""Clips that are held back because they could not be cleared of text, and their release."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lusdata.advice import Command, Option
from lusdata.disk import StrPath, remove
from lusdata.errors import LusError
from lusdata.geometry import Rect
from lusdata.identity.key import open_key
from lusdata.ingestion.dispatch import Workers
from lusdata.ingestion.held import held_results
from lusdata.ingestion.index import FileEntry
from lusdata.ingestion.inputs import Input, find_inputs, stored_path
from lusdata.ingestion.intake import Intake, file_tasks
from lusdata.ingestion.job import IngestReport, ingest_inputs, staging_change
from lusdata.ingestion.tasks import (
    HELD,
    RULES,
    RULES_JSON,
    STAGING,
    Cleaning,
    read_rules,
    screen_of,
)
from lusdata.manifests.frames import OVERVIEWS
from lusdata.manifests.schemas import CLIPS, FINGERPRINTS, FRAMES, PUBLIC, FileStatus
from lusdata.stewardship.directory import Directory
from lusdata.stewardship.masking import MASKED, Affected, checked_rects, delete_pictures
from lusdata.wording import count
from lusdata.workspace.exports import exports_locked
from lusdata.workspace.undoing import PLACES, StaleError, revert
from lusdata.workspace.workspace import Change, Edit, Workspace

_LARGE_TABLES = {manifest.path: manifest for manifest in (FRAMES, FINGERPRINTS)}


@dataclass(frozen=True)
class HeldClip:
    clip_id: str
    reason: str
    file: str
    picture: Path
    """The maximum over its frames, at the source's size, with nothing removed."""
    screen: str
    """Its scanner and picture size, for which a rule can be saved."""
    width: int
    height: int


def held_clips(*, workspace: StrPath = ".") -> list[HeldClip]:
    """The clips that could not be cleared of text automatically, and wait for a steward.

    >>> lusdata.held_clips(workspace="study")
    []
    """
    opened = Workspace.open(workspace)
    files, folder = Directory(opened).file_of, opened.root / HELD
    return [
        HeldClip(c, result.reason or "", files[c], folder / f"{c}.png", screen_of(header), header.width, header.height)
        for c, result in held_results(opened).items()
        if (header := result.header)
    ]


def release_clip(
    clip: str,
    *,
    workspace: StrPath = ".",
    area: Sequence[int] | None = None,
    masks: Sequence[Sequence[int]] = (),
    save_rule: bool = False,
) -> IngestReport:
    """Ingest a held clip with the steward's area or masks, as x0, y0, x1, y1 in source pixels.

    Text found automatically is removed as well. With `save_rule`, the same area and masks apply from now on to
    this scanner model at this picture size, starting with its other held clips.

    >>> lusdata.ingest("screenshot.dcm", workspace="study").files
    {'held': 1}
    >>> lusdata.release_clip("screenshot.dcm", area=(0, 240, 154, 360), workspace="study").clips
    1
    """
    if area is None and not masks:
        raise LusError(
            "A release needs the scan area or something to erase.",
            "Give {} or {}, as x0,y0,x1,y1 in the held picture.",
            *(Option("area"), Option("masks")),
        )
    opened = Workspace.open(workspace)
    with staging_change(opened) as change:
        held = {found.clip_id: found for found in held_clips(workspace=opened)}
        if len(named := Directory(opened).clips(clip) & held.keys()) != 1:
            raise LusError(f"{clip!r} does not name one held clip.", "{} lists them.", Command.CLIPS_HELD)
        chosen = held[named.pop()]
        screen = Rect(0, 0, chosen.width, chosen.height)
        cleaning = Cleaning(None if area is None else checked_rects([area], screen)[0], checked_rects(masks, screen))
        intake = Intake(change, open_key(opened), STAGING)
        entries = {entry.clip_id: entry for entry in intake.index.with_status(FileStatus.HELD)}
        entry, rules = entries[chosen.clip_id], read_rules(opened.root)
        if not (source := _source_of(entry)):
            raise LusError(
                f"{chosen.file} has moved or changed.", "Run {} on it where it is now, then release it.", Command.INGEST
            )
        inputs = {source: entry.provenance}
        if save_rule:
            rules[chosen.screen] = cleaning
            change.write_file(RULES, RULES_JSON.dump_json(rules, indent=2))
            alike = [entries[other.clip_id] for other in held.values() if other.screen == chosen.screen]
            inputs |= {item: other.provenance for other in alike if (item := _source_of(other))}
            remove(opened.root / STAGING)  # What an interrupted job staged was cleaned without this rule.
        remove(opened.root / STAGING / str(entry.source_sha256))
        first, *others = (replace(task, rules=rules) for task in file_tasks(opened, STAGING, inputs))
        return ingest_inputs(
            intake, Workers(), inputs, "clips release", tasks=[replace(first, release=cleaning), *others]
        )


def release_with_undo(
    clip_id: str, edit: Edit, cleaning: Cleaning, *, workspace: Workspace, save_rule: bool
) -> tuple[IngestReport, Callable[[], None]]:
    """`release_clip` as part of `edit`. Also returns a function that holds the released clips again."""
    screens = {c: screen_of(result.header) for c, result in held_results(workspace).items() if result.header}
    alike = [c for c in screens if c == clip_id or (save_rule and screens[c] == screens.get(clip_id))]
    held = {c: {path.name: path.read_bytes() for path in workspace.root.glob(f"{HELD}/{c}.*")} for c in alike}
    report = release_clip(clip_id, workspace=workspace, area=cleaning.area, masks=cleaning.masks, save_rule=save_rule)
    ingested = set(workspace.read(CLIPS, ["clip_id"])["clip_id"].tolist())
    # The two large tables are not worth keeping in memory, since the clips' rows in them are easily found.
    small = replace(edit, replaced={p: both for p, both in edit.replaced.items() if p not in _LARGE_TABLES})
    return report, partial(_hold_again, workspace, small, {c: held[c] for c in held.keys() & ingested})


def _hold_again(workspace: Workspace, release: Edit, held: Mapping[str, Mapping[str, bytes]]) -> None:
    with exports_locked(workspace), workspace.change() as change:
        clips = [clip for clip in CLIPS.records(change.read(CLIPS)) if clip["clip_id"] in held]
        revert(change, release)
        for manifest in _LARGE_TABLES.values():
            rows = change.read(manifest)
            change.write(manifest, rows[~rows["clip_id"].isin(held)])
        if Affected.by(workspace, list(held)) != Affected(tuple(held), (), ()) or _has_dangling_references(change):
            raise StaleError("That release cannot be undone, since the clip has been used.", "Exclude it instead.")
        for clip_id, files in held.items():
            for name, data in files.items():
                change.write_file(f"{HELD}/{name}", data)
            for folder in ("frames", MASKED):
                change.delete(f"{folder}/{clip_id}")
        delete_pictures(change, clips, spared=(OVERVIEWS, PLACES))
        change.commit(f"clips release: held {count(len(held), 'clip')} again")


def _has_dangling_references(change: Change) -> bool:
    """Whether a label, sign-off, link or split refers to a row that is gone."""
    tables = {manifest.name: change.read(manifest) for manifest in PUBLIC}
    references = ((m.name, c.name, *c.refers_to.split(".")) for m in PUBLIC for c in m.columns if c.refers_to)
    return not all(tables[name][column].dropna().isin(tables[to][key]).all() for name, column, to, key in references)


def _source_of(entry: FileEntry) -> Input | None:
    """The file, if it is still where and as it was."""
    place = entry.path, entry.member, entry.stamp
    return next((item for item in find_inputs([stored_path(entry.path)]) if item.place == place), None)
