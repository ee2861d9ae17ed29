"""Training and scoring a comparison's cells, and sharing them out among the processes that were started on it."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from lusdata.advice import Command, Option
from lusdata.errors import LusError
from lusdata.workspace.workspace import Workspace
from lustrain.comparison.arms import Cell, CellResult
from lustrain.comparison.cohort import Cohort
from lustrain.comparison.folder import ComparisonFolder, ComparisonRecord
from lustrain.comparison.radon.detector import RadonDetector
from lustrain.detections import MIN_SCORE
from lustrain.evaluation.clips import mean_confidences
from lustrain.prediction.detector import TrainedDetector
from lustrain.prediction.stored_model import load_detector
from lustrain.runs.folder import CHECKPOINT
from lustrain.runs.settings import Stage
from lustrain.training.finetuning import finetune
from lustrain.training.pretraining import pretrain
from lustrain.training.stage import finish_card

_MUST_MATCH = {"learning_rate", "batch_size", "sub_batches"}
"""What resuming a run by hand may change, and would make its arm unlike the others."""
_POLL_SECONDS = 1

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """A piece of work that whichever process gets its lock does, once it is `ready` and unless it is `done`."""

    name: str
    lock_file: Path
    done: Callable[[], bool]
    run: Callable[[], None]
    ready: Callable[[], bool] = lambda: True


def work_through(jobs: Sequence[Job]) -> None:
    """Always take the first job that is free. Return when all are done, taking over from any process that dies."""
    waiting = False
    while left := [job for job in jobs if not job.done()]:
        if any(_attempt(job, len(left)) for job in left if job.ready()):
            waiting = False
            continue
        if not waiting:
            _log.info("Waiting for another process, which has %s", left[0].name)
        waiting = True
        time.sleep(_POLL_SECONDS)


def _attempt(job: Job, left: int) -> bool:
    """Returns False if another process has the job."""
    try:
        held = FileLock(job.lock_file).acquire(timeout=0)
    except Timeout:
        return False
    with held:
        if not job.done():
            _log.info("Starting %s (%d to do)", job.name, left)
            job.run()
    return True


@dataclass(frozen=True)
class Work:
    """Makes the jobs of one comparison."""

    workspace: Workspace
    folder: ComparisonFolder
    record: ComparisonRecord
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
        lock_file = self.folder.lock_file
        for cell in cells:
            job = Job(cell.name, lock_file(cell.name), self.scores(cell).exists, partial(self._score, cell))
            if cell.arm.start == "lus" and self.needs_training(cell):
                name, pretrained = cell.pretraining, partial(self._pretrained, cell)
                train = partial(self._train, Stage.PRETRAIN, name, cell, self.record.shared.pretrain.backbone)
                jobs.setdefault(name, Job(name, lock_file(name), pretrained, train))
                job = replace(job, ready=pretrained)
            jobs[cell.name] = job
        return list(jobs.values())

    def _pretrained(self, cell: Cell) -> bool:
        """The checkpoint is deleted only once the run has been checked, so a run that still has one does not count."""
        run = self.folder.run(cell.pretraining)
        return run.finished and not run.resumable

    def _train(self, stage: Stage, name: str, cell: Cell, backbone: str, **settings: object) -> None:
        """Start or finish one of the comparison's runs, with `settings` over the shared ones."""
        run = self.folder.run(name)
        if not run.finished:
            # Each training reads the workspace afresh, and hours may have passed since the comparison began.
            now = Cohort.read(self.workspace, folds=self.record.folds)
            self.folder.refuse_other(replace(self.record, data=now.hashes))
            if backbone == "imagenet":
                backbone, settings["backbone_sha256"] = self.imagenet, self.record.imagenet_sha256
            (pretrain if stage is Stage.PRETRAIN else finetune)(
                workspace=self.workspace,
                name=run.path.name,
                backbone=backbone,
                seed=cell.seed,
                fold=cell.fold,
                settings=self.record.shared.layers()[stage] | settings,
                device=self.device,
                resume=run.resumable,
            )
        finish_card(run)
        if any(invocation.changed_settings.keys() & _MUST_MATCH for invocation in run.provenance().invocations):
            raise LusError(
                f"{run.path} was resumed with other settings than the other arms have.",
                "Delete that folder to train it again, or give the new settings to {} with {}.",
                *(Command.COMPARE, Option("overwrite", True)),
            )
        (run.path / CHECKPOINT).unlink(missing_ok=True)

    def _score(self, cell: Cell) -> None:
        """Train or fit the cell's detector, and store what it finds in the test set."""
        fold = self.cohort.folds[cell.fold]
        detector: TrainedDetector | RadonDetector
        if cell.arm.start:
            backbone = self.folder.run(cell.pretraining).path.name if cell.arm.start == "lus" else cell.arm.start
            settings = {"box_loss": cell.arm.box_loss, "labelled_frames": cell.labels}
            unsimulated = {} if cell.arm.simulates else {"simulated_frames": 0}
            self._train(Stage.FINETUNE, cell.name, cell, backbone, **settings, **unsimulated)
            detector, fitted = load_detector(self.folder.run(cell.name).path, device=self.device), {}
        else:
            detector = RadonDetector.fit(self.workspace, fold.training.subset(cell.labels, cell.seed), fold.validation)
            fitted = {**detector.extent._asdict(), "crossing": detector.crossing, "min_peak": detector.min_peak}
        found = list(detector.detect(fold.test.pictures(self.workspace), min_score=MIN_SCORE))
        clips = mean_confidences(self.workspace, detector, fold.rated, frames_per_clip=self.clip_frames)
        scores = CellResult(detector.threshold, found, clips.sort_values("clip_id")["b_line_score"].tolist(), fitted)
        self.folder.refuse_other(self.record)
        self.folder.write_json(str(self.scores(cell).relative_to(self.folder.path)), scores.to_json())
