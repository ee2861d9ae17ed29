"""Making a share: choosing the clips that may leave, copying them with their rows, and auditing the copy."""

import errno
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from lusdata.advice import Command, Option
from lusdata.audit.findings import Audit, Finding
from lusdata.audit.frames import FrameFault, check_frame
from lusdata.audit.job import Inspection, audit_copy, inspect
from lusdata.audit.pictures import clip_overviews
from lusdata.curation.duplicates.dismissals import pruned_dismissals
from lusdata.disk import THREADS, StrPath, is_occupied, staged_folder
from lusdata.display import progress
from lusdata.errors import LusError
from lusdata.identity.study_protocol import remember_protocol, stated_protocol
from lusdata.manifests.frames import SHARED_OVERVIEWS, shared_overview_path
from lusdata.manifests.schemas import (
    CLIPS,
    CORRECTIONS,
    FILES,
    FINGERPRINTS,
    FRAMES,
    LINKS,
    PATIENTS,
    PUBLIC,
    ZONE_RATINGS,
    FileStatus,
)
from lusdata.manifests.table import Manifest
from lusdata.share.documents import CROISSANT, DATASHEET, croissant, datasheet
from lusdata.workspace.cohort import bridging_links
from lusdata.workspace.exports import exports_locked, recorded
from lusdata.workspace.journal import FOLDERS
from lusdata.workspace.licences import clips_by_terms
from lusdata.workspace.signoff import require_signed
from lusdata.workspace.workspace import Workspace


class AuditFailedError(LusError):
    """Nothing was shared, because the audit of the workspace or of its copy found the errors in `findings`."""

    def __init__(self, what: str, findings: tuple[Finding, ...]) -> None:
        checks = ", ".join(dict.fromkeys(finding.check for finding in findings))
        problem = f"Nothing was shared: the audit of the {what} found errors ({checks})."
        super().__init__(problem, "Put them right first.")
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
    """The audit of the copy, which was also searched for the original's identifiers."""


def share_workspace(out: StrPath, *, workspace: StrPath = ".", name: str = "Lung ultrasound frames") -> Share:
    """Copy the public manifests and their frames to the new or empty folder `out`, with a data sheet and metadata.

    Excluded clips, and clips whose licence forbids it, stay behind with all their rows. So does every trace of clips
    that were only predicted. `name` is the title in the data sheet and metadata.

    Every clip must be signed off, unless it is published or simulated.

    Raises:
        AuditFailedError: The workspace or the copy has an error in what would be shared. No copy is left.

    >>> share = lusdata.share_workspace("for-collaborator", workspace="study")
    >>> share.audit.ok, (share.path / "private").exists()
    (True, False)
    """
    opened, target = Workspace.open(workspace), Path(out).absolute()
    _check_target(target, opened)
    if not name.strip():
        raise LusError("The data set's name is empty.", "Give one, or leave {} out.", Option("name"))
    with exports_locked(opened):
        return _share(opened, target, name)


def _share(workspace: Workspace, target: Path, name: str) -> Share:
    # Each frame is read and hashed once, just before it is copied.
    source = inspect(workspace, open_frames=False)
    if _blocking(source):
        raise _refusal(workspace)
    if kinds := {identifier.kind for identifier in source.identifiers.find(name, free_text=True)}:
        raise LusError(f"The data set's name holds {min(kinds)}.", "Give another with {}.", Option("name"))
    source.snapshot.require_clips()
    shared, licences, left_out = _choose_clips(source.snapshot.read(CLIPS))
    require_signed(source.snapshot, shared)
    tables = _select_rows(source.snapshot, shared)
    try:
        # The manifests come last, since they are what makes a folder a workspace.
        with (
            recorded(workspace, kind="share", path=target, clip_ids=shared),
            staged_folder(target, last="data_manifests") as staging,
        ):
            if not _copy_frames(source.snapshot, staging, shared):
                raise _refusal(workspace)
            _write_overviews(source, staging, tables[CLIPS])
            _write_manifests(staging, tables, name, left_out)
            remember_protocol(Workspace(staging), stated_protocol(workspace))
            audit = audit_copy(Workspace(staging), source, (DATASHEET, CROISSANT))
            if not audit.ok:
                raise AuditFailedError("copy", audit.errors)
    except OSError as error:
        problem = f"Cannot make the copy in {target}: {error.strerror}."
        raise LusError(problem, "Name a writable folder with enough room.") from error
    audit = replace(audit, not_checked=source.audit.not_checked)
    return Share(target, len(tables[PATIENTS]), len(shared), len(tables[FRAMES]), licences, left_out, audit)


def _blocking(inspection: Inspection) -> tuple[Finding, ...]:
    return tuple(finding for finding in inspection.audit.errors if not finding.stays_behind)


def _refusal(workspace: Workspace) -> LusError:
    """Once an error is known, a full audit lists them all."""
    if blocking := _blocking(inspect(workspace)):
        return AuditFailedError("workspace", blocking)
    return LusError("Nothing was shared: the workspace changed, or could not be read for a moment.", "Try again.")


