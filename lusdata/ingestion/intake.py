"""The one way in which files become known to a workspace, for ingest and for prediction.

`read_files` sends files to the workers, `Intake.accept` records what they found, and `Intake.write` puts it into
one change.
"""

import logging
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from lusdata.advice import Command
from lusdata.disk import StrPath
from lusdata.identity.key import Key
from lusdata.identity.patients import Link, settle_patients
from lusdata.identity.pseudonyms import ClipSubject, Pseudonyms, read_subjects
from lusdata.ingestion import dispatch
from lusdata.ingestion.index import FileEntry, FileIndex
from lusdata.ingestion.inputs import Input
from lusdata.ingestion.request import FileProvenance
from lusdata.ingestion.rows import clip_row, frame_columns, install_frames, phase_unless_a_name, subject_of
from lusdata.ingestion.tasks import (
    CHANGED_MEANWHILE,
    HELD,
    HELD_PICTURE,
    KNOWN_HASHES,
    RESULT,
    SCRATCH,
    FileResult,
    FileTask,
    FrameConsumer,
    PreparedClip,
    StagedFrames,
    read_rules,
)
from lusdata.manifests.frames import clip_id_of
from lusdata.manifests.schemas import (
    ALIASES,
    CLIPS,
    FORGOTTEN,
    SUBJECTS,
    FileStatus,
    Identity,
    LinkReason,
)
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.workspace import Change, Workspace


@dataclass(frozen=True)
class Refusal:
    """An input that was skipped, held or failed."""

    path: str
    status: FileStatus
    reason: str


@dataclass(frozen=True)
class Outcome:
    """What became of one of a job's inputs."""

    name: str
    entry: FileEntry
    refusal: Refusal | None


def file_tasks(
    workspace: Workspace, staging: StrPath, items: Iterable[Input], consumer: FrameConsumer | None = None
) -> list[FileTask]:
    """`staging` is taken from the workspace, unless it is absolute."""
    job, rules = uuid.uuid4().hex, read_rules(workspace.root)
    return [FileTask(item, workspace.root / staging, job, rules, consumer) for item in items]


def read_files(
    tasks: Sequence[FileTask], workers: dispatch.Workers, *, known_hashes: Iterable[str], description: str
) -> dict[Input, FileResult]:
    """Have the workers process the files, apart from those whose content is known."""
    results = {task.item: FileResult.refusing(task.item.refusal) for task in tasks if task.item.refusal}
    if tasks := [task for task in tasks if not task.item.refusal]:
        staging = tasks[0].staging
        (staging / SCRATCH).mkdir(parents=True, exist_ok=True)
        (staging / KNOWN_HASHES).write_text("\n".join(known_hashes))
        results |= {task.item: result for task, result in workers.run(dispatch.process_file, tasks, description)}
    return results


