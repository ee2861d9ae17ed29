"""Cross-validate recipes for the detector over a workspace's training and validation patients, and print Markdown.

Test patients are never read. A run learns from the stated number of labelled frames and no others: it has no
validation patients, so it keeps its last weights and its usual threshold. Each seed deals the patients into folds
anew, and its figures pool the folds. Detections are kept in a folder, so the command can be stopped and run again.
"""

import argparse
import hashlib
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from luscli.train import parse_assignments
from lusdata.manifests.schemas import Split
from lusdata.workspace.workspace import Workspace
from lustrain.comparison.arms import CellResult
from lustrain.comparison.settings import SharedSettings, by_stage
from lustrain.data.labelled import Labelled, labelled_frames
from lustrain.data.roles import TRAINING_SPLITS, split_frames
from lustrain.detections import MIN_SCORE
from lustrain.metrics.detection import measure
from lustrain.models import hardware
from lustrain.models.ranks import Ranks
from lustrain.prediction.detector import TrainedDetector
from lustrain.runs.stage_settings import FinetuneSettings, PretrainSettings
from lustrain.training.batches import load_batches
from lustrain.training.finetuning import plan_on_labels
from lustrain.training.initial_weights import find_initial_weights
from lustrain.training.pretraining import plan_on_frames
from lustrain.training.stage import Plan, build_task
from lustrain.training.trainer import Trainer

Tensors = dict[str, torch.Tensor]

TUNING_SPLITS = (*TRAINING_SPLITS, Split.VAL)
OTHER_THRESHOLDS = (0.5, 0.6, 0.7, 0.8)
RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "detco": {},
    "unsimulated": {"simulated_frames": 0, "finetune.steps": 1500},
}
"""Settings over the preset's. All start from ImageNet, and `detco` first pretrains on the fold's training patients."""


@dataclass(frozen=True)
class Job:
    """One recipe at one seed, for every number of labels and every fold."""

    options: argparse.Namespace
    recipe: str
    seed: int

    def run(self) -> list[dict[str, Any]]:
        """A row of figures for each number of labels."""
        workspace = Workspace.open(self.options.workspace)
        labelled = labelled_frames(workspace, None).within(TUNING_SPLITS)
        if missing := [labels for labels in self.options.labels if not self._file(labels).exists()]:
            self._cross_validate(workspace, labelled, missing)
        rows = []
        for labels in self.options.labels:
            result = CellResult.read(self._file(labels))
            metrics = measure(result.found, labelled.lines, result.threshold)
            figures = {"FP": metrics.fp, "FN": metrics.fn, "F1": metrics.f1, "AP": metrics.ap}
            others = {f"F1 at {each}": measure(result.found, labelled.lines, each).f1 for each in OTHER_THRESHOLDS}
            rows.append({"Recipe": self.recipe, "Labels": labels, **figures, **others})
        return rows

    def _settings(self) -> tuple[PretrainSettings, FinetuneSettings]:
        name, *more = self.recipe.split()
        shared = SharedSettings.resolve(
            by_stage({"preset": self.options.preset, **RECIPES[name], **parse_assignments(more)})
        )
        precision = hardware.pick_precision(shared.finetune.precision, hardware.pick_device(self.options.device))
        common = {"seed": self.seed, "precision": precision}
        return shared.pretrain.model_copy(update=common), shared.finetune.model_copy(update=common)

    def _file(self, labels: str) -> Path:
        digest = hashlib.sha256("".join(stage.to_toml() for stage in self._settings()).encode()).hexdigest()[:8]
        name = f"{self.recipe.split()[0]}.{digest}.seed{self.seed}.folds{self.options.folds}.labels{labels}.json"
        return Path(self.options.out, name)

    def _cross_validate(self, workspace: Workspace, labelled: Labelled, budgets: list[str]) -> None:
        (pretraining, finetuning), device = self._settings(), hardware.pick_device(self.options.device)
        start = imagenet = find_initial_weights(workspace, self.options.backbone, finetuning.architecture).tensors
        folds, nothing = deal(labelled, self.options.folds, self.seed), labelled.within([])
        found: dict[str, dict[int, Any]] = {labels: {} for labels in budgets}
        after_simulation: Tensors = {}
        detectors: dict[str, TrainedDetector] = {}
        for fold in range(self.options.folds):
            rows = np.flatnonzero(folds == fold)
            held_out, training = labelled.take(rows), labelled.take(np.flatnonzero(folds != fold))
            if self.recipe.startswith("detco"):
                plan = plan_on_frames(workspace, frames_of_others(workspace, held_out), pretraining)
                start = train(plan, pretraining, imagenet, device, {}).query_encoder.backbone.state_dict()
                after_simulation, detectors = {}, {}
            for labels in budgets:
                count = 0 if labels == "all" else int(labels)
                if labels != "0" or labels not in detectors:  # With no labels, the fold makes no difference.
                    chosen = nothing if labels == "0" else training.subset(count, self.seed)
                    plan = plan_on_labels(workspace, chosen, nothing, finetuning)
                    model = train(plan, finetuning, start, device, after_simulation)
                    detectors[labels] = TrainedDetector(model.eval(), MIN_SCORE)
                found[labels] |= zip(rows, detectors[labels].detect(held_out.pictures(workspace)), strict=True)
        for labels, by_row in found.items():
            result = CellResult(finetuning.usual_threshold, [by_row[row] for row in sorted(by_row)], [])
            self._file(labels).write_text(json.dumps(result.to_json()))


