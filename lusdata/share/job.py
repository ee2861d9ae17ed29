"""The whole of `lus share`."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from lusdata.audit.findings import Audit, Finding
from lusdata.audit.frames import THREADS
from lusdata.audit.job import Inspection, inspect
from lusdata.audit.pictures import clip_pictures
from lusdata.disk import StrPath, remove
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.manifests.frames import SHARED_MAXIMA, shared_maximum_path
from lusdata.manifests.schemas import CLIPS, FRAMES, PATIENTS
from lusdata.manifests.table import Manifest
from lusdata.share.croissant import CROISSANT, croissant
from lusdata.share.datasheet import DATASHEET, datasheet
from lusdata.share.selection import select_rows
from lusdata.workspace.exports import record_export
from lusdata.workspace.journal import FOLDERS
from lusdata.workspace.licences import clips_by_terms
from lusdata.workspace.workspace import Workspace

_STAGING = ".lus-share-unfinished"
# The manifests come last, since they are what makes a folder a workspace.
_CONTENTS = ("frames", SHARED_MAXIMA, DATASHEET, CROISSANT, "data_manifests")


class AuditFailedError(LusError):
    """Nothing was shared, because of `findings`."""

    def __init__(self, what: str, findings: tuple[Finding, ...]) -> None:
        checks = ", ".join(dict.fromkeys(finding.check for finding in findings))
        super().__init__(f"Nothing was shared: the audit of the {what} found errors ({checks}). Put them right first.")
        self.findings = findings


@dataclass(frozen=True)
class Share:
    path: Path
    patients: int
    clips: int
    frames: int
    licences: dict[str, int]
    """The number of clips shared under each licence."""
    left_out: dict[str, int]
    """The number of clips that stay behind for each reason."""
    audit: Audit
    """Of the copy, which was also searched for the original's identifiers."""


def share_workspace(out: StrPath, *, workspace: StrPath = ".", name: str = "Lung ultrasound frames") -> Share:
    """Copy the public manifests and their frames to the new or empty folder `out`, with a data sheet and metadata.

    Excluded clips, and clips whose licence forbids it, stay behind with all their rows. `name` is the title in the
    data sheet and metadata.

    Raises:
        AuditFailedError: The workspace or the copy has an error in what would be shared. No copy is left.
    """
    opened, target = Workspace.open(workspace), Path(out).absolute()
    _check_target(target, opened)
    if not name.strip():
        raise LusError("The data set's name is empty. Give one, or leave --name out.")
    source = inspect(opened)
    if blocking := tuple(finding for finding in source.audit.errors if not finding.stays_behind):
        raise AuditFailedError("workspace", blocking)
    if found := source.identifiers.find(name, typed=True):
        raise LusError(f"The data set's name holds {min(one.kind for one in found)}. Give another with --name.")
    source.snapshot.require_clips()
    clips = source.snapshot.read(CLIPS)
    groups = clips_by_terms(clips)
    left_out = Counter({"excluded by a steward": int(clips["excluded"].sum())})
    for terms, clip_ids in groups.items():
        if terms.refusal:
            left_out[f"{terms.name}: {terms.refusal}"] += len(clip_ids)
    left_out = +left_out
    shared = [clip_id for terms, clip_ids in groups.items() if not terms.refusal for clip_id in clip_ids]
    if not shared:
        raise LusError(f"No clip may be shared ({'; '.join(left_out)}). `lus audit` lists the licences.")

    tables = select_rows(source.snapshot, shared)
    with _staged(target) as staging:
        _copy_frames(opened.root, staging, tables[FRAMES])
        _write_maxima(source, staging, tables[CLIPS])
        _write_manifests(staging, tables, name, left_out)
        audit = inspect(Workspace(staging), identifiers=source.identifiers, also=(DATASHEET, CROISSANT)).audit
        if not audit.ok:
            raise AuditFailedError("copy", audit.errors)
    record_export(opened, kind="share", path=target, clip_ids=shared)
    audit = replace(audit, not_checked=source.audit.not_checked)
    licences = {terms.name: len(clip_ids) for terms, clip_ids in groups.items() if not terms.refusal}
    return Share(target, len(tables[PATIENTS]), len(shared), len(tables[FRAMES]), licences, dict(left_out), audit)


def _check_target(target: Path, workspace: Workspace) -> None:
    for folder in FOLDERS:
        if target.resolve().is_relative_to((workspace.root / folder).resolve()):
            raise LusError(f"{target} is inside the workspace's {folder}/. Name a folder elsewhere.")
    if target.exists() and (not target.is_dir() or any(path.name != _STAGING for path in target.iterdir())):
        raise LusError(f"{target} is there already, and is not an empty folder. Name a new one.")


@contextmanager
def _staged(target: Path) -> Iterator[Path]:
    """A hidden folder inside `target`, which may be the top of another disk. Its contents move up if all goes well."""
    staging, existed = target / _STAGING, target.exists()
    try:
        remove(staging)
        staging.mkdir(parents=True)
        try:
            yield staging
            for name in _CONTENTS:
                (staging / name).rename(target / name)
            staging.rmdir()
        except BaseException:
            for name in (*_CONTENTS, _STAGING):
                remove(target / name)
            if not existed:
                target.rmdir()
            raise
    except OSError as error:
        raise LusError(
            f"Cannot make the copy in {target}: {error.strerror}. Name a writable folder with enough room."
        ) from error


def _copy_frames(root: Path, staging: Path, frames: pd.DataFrame) -> None:
    def copy(paths: list[str]) -> int:
        for path in paths:
            (staging / path).parent.mkdir(parents=True, exist_ok=True)
            # Not a link, which would change with the original, and not its times, which tell when it was made.
            shutil.copyfile(root / path, staging / path)
        return len(paths)

    with ThreadPoolExecutor(THREADS) as pool, progress("Copying frames", len(frames)) as advance:
        for done in pool.map(copy, (paths.tolist() for _, paths in frames.groupby("clip_id")["path"])):
            advance(done)


def _write_maxima(source: Inspection, staging: Path, clips: pd.DataFrame) -> None:
    """Without them, the copy's audit page would have to decode every frame."""
    pictures = clip_pictures(source.snapshot, source.files, clips)
    (staging / SHARED_MAXIMA).mkdir()
    for clip_id, sha256 in clips.loc[clips["clip_id"].isin(pictures), ["clip_id", "frames_sha256"]].to_numpy():
        (staging / shared_maximum_path(clip_id, sha256)).write_bytes(pictures[clip_id])


def _write_manifests(
    staging: Path, tables: Mapping[Manifest, pd.DataFrame], name: str, left_out: Mapping[str, int]
) -> None:
    files = {manifest: manifest.encode(rows) for manifest, rows in tables.items()}
    (staging / "data_manifests").mkdir()
    for manifest, data in files.items():
        (staging / manifest.path).write_bytes(data)
    (staging / DATASHEET).write_text(datasheet(tables, name=name, left_out=left_out), encoding="utf-8")
    metadata = croissant(tables[CLIPS], files, name=name)
    (staging / CROISSANT).write_text(json.dumps(metadata, indent=2) + "\n", encoding="utf-8")
