"""The work of one call of `predict`: reading files, counting their clips, and joining the results to the folder."""

import hashlib
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Self

from loky import cpu_count

from lusdata.disk import normalised, remove
from lusdata.errors import LusError
from lusdata.identity.key import Key
from lusdata.ingestion.dispatch import Workers
from lusdata.ingestion.index import FileIndex, read_entries
from lusdata.ingestion.inputs import Input
from lusdata.ingestion.intake import Intake, Outcome, Refusal, file_tasks, read_files
from lusdata.ingestion.request import FileProvenance, InputRequest
from lusdata.ingestion.tasks import FileResult, PreparedClip, read_rules
from lusdata.manifests.predictions import PICTURES, STAGED_RESULTS, VIDEOS
from lusdata.manifests.schemas import CLIPS, FRAMES, SUBJECTS, FileStatus
from lusdata.manifests.table import Record
from lusdata.sources.clip import Mode
from lusdata.study.workspaces import remember_workspace
from lusdata.wording import count
from lusdata.workspace.exports import exports_locked
from lusdata.workspace.runs import keep_record
from lusdata.workspace.signoff import withheld_clips
from lusdata.workspace.workspace import Change, Workspace
from lustrain.prediction import identities, version_1
from lustrain.prediction.built_in import model as built_in
from lustrain.prediction.folder import Marker, ModelIdentity, PredictionFolder
from lustrain.prediction.report import PredictedClip, Predictions
from lustrain.prediction.scorer import CLIP_JSON, SCORED_CLIP, IngestedClipTask, Scorer

_MOST_THREADS = 4
"""For one worker's network. Its layers are too small to keep more busy."""
_log = logging.getLogger(__name__)