def _check_target(target: Path, workspace: Workspace) -> None:
    for folder in FOLDERS:
        if target.resolve().is_relative_to((workspace.root / folder).resolve()):
            raise LusError(f"{target} is inside the workspace's {folder}/.", "Name a folder elsewhere.")
    if is_occupied(target):
        raise LusError(f"{target} is there already, and is not an empty folder.", "Name a new one.")


def _choose_clips(clips: pd.DataFrame) -> tuple[set[str], dict[str, int], dict[str, int]]:
    """The ids of the clips that may be shared, their number by licence, and the number left out by reason."""
    shared, licences = set[str](), dict[str, int]()
    left_out = +Counter({"excluded by a steward": int(clips["excluded"].sum())})
    for terms, clip_ids in clips_by_terms(clips).items():
        if terms.refusal:
            left_out[f"{terms.name}: {terms.refusal}"] += len(clip_ids)
        else:
            shared.update(clip_ids)
            licences[terms.name] = len(clip_ids)
    if not shared:
        raise LusError(f"No clip may be shared ({'; '.join(left_out)}).", "{} lists the licences.", Command.AUDIT)
    return shared, licences, dict(left_out)


def _select_rows(workspace: Workspace, clip_ids: Collection[str]) -> dict[Manifest, pd.DataFrame]:
    """These clips, their files and patients, and every row that refers to nothing else."""
    tables = {manifest: workspace.read(manifest) for manifest in PUBLIC}
    all_links, files, patients = tables[LINKS], tables[FILES], tables[PATIENTS]
    clips = tables[CLIPS] = tables[CLIPS][tables[CLIPS]["clip_id"].isin(clip_ids)]
    files = files[files["status"] == FileStatus.INGESTED]
    tables[FILES] = files[files["source_sha256"].isin(clips["source_sha256"])]
    tables[PATIENTS] = patients[patients["patient_id"].isin(clips["patient_id"])]
    for counts in (ZONE_RATINGS, CORRECTIONS):
        tables[counts] = tables[counts][tables[counts]["clip_id"].isin(clip_ids)]
    by_name = {manifest.name: manifest for manifest in PUBLIC}
    # One pass is enough, since each manifest comes after those that it refers to.
    for manifest in PUBLIC:
        for column in manifest.columns:
            if column.refers_to:
                target, _, name = column.refers_to.partition(".")
                values = tables[manifest][column.name]
                tables[manifest] = tables[manifest][values.isna() | values.isin(tables[by_name[target]][name])]
    tables[LINKS] = pd.concat([tables[LINKS], bridging_links(all_links, tables[LINKS], tables[PATIENTS]["patient_id"])])
    tables[FINGERPRINTS] = pruned_dismissals(tables[FINGERPRINTS], lambda clip_id: clip_id in clip_ids)
    return tables


def _copy_frames(source: Workspace, staging: Path, shared: Collection[str]) -> bool:
    """Check every frame, and write those of the `shared` clips. False if one is damaged, which is never written."""

    def copy(clip_id: str) -> bool:
        if clip_id in shared:
            (staging / by_clip[clip_id][0][0]).parent.mkdir(parents=True)
        for path, sha256 in by_clip[clip_id]:
            if isinstance(data := check_frame(source.root, path, sha256), FrameFault):
                return False
            if clip_id in shared:
                _write_verified(staging / path, data)
        return True

    frames, by_clip = source.read(FRAMES, ["clip_id", "path", "sha256"]), defaultdict(list)
    for clip_id, path, sha256 in frames.to_numpy().tolist():
        by_clip[clip_id].append((path, sha256))
    # Leaving the loop, for an error too, cancels the clips that are still waiting.
    with ThreadPoolExecutor(THREADS) as pool, progress("Copying frames", len(frames)) as advance:
        for rows, is_intact in zip(by_clip.values(), pool.map(copy, by_clip), strict=True):
            if not is_intact:
                return False
            advance(len(rows))
    return True


def _write_verified(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    if path.read_bytes() != data:
        raise OSError(errno.EIO, "a frame does not read back as it was written")


def _write_overviews(source: Inspection, staging: Path, clips: pd.DataFrame) -> None:
    """With each clip's overview, the copy's audit page need not decode all the frames."""
    # A still is its own overview.
    overviews = clip_overviews(source.snapshot, source.files, clips[clips["n_frames"] > 1], lambda found: found.png)
    (staging / SHARED_OVERVIEWS).mkdir()
    for clip_id, sha256 in clips.loc[clips["clip_id"].isin(overviews), ["clip_id", "frames_sha256"]].to_numpy():
        (staging / shared_overview_path(clip_id, sha256)).write_bytes(overviews[clip_id])


def _write_manifests(
    staging: Path, tables: Mapping[Manifest, pd.DataFrame], name: str, left_out: Mapping[str, int]
) -> None:
    files = {manifest: manifest.encode(rows) for manifest, rows in tables.items()}
    (staging / "data_manifests").mkdir()
    for manifest, data in files.items():
        (staging / manifest.path).write_bytes(data)
    (staging / DATASHEET).write_text(datasheet(tables, name=name, left_out=left_out), encoding="utf-8")
    (staging / CROISSANT).write_text(croissant(tables[CLIPS], files, name=name), encoding="utf-8")