class Intake:
    """The workspace's files, clips and subjects, as one job changes them."""

    def __init__(self, change: Change, key: Key, staging: str, *, predicting: bool = False) -> None:
        self.change, self._key, self._staging, self._predicting = change, key, staging, predicting
        self.index = FileIndex(change, key)
        self.clips = {clip["clip_id"]: clip for clip in CLIPS.records(change.read(CLIPS))}
        self.staged: dict[str, tuple[str, StagedFrames]] = {}
        """For each clip with new frames, the folder where they wait."""
        self.reassigned = 0
        self._subjects = read_subjects(change)
        self._pseudonyms = Pseudonyms(key, self._subjects.values())
        self._tombstones = set(change.read(FORGOTTEN)["mark"])
        self._settled_by_steward = set(change.read(ALIASES)["alias"])
        self._links: list[Link] = []

    def accept(self, inputs: Mapping[Input, FileProvenance], results: Mapping[Input, FileResult]) -> list[Outcome]:
        """Record the results, in the inputs' order. An input with no result must be unchanged since an earlier job."""
        earlier = {item: self.index.unchanged(item) for item in inputs if item not in results}
        outcomes = []
        for item, provenance in inputs.items():
            # Without either, another command has changed the index since this one looked.
            result = results.get(item, CHANGED_MEANWHILE)
            entry = earlier.get(item) or self._record(item, provenance, result)
            if entry.has_clip:
                refusal = self._apply_options(entry, provenance)
            else:
                detail = f" ({result.detail})" if result.detail else ""
                refusal = Refusal(item.name, entry.status, f"{entry.reason}{detail}")
            outcomes.append(Outcome(item.name, entry, refusal))
        return outcomes

    def replace_frames(self, clip_id: str, prepared: PreparedClip, frames: StagedFrames) -> None:
        self.staged[clip_id] = f"{self._staging}/{prepared.source_sha256}", frames
        self.clips[clip_id] |= frame_columns(frames) | {"masks_xyxy": prepared.masks}

    def write(self) -> None:
        self.index.write(self.change)
        self.change.write(CLIPS, CLIPS.rows(self.clips.values()))
        self.change.write(SUBJECTS, SUBJECTS.rows(map(vars, self._subjects.values())))
        if self._predicting:
            self.change.put(FORGOTTEN, ({"mark": mark} for mark in self._tombstones))
        install_frames(self.change, self.staged)
        settle_patients(self.change, self._key, self._links)
        still_held = {entry.clip_id for entry in self.index.with_status(FileStatus.HELD)}
        for path in (self.change.workspace.root / HELD).glob("C*"):
            if path.stem not in still_held:
                self.change.delete(f"{HELD}/{path.name}")

    def _record(self, item: Input, provenance: FileProvenance, result: FileResult) -> FileEntry:
        if (sha256 := result.source_sha256) is None:
            return self.index.record(item, provenance, result)
        clip_id, folder = clip_id_of(sha256), f"{self._staging}/{sha256}"
        subject = self._subjects.get(clip_id) or subject_of(sha256, result.subject, provenance)
        if result.header and not self._predicting:
            self.change.delete(folder)
        if clip_id in self.clips or (result.status == FileStatus.PREDICTED and self.index.has_original(sha256)):
            return self.index.record(item, provenance, FileResult(FileStatus.DUPLICATE, sha256))
        if clip_id not in self._subjects:
            if self._pseudonyms.is_forgotten(subject, self._tombstones):
                if self._predicting:  # So that a folder which holds its results knows to drop them.
                    self._tombstones.add(self._key.clip_tombstone(clip_id))
                return self.index.record_forgotten(item)
            if result.status in (FileStatus.INGESTED, FileStatus.PREDICTED):
                subject = self._subjects[clip_id] = self._pseudonyms.assign(subject)
        if result.header and result.prepared and result.frames:
            self.clips[clip_id] = clip_row(subject, result.header, result.subject, result.prepared, provenance)
            self._subjects[clip_id] = replace(subject, site=None)
            self.replace_frames(clip_id, result.prepared, result.frames)
        elif result.status == FileStatus.HELD:
            self.change.move(f"{folder}/{HELD_PICTURE}", f"{HELD}/{clip_id}.png")
            self.change.move(f"{folder}/{RESULT}", f"{HELD}/{clip_id}.json")
        entry = self.index.record(item, provenance, result)
        if self._predicting and entry.status == FileStatus.FAILED:
            entry.stamp = ""  # The detector may be at fault, so the next job tries the file again.
        return entry

    def _apply_options(self, entry: FileEntry, provenance: FileProvenance) -> Refusal | None:
        """Apply what this job's options and the file's path say to a clip that is known.

        For the file that the clip came from, they correct what was said earlier. For a copy, they only fill gaps.
        """
        subject, clip, earlier = self._subjects[entry.clip_id], self.clips.get(entry.clip_id), entry.provenance
        zone = clip["site"] if clip else subject.site
        if not entry.is_original and _contradicts(provenance, subject, zone):
            logging.getLogger(__name__).warning(
                "%s is a copy of a file of another patient, visit or zone. It counts for that one alone.", entry.name
            )
        given = {name: value for name, value in vars(provenance).items() if value}
        set_by_prediction = set(earlier.set_by_prediction) - given.keys()
        if self._predicting and clip:
            # A prediction only fills the data set's gaps, and corrects what an earlier prediction put there.
            gaps = {
                "site": not zone,
                "visit": not subject.visit_name,
                "patient": subject.identity in UNKNOWN_IDENTITIES,
            }
            given = {name: given[name] for name in given if gaps.get(name) or name in earlier.set_by_prediction}
            set_by_prediction |= given.keys()
        corrected = {name for name in given if entry.is_original and given[name] != getattr(earlier, name)}

        def chosen(name: str, known: str | None) -> str | None:
            """A guess from the path changes with the path, unless something surer has taken its place."""
            guess = f"guessed_{name}"
            if guess in corrected and (known or "") == (getattr(earlier, guess) or "") and not vars(earlier).get(name):
                known = given[guess]
            return given[name] if name in given and (name in corrected or not known) else known

        if subject.study_uid:
            corrected.discard("guessed_visit")
        zone, visit_name = chosen("site", zone), chosen("visit", subject.visit_name) or ""
        if (phase := chosen("phase", subject.phase)) != subject.phase:
            phase = phase_unless_a_name(phase, subject.name)
        subject = replace(subject, visit_name=visit_name, site=None if clip else zone, phase=phase)
        self._subjects[entry.clip_id] = subject
        if clip:
            clip |= {name: chosen(name, clip[name]) for name in ("licence", "probe", "diagnosis")} | {"site": zone}
        proposed = replace(subject, source=given.get("source", subject.source))
        if "patient" in given and subject.identity != Identity.HEADER:
            proposed = replace(proposed, real_id=provenance.patient, identity=provenance.identity, case=provenance.case)
        if proposed != subject:
            if self._pseudonyms.is_forgotten(proposed, self._tombstones):
                forget = Command.PATIENTS_FORGET(subject.patient_id).for_shell()
                return Refusal(entry.name, FileStatus.FAILED, f"belongs to a forgotten patient: run `{forget}`")
            self._change_patient(subject, proposed, is_correction=bool(corrected & {"patient", "source"}))
        entry.provenance = replace(earlier, **given, set_by_prediction=tuple(sorted(set_by_prediction)))
        return None

    def _change_patient(self, subject: ClipSubject, proposed: ClipSubject, *, is_correction: bool) -> None:
        """Give the clip the patient that the options give, unless it has one that must stay."""
        clip, proposed = self.clips.get(subject.clip_id), self._pseudonyms.assign(proposed)
        was_unknown = subject.identity in UNKNOWN_IDENTITIES and proposed.real_id
        if (was_unknown or is_correction) and subject.patient_id not in self._settled_by_steward:
            self._subjects[subject.clip_id] = proposed
            self.reassigned += 1
            if clip:
                clip["source"] = proposed.source
        elif clip and not self._predicting:
            # One recording is filed under two patients, and either could be the right one.
            self._links.append(Link(clip["patient_id"], proposed.patient_id, LinkReason.SAME_STUDY))


def _contradicts(provenance: FileProvenance, subject: ClipSubject, zone: str | None) -> bool:
    patient = provenance.patient if subject.identity != Identity.HEADER else ""
    pairs = (patient, subject.real_id), (provenance.visit, subject.visit_name), (provenance.site, zone)
    return any(given and known and given != known for given, known in pairs)