class PredictionWork:
    """Each clip's results are staged as it is done, and join the folder together at the end."""

    def __init__(
        self,
        folder: PredictionFolder,
        workspace: Workspace,
        key: Key | None,
        model: ModelIdentity,
        scorer: Scorer,
        workers: Workers,
        *,
        reads_files: bool,
    ) -> None:
        self._folder, self._workspace, self._key = folder, workspace, key
        self._model, self._scorer, self._workers = model, scorer, workers
        self._staged: dict[str, Path] = {}
        """By clip, the folder of its new results."""
        self._name = f"{folder.root.name[:64]}-{_digest(str(folder.root))}"
        self._writable = key is not None and os.access(workspace.private, os.W_OK)
        self._tables = workspace if self._writable else Change(workspace)
        """Where the manifests are read. A read-only workspace's new rows go into a change that is never committed."""
        if self._writable:
            # Staged results name patients, so they lie in a cache, which masking and forgetting clear.
            home = workspace.private / "cache/predictions" / self._name
        elif not reads_files:
            home = folder.root / STAGED_RESULTS  # The results for ingested clips name nobody.
        else:
            home = Path(tempfile.mkdtemp(prefix="lus-"))
        self._can_resume = self._writable or not reads_files
        rules = read_rules(workspace.root) if key else {}
        self._staging = home / _digest(repr((model, scorer.pictures, scorer.video, rules)))
        for other in set(home.glob("*")) - {self._staging}:
            remove(other)
        if finished := len(list(self._staging.glob(f"*/{CLIP_JSON}"))):
            _log.info("Going on from an interrupted run, which finished %s.", count(finished, "clip"))
        if key and folder.adding and (earlier := version_1.stored_files(folder.root)):
            self._record(key, {item: said for item, said, _ in earlier}, {item: result for item, _, result in earlier})
        self._ingested = self._read_ingested()
        if self._writable:
            identities.require_known_clips(folder, workspace, self._tables, key)
        self._outdated = {
            clip_id
            for clip_id, scored in folder.clips.items()
            if clip_id in self._ingested and scored.predates_erasing_in(PreparedClip.of_row(self._ingested[clip_id]))
        }
        known = set(self._tables.read(SUBJECTS)["clip_id"] if key else self._ingested)
        self._up_to_date = (folder.clips.keys() - self._outdated) & known
        """The clips whose results in the folder need no work."""
        for kind in [PICTURES] * scorer.pictures + [VIDEOS] * scorer.video:
            self._up_to_date &= set(folder.overlays(kind).values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """After an interruption the staged results stay for the next call, unless they lie in a temporary folder."""
        if error is None or not self._can_resume:
            remove(self._staging.parent)

    def own_clips(self) -> list[Outcome]:
        entries = [entry for entry in read_entries(self._tables) if entry.status == FileStatus.INGESTED]
        return [Outcome(e.name or e.clip_id, e, None) for e in sorted(entries, key=lambda e: (e.name, e.clip_id))]

    def read_files(self, request: InputRequest, key: Key, *, afresh: bool) -> list[Outcome]:
        """Score the files that are new to the folder and not ingested, and make all of them known to the workspace."""
        if not self._writable:
            _log.warning("%s is read-only, so it will not know of these files and patients.", self._workspace.root)
        index = FileIndex(self._tables, key)
        inputs = request.inputs(self._workspace, index.places)
        known = {c: self._folder.clips[c].source_sha256 for c in self._up_to_date}
        known |= {clip_id: clip["source_sha256"] for clip_id, clip in self._ingested.items()}
        new = index.to_read(inputs, known)
        tasks = file_tasks(self._workspace, self._staging, new, self._scorer_for(len(new)))
        results = read_files(tasks, self._workers, known_hashes=known.values(), description="Predicting")
        outcomes = self._record(key, inputs, results, map(normalised, request.roots), afresh=afresh)
        self._ingested = self._read_ingested()
        for number, (item, outcome) in enumerate(zip(inputs, outcomes, strict=True)):
            result = results.get(item)
            if result and result.header and not outcome.refusal and outcome.entry.clip_id not in self._ingested:
                if result.prepared:
                    self._staged[outcome.entry.clip_id] = self._staging / result.prepared.source_sha256
                else:
                    outcomes[number] = _refused(outcome, FileStatus.SKIPPED, f"not B-mode but {result.header.mode}")
        return outcomes

    def score_ingested(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Score those of the clips that the workspace has frames of. Returns the outcomes, with those it refused."""
        clip_ids = {outcome.entry.clip_id for outcome in outcomes if not outcome.refusal} & self._ingested.keys()
        refused = {c: (FileStatus.SKIPPED, why) for c in clip_ids if (why := _reason_to_skip(self._ingested[c]))}
        # The frames' hash is in the name, so a result that was staged before a clip was masked is not used.
        folders = {
            clip_id: self._staging / f"{clip_id}-{self._ingested[clip_id]['frames_sha256'][:16]}"
            for clip_id in sorted(clip_ids - refused.keys() - self._up_to_date)
        }
        if waiting := [clip_id for clip_id, folder in folders.items() if not folder.exists()]:
            self._staging.mkdir(parents=True, exist_ok=True)
            frames, scorer = self._workspace.read(FRAMES), self._scorer_for(len(waiting))
            hashes = frames.sort_values("frame_index").groupby("clip_id")["sha256"].agg(tuple)
            tasks = {
                IngestedClipTask(
                    PreparedClip.of_row(self._ingested[c]), self._workspace.root, hashes[c], scorer, folders[c]
                ): c
                for c in waiting
            }
            for task, result in self._workers.run(IngestedClipTask.run, list(tasks), "Predicting"):
                if result.reason:
                    refused[tasks[task]] = result.status, result.reason
        self._staged |= {clip_id: folder for clip_id, folder in folders.items() if clip_id not in refused}
        return [_refused(o, *refused[o.entry.clip_id]) if o.entry.clip_id in refused else o for o in outcomes]

    def save(self, outcomes: Sequence[Outcome]) -> Predictions:
        """Join the staged results to the earlier ones, under the patients, visits and zones as they are now."""
        with exports_locked(self._workspace) if self._writable else nullcontext():
            return self._save(outcomes)

    def _save(self, outcomes: Sequence[Outcome]) -> Predictions:
        folder = self._folder
        identities.require_known_clips(folder, self._workspace, self._tables, self._key)
        whose = identities.clip_identities(self._tables, self._key)
        fresh = {c: SCORED_CLIP.validate_json((path / CLIP_JSON).read_bytes()) for c, path in self._staged.items()}
        clips = {
            clip_id: clip
            for clip_id, clip in sorted((folder.clips | fresh).items())
            if clip_id in whose and not (clip_id in self._ingested and _reason_to_skip(self._ingested[clip_id]))
        }
        entries = {entry.file_id: entry for entry in read_entries(self._tables)}
        files = {entry.clip_id: entry.name for entry in entries.values() if entry.is_original}
        rows: dict[str, Record] = {
            c: vars(clip) | vars(whose[c]) | {"file": files.get(c) or c} for c, clip in clips.items()
        }
        file_rows = folder.file_rows(outcomes, entries, clips)
        look_up_table = (
            identities.record_folder(self._workspace, folder.root, self._name, rows) if self._writable else None
        )
        self._keep_record_of_detector()
        marker = Marker(model=self._model, key=self._key.fingerprint if self._key else folder.marker.key)
        staged = {clip_id: self._staged[clip_id] for clip_id in clips if clip_id in fresh}
        remember_workspace(folder.root, self._workspace)
        folder.save(marker, clips, rows.values(), file_rows.values(), staged, self._outdated)
        if self._writable or not folder.adding:
            version_1.discard(folder.root)
        named = [rows[c] for c in dict.fromkeys(outcome.entry.clip_id for outcome in outcomes) if c in rows]
        return Predictions(
            folder=folder.root,
            clips=tuple(PredictedClip(**{f.name: row[f.name] for f in fields(PredictedClip)}) for row in named),
            files=dict(Counter(str(file_rows[outcome.entry.file_id]["status"]) for outcome in outcomes)),
            refusals=tuple(outcome.refusal for outcome in outcomes if outcome.refusal),
            reused=sum(row["clip_id"] not in fresh for row in named),
            total_clips=len(clips),
            model=self._scorer.model.name if self._scorer.model else built_in.NAME,
            workspace=self._workspace.root,
            look_up_table=look_up_table,
            unsigned_clips=len(self._drawn_unsigned()),
        )

    def _drawn_unsigned(self) -> set[str]:
        """A clip that was only predicted cannot have been signed."""
        drawn = {clip_id for kind in (PICTURES, VIDEOS) for clip_id in self._folder.overlays(kind).values()}
        return drawn - (self._ingested.keys() - withheld_clips(self._workspace)) if drawn else drawn

    def _record(
        self,
        key: Key,
        inputs: Mapping[Input, FileProvenance],
        results: Mapping[Input, FileResult],
        roots: Iterable[Path] = (),
        *,
        afresh: bool = False,
    ) -> list[Outcome]:
        """The workspace is locked only for this, so other commands can change it while clips are scored."""
        with nullcontext(self._tables) if isinstance(self._tables, Change) else self._workspace.change() as change:
            staging = self._staging.relative_to(self._workspace.root).as_posix() if self._writable else ""
            if afresh:
                identities.forget_patterns(change, key, results)
            intake = Intake(change, key, staging, predicting=True)
            outcomes = intake.accept(inputs, results)
            intake.index.drop_vanished(roots)
            intake.write()
            if self._writable:
                change.commit(f"predict: read {len(results)} files")
        return outcomes

    def _keep_record_of_detector(self) -> None:
        """Agreement must know whom a detector from elsewhere has seen, and says so if that could not be kept."""
        stored, runs = self._scorer.model, self._workspace.runs.resolve()
        if stored and (stored.exported or stored.path.parent.resolve() != runs) and (self._writable or not self._key):
            with suppress(LusError, OSError):
                keep_record(self._workspace, stored.weights_sha256, stored.seen)

    def _read_ingested(self) -> dict[str, Record]:
        return {clip["clip_id"]: clip for clip in CLIPS.records(self._tables.read(CLIPS))}

    def _scorer_for(self, clips: int) -> Scorer:
        """Cores that no worker takes go to the networks of those that run."""
        processes = max(1, min(self._workers.count or cpu_count(), clips))
        threads = 1 if self._workers.scheduler else min(max(1, cpu_count() // processes), _MOST_THREADS)
        return replace(self._scorer, threads=threads)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _reason_to_skip(clip: Record) -> str | None:
    """Why an ingested clip is not scored."""
    if clip["excluded"]:
        return "a steward excluded it"
    return None if clip["mode"] == Mode.B_MODE else f"not B-mode but {clip['mode']}"


def _refused(outcome: Outcome, status: FileStatus, reason: str) -> Outcome:
    return replace(outcome, refusal=Refusal(outcome.name, status, reason))
