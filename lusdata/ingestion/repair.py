"""Writing a clip's frames again from its source file."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lusdata.disk import remove
from lusdata.geometry import Rect
from lusdata.ingestion.inputs import Input
from lusdata.ingestion.intake import Intake
from lusdata.ingestion.receipts import STAGING
from lusdata.ingestion.report import Refusal
from lusdata.ingestion.rules import Cleaning
from lusdata.ingestion.runner import Runner
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.schemas import FRAMES
from lusdata.manifests.table import Record


def repair_frames(intake: Intake, runner: Runner, entries: Sequence[tuple[Input, Record]]) -> list[Refusal]:
    """Restore clips with a missing or changed frame. They keep their area and masks, so their labels still fit."""
    root = runner.workspace.root
    sources = {clip_id_of(entry["source_sha256"]): item for item, entry in entries if entry["source_sha256"]}
    frames = intake.change.read(FRAMES)
    frames = frames[frames["clip_id"].isin(sources)]
    broken = sorted({f["clip_id"] for f in FRAMES.records(frames) if _sha256(root / f["path"]) != f["sha256"]})
    tasks = {}
    for clip_id, task in zip(broken, runner.tasks(sources[clip_id] for clip_id in broken), strict=True):
        clip = intake.clips[clip_id]
        remove(root / STAGING / clip["source_sha256"])
        intake.change.delete(f"{STAGING}/{clip['source_sha256']}")
        masks = tuple(Rect(*mask) for mask in clip["masks_xyxy"])
        tasks[clip_id] = replace(task, release=Cleaning(Rect(*clip["area_xyxy"])), erase=masks)
    receipts = runner.run(list(tasks.values()))
    refusals = []
    for clip_id, task in tasks.items():
        receipt, clip = receipts[task.item.place], intake.clips[clip_id]
        written = receipt.written if receipt.source_sha256 == clip["source_sha256"] else None
        if written and len(written.frames.hashes) == clip["n_frames"]:
            intake.replace_frames(clip_id, written)
        else:
            refusals.append(Refusal(task.item.name, "failed", receipt.reason or "no longer gives the same frames"))
    return refusals


def _sha256(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
