"""Training and scoring the cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from lusdata.errors import LusError
from lusdata.workspace.workspace import Workspace
from lustrain.comparison.cells import Cell, Scores
from lustrain.comparison.cohort import Cohort
from lustrain.comparison.folder import ComparisonFolder, Record
from lustrain.comparison.radon.detector import RadonDetector
from lustrain.comparison.sharing import Job
from lustrain.detections import MIN_SCORE
from lustrain.evaluation.clips import score_clips
from lustrain.prediction.detector import TrainedDetector, load_detector
from lustrain.runs.folder import CHECKPOINT, RunFolder
from lustrain.training.finetuning import finetune
from lustrain.training.pretraining import pretrain

_MUST_MATCH = {"learning_rate", "batch_size"}
"""What resuming a run by hand may change, and would make its arm unlike the others."""


@dataclass(frozen=True)
class Work:
    workspace: Workspace
    folder: ComparisonFolder
    record: Record
    cohort: Cohort
    imagenet: str
    """`imagenet`, or the path of the file that stands for it."""
    clip_frames: int
    device: str

    def scores(self, cell: Cell) -> Path:
        return self.folder.scores(cell.name, self.clip_frames)

    def needs_training(self, cell: Cell) -> bool:
        return bool(cell.arm.start) and not (self.scores(cell).exists() or self.folder.run(cell.name).finished)

    def jobs(self, cells: Sequence[Cell]) -> list[Job]:
        """In the cells' order, with each pretraining just before the first cell that needs it."""
        jobs: dict[str, Job] = {}
        for cell in cells:
            job = Job(cell.name, self.folder.lock(cell.name), self.scores(cell).exists, partial(self._score, cell))
            if cell.arm.start == "lus" and self.needs_training(cell):
                name, pretrained = cell.pretraining, partial(self._pretrained, cell)
                jobs.setdefault(name, Job(name, self.folder.lock(name), pretrained, partial(self._pretrain, cell)))
                job = replace(job, ready=pretrained)
            jobs[cell.name] = job
        return list(jobs.values())

    def _pretrained(self, cell: Cell) -> bool:
        run = self.folder.run(cell.pretraining)
        return run.finished and not run.resumable

    def _pretrain(self, cell: Cell) -> None:
        start = self.record.shared.pretrain.backbone
        self._train("pretrain", self.folder.run(cell.pretraining), cell, start, {})

    def _finetune(self, cell: Cell) -> TrainedDetector:
        run = self.folder.run(cell.name)
        start = self.folder.run(cell.pretraining).path.name if cell.arm.start == "lus" else str(cell.arm.start)
        own = {"box_loss": cell.arm.box_loss, "labelled_frames": cell.labels}
        self._train("finetune", run, cell, start, own)
        return load_detector(run.path, device=self.device)

    def _train(self, stage: str, run: RunFolder, cell: Cell, start: str, own: dict[str, Any]) -> None:
        if not run.finished:
            self._refuse_changes()
            if start == "imagenet":
                start, own = self.imagenet, own | {"backbone_sha256": self.record.imagenet_sha256}
            (pretrain if stage == "pretrain" else finetune)(
                workspace=self.workspace,
                name=run.path.name,
                backbone=start,
                seed=cell.seed,
                fold=cell.fold,
                settings=self.record.shared.layers()[stage] | own,
                device=self.device,
                resume=run.resumable,
            )
        if any(own["changed_settings"].keys() & _MUST_MATCH for own in run.provenance()["sittings"]):
            raise LusError(
                f"{run.path} was resumed with other settings than the other arms have. Delete that folder to train it "
                "again, or give the new settings to `lus compare` with --overwrite."
            )
        (run.path / CHECKPOINT).unlink(missing_ok=True)

    def _score(self, cell: Cell) -> None:
        fold = self.cohort.folds[cell.fold]
        detector: TrainedDetector | RadonDetector
        if cell.arm.start:
            detector, fitted = self._finetune(cell), {}
        else:
            detector = RadonDetector.fit(self.workspace, fold.training.subset(cell.labels, cell.seed), fold.validation)
            fitted = {**detector.extent._asdict(), "crossing": detector.crossing, "min_peak": detector.min_peak}
        found = list(detector.detect(fold.test.pictures(self.workspace), min_score=MIN_SCORE))
        clips = score_clips(self.workspace, detector, fold.rated, frames_per_clip=self.clip_frames)
        scores = Scores(detector.threshold, found, clips.sort_values("clip_id")["b_line_score"].tolist(), fitted)
        self.folder.refuse_other(self.record)
        self.folder.write_json(str(self.scores(cell).relative_to(self.folder.path)), scores.to_json())

    def _refuse_changes(self) -> None:
        """Each training reads the workspace afresh, and hours may have passed since the comparison began."""
        now = Cohort.read(self.workspace, folds=self.record.folds)
        self.folder.refuse_other(replace(self.record, data=now.hashes))