def deal(labelled: Labelled, count: int, seed: int) -> np.ndarray:
    """Each frame's fold. Patients go in random order to the fold that has the fewest frames and lines so far."""
    frames = labelled.frames.assign(size=[1 + len(lines) for lines in labelled.lines])
    totals, fold_of = np.zeros(count), {}
    for patient, size in frames.groupby("patient_id")["size"].sum().sample(frac=1, random_state=seed).items():
        fold_of[patient] = int(totals.argmin())
        totals[fold_of[patient]] += size
    return frames["patient_id"].map(fold_of).to_numpy()


def frames_of_others(workspace: Workspace, held_out: Labelled) -> pd.DataFrame:
    frames = split_frames(workspace, None)
    others = frames["split"].isin(TUNING_SPLITS) & ~frames["patient_id"].isin(held_out.frames["patient_id"])
    return frames[others & ~frames["blank"]]


def train(plan: Plan[Any], asked: Any, start: Tensors, device: torch.device, after_simulation: Tensors) -> Any:
    """The trained model.

    The steps on simulated frames alone are the same for any labels. So the state after them is put into
    `after_simulation`, and a run that is given it starts there.
    """
    settings, ranks = asked.model_copy(update=plan.fitted), Ranks(device)
    simulated_steps = settings.simulated_steps if isinstance(settings, FinetuneSettings) else 0
    with hardware.tuned(device, strict=False):
        trainer = Trainer(build_task(plan, settings, start, ranks), settings, ranks)
        if after_simulation:
            trainer.restore(after_simulation)
        steps = range(simulated_steps if after_simulation else 0, settings.total_steps)
        for step, batch in zip(steps, load_batches(trainer.task.draw, steps, workers=0, device=device), strict=True):
            trainer.step(step, batch)
            if step + 1 == simulated_steps:
                after_simulation |= {name: tensor.clone() for name, tensor in trainer.state().items()}
    return trainer.task.model


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.few_labels", description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("recipes", nargs="*", default=list(RECIPES), help="a name, or more: 'default tone=0.5'")
    parser.add_argument("--labels", type=lambda text: text.split(","), default="0,20,all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--preset", default="small")
    parser.add_argument("--backbone", default="imagenet", help="or a file of ImageNet weights")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--processes", type=int, default=2, help="each takes one thread")
    parser.add_argument("--out", type=Path, default="build/few_labels", help="empty it when the code or data change")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    jobs = []
    for recipe, seed in product(options.recipes, range(options.seeds)):
        # Without simulation there would be nothing to learn from.
        labels = [each for each in options.labels if each != "0" or not recipe.startswith("unsimulated")]
        jobs.append(Job(argparse.Namespace(**vars(options) | {"labels": labels}), recipe, seed))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.processes, spawn, torch.set_num_threads, (1,)) as pool:
        by_seed = pd.DataFrame([row for rows in pool.map(Job.run, jobs) for row in rows])
    grouped = by_seed.groupby(["Recipe", "Labels"], sort=False)
    table = grouped.mean().map("{:.3f}".format).assign(**grouped.mean()[["FP", "FN"]].map("{:.1f}".format))
    table[["F1", "AP"]] += grouped.std()[["F1", "AP"]].map(" ± {:.3f}".format)
    print(table.reset_index().to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    main()
