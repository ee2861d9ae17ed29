"""Clips that could not be made safe, and their release."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lusdata.disk import StrPath, remove
from lusdata.errors import LusError
from lusdata.geometry import Rect
from lusdata.identity.key import open_key
from lusdata.ingestion.inputs import Input, find_inputs, stored_path
from lusdata.ingestion.intake import Intake
from lusdata.ingestion.job import run_job
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import HELD, RECEIPT, STAGING, Receipt
from lusdata.ingestion.report import IngestReport
from lusdata.ingestion.rules import RULES, Cleaning, encode_rules, read_rules, screen_of
from lusdata.ingestion.runner import Runner, staging_change
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.table import Record
from lusdata.stewardship.directory import Directory
from lusdata.stewardship.masking import checked_rects
from lusdata.workspace.workspace import Workspace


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


def held_receipts(workspace: Workspace) -> dict[str, Receipt]:
    return {
        path.stem: RECEIPT.validate_json(path.read_bytes()) for path in sorted(workspace.root.glob(f"{HELD}/*.json"))
    }


def held_clips(*, workspace: StrPath = ".") -> list[HeldClip]:
    opened = Workspace.open(workspace)
    files = Directory(opened).file_of
    return [
        HeldClip(
            clip_id,
            receipt.reason or "",
            files[clip_id],
            opened.root / HELD / f"{clip_id}.png",
            screen_of(receipt.header),
            receipt.header.width,
            receipt.header.height,
        )
        for clip_id, receipt in held_receipts(opened).items()
        if receipt.header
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
    """
    if area is None and not masks:
        raise LusError("Give the scan area (--area) or what to erase (--mask), as x0,y0,x1,y1 in the held picture.")
    opened = Workspace.open(workspace)
    with staging_change(opened) as change:
        held = {found.clip_id: found for found in held_clips(workspace=opened)}
        if len(named := Directory(opened).clips(clip) & held.keys()) != 1:
            raise LusError(f"{clip!r} does not name one held clip. `lus clips held` lists them.")
        chosen = held[named.pop()]
        screen = Rect(0, 0, chosen.width, chosen.height)
        cleaning = Cleaning(None if area is None else checked_rects([area], screen)[0], checked_rects(masks, screen))
        intake, runner = Intake(change, open_key(opened)), Runner(opened)
        entries = {clip_id_of(entry["source_sha256"]): entry for entry in intake.ledger.with_status("held")}
        if not (source := _source_of(entries[chosen.clip_id])):
            raise LusError(
                f"{chosen.file} has moved or changed. Run `lus ingest` on it where it is now, then release it."
            )
        inputs, rules = {chosen.clip_id: source}, read_rules(opened.root)
        if save_rule:
            rules[chosen.screen] = cleaning
            change.write_file(RULES, encode_rules(rules))
            alike = [other.clip_id for other in held.values() if other.screen == chosen.screen]
            inputs |= {clip_id: found for clip_id in alike if (found := _source_of(entries[clip_id]))}
            remove(opened.root / STAGING)  # What an interrupted job staged was cleaned without this rule.
        remove(opened.root / STAGING / entries[chosen.clip_id]["source_sha256"])
        first, *others = (replace(task, rules=rules) for task in runner.tasks(item for item, _ in inputs.values()))
        tasks = [replace(first, release=cleaning), *others]
        return run_job(intake, runner, list(inputs.values()), "clips release", tasks=tasks)


def _source_of(entry: Record) -> tuple[Input, Provenance] | None:
    place = entry["path"], entry["member"], entry["stamp"]
    found = [item for item in find_inputs([stored_path(entry["path"])]) if item.place == place]
    return (found[0], Provenance(**json.loads(entry["options"]))) if found else None
