"""`lus ingest` and `lus merge pocus`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lusdata.disk import StrPath, normalised
from lusdata.errors import NotAClipError
from lusdata.identity.key import open_key
from lusdata.ingestion.inputs import Input, find_inputs
from lusdata.ingestion.intake import Intake
from lusdata.ingestion.provenance import Provenance
from lusdata.ingestion.receipts import Task
from lusdata.ingestion.repair import repair_frames
from lusdata.ingestion.report import IngestReport, Refusal
from lusdata.ingestion.request import POCUS, Request
from lusdata.ingestion.runner import Runner, staging_change
from lusdata.manifests.schemas import PATIENTS
from lusdata.sources.pocus import read_pocus
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.workspace import Workspace


def ingest(
    paths: StrPath | Sequence[StrPath],
    *,
    workspace: StrPath = ".",
    patient_pattern: str | None = None,
    source: str | None = None,
    licence: str | None = None,
    key_file: StrPath | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    repair: bool = False,
) -> IngestReport:
    """Add the DICOM files, videos, images and zip archives under `paths` to a workspace, making it if need be.

    Args:
        patient_pattern: For files with no patient id, a regular expression that finds it in the path: the group
            `patient`, or else group 1. Groups `site` and `visit` are optional.
        source: Names the collection, `hospital` by default. One id under two sources is two people.
        licence: For data that is not your own, such as `CC BY 4.0`.
        key_file: Another workspace's private/key, for the same pseudonyms as there.
        workers: Local processes; one for each core by default.
        scheduler: The address of a Dask scheduler, to use its workers instead.
        repair: Also write missing or changed frames again, and retry files that failed or were skipped.
    """
    request = Request.checked(paths, patient_pattern, source, licence)
    target = Workspace.create(workspace)
    with staging_change(target) as change:
        intake = Intake(change, open_key(target, key_file))
        return run_job(
            intake,
            Runner(target, workers, scheduler),
            request.inputs(target, intake.ledger.places),
            "ingest",
            roots=[normalised(root) for root in request.roots],
            repair=repair,
        )


def merge_pocus(
    folder: StrPath, *, workspace: StrPath = ".", workers: int | None = None, repair: bool = False
) -> IngestReport:
    """Add the POCUS data set, from its checkout or its data/ folder, with what its table says about each file."""
    inputs = []
    for file in read_pocus(Path(folder)):
        provenance = Provenance(
            POCUS, file.licence, file.patient, "table", file.case, probe=file.probe, diagnosis=file.diagnosis
        )
        for item in find_inputs([file.path]):
            inputs.append(
                (replace(item, refusal=NotAClipError(file.skip_reason)) if file.skip_reason else item, provenance)
            )
    target = Workspace.create(workspace)
    with staging_change(target) as change:
        return run_job(Intake(change, open_key(target)), Runner(target, workers), inputs, "merge pocus", repair=repair)


def run_job(
    intake: Intake,
    runner: Runner,
    inputs: Sequence[tuple[Input, Provenance]],
    name: str,
    *,
    roots: Sequence[Path] = (),
    repair: bool = False,
    tasks: Sequence[Task] | None = None,
) -> IngestReport:
    """Work on `tasks`, by default on the inputs that are new, and commit."""
    earlier = {item.place: known for item, _ in inputs if (known := intake.ledger.unchanged(item))}
    if tasks is None:
        again = ("failed", "skipped", "held") if repair else ()
        new = [item for item, _ in inputs if item.place not in earlier or earlier[item.place]["status"] in again]
        tasks = runner.tasks(new)
    receipts = runner.run(tasks)
    statuses: Counter[str] = Counter()
    refusals, entries = [], []
    for item, provenance in inputs:
        if receipt := receipts.get(item.place):
            entry = intake.accept(item, provenance, receipt)
            statuses[entry["status"]] += 1
        else:
            entry = earlier[item.place]
        entries.append((item, entry))
        if entry["status"] not in ("ingested", "duplicate"):
            refusals.append(Refusal.of(item.name, entry["status"], entry["reason"], receipt.detail if receipt else ""))
        elif refusal := intake.revisit(entry, provenance):
            refusals.append(refusal)
    intake.ledger.drop_vanished(roots)
    if repair:
        refusals += repair_frames(intake, runner, entries)
    intake.write()
    frames = sum(len(staged.hashes) for _, staged in intake.staged.values())
    patients = intake.change.read(PATIENTS)
    intake.change.commit(f"{name}: wrote {len(intake.staged)} clips, {frames} frames")
    return IngestReport(
        files=dict(statuses),
        unchanged=len(inputs) - len(receipts),
        clips=len(intake.staged),
        frames=frames,
        reassigned=intake.reassigned,
        patients=len(patients),
        unknown_patients=int(patients["identity"].isin(UNKNOWN_IDENTITIES).sum()),
        doubtful_patients=int(patients["doubt"].notna().sum()),
        other_modes=sum(intake.clips[clip_id]["mode"] != "b_mode" for clip_id in intake.staged),
        refusals=tuple(refusals),
    )
