"""Comparing ways to make a detector, as the paper's table does: checking the call, then doing and reporting it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product, starmap
from pathlib import Path

from lusdata.advice import Advice, Command, Option
from lusdata.disk import StrPath, locked
from lusdata.errors import LusError
from lusdata.manifests.schemas import LINKS
from lusdata.wording import listed
from lusdata.workspace.workspace import Workspace
from lustrain.comparison.arms import Cell, CellResult, choose_arms
from lustrain.comparison.cohort import Cohort
from lustrain.comparison.folder import ComparisonFolder, ComparisonRecord
from lustrain.comparison.report import write_report
from lustrain.comparison.settings import SharedSettings, by_stage, carried_over, read_config
from lustrain.comparison.table import Comparison, tabulate
from lustrain.comparison.work import Work, work_through
from lustrain.data.roles import refuse_seen
from lustrain.models.hardware import pick_precision
from lustrain.models.ranks import Ranks
from lustrain.training.finetuning import LABEL_SOME
from lustrain.training.initial_weights import find_initial_weights
from lustrain.training.pretraining import plan_pretraining
from lustrain.training.processes import RunStoppedError
from lustrain.training.stage import default_preset, overrides

MAX_SEEDS = 100


def compare(
    *,
    workspace: StrPath = ".",
    preset: str | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    steps: int | None = None,
    pretrain_steps: int | None = None,
    arms: Sequence[str] | None = None,
    seeds: int = 3,
    labels: Sequence[int] = (0,),
    folds: bool = False,
    clip_frames: int = 8,
    backbone: StrPath | None = None,
    name: str = "compare",
    device: str = "auto",
    overwrite: bool = False,
) -> Comparison:
    """Train and score each arm at each seed and number of labelled frames (0 for all), and report in runs/NAME.

    A finished cell is never done again, and processes that make this call at once share the cells out. The first of
    `arms` is the reference. `steps` is the length of fine-tuning. In `settings`, `pretrain.KEY` and `finetune.KEY`
    set one stage. `backbone` is a safetensors file that stands for the ImageNet weights.

    >>> result = lustrain.compare(workspace="study", preset="demo", arms=["random-eiou"], seeds=1, steps=2)
    >>> result.table["arm"].tolist()
    ['random-eiou']
    """
    if not 1 <= seeds <= MAX_SEEDS or not labels or min(*labels, clip_frames) < 0:
        rule = f"{{}} must be from 1 to {MAX_SEEDS}, and {{}} and {{}} must count frames."
        raise LusError(Advice(rule, Option("seeds"), Option("labels"), Option("clip_frames")))
    ranks = Ranks.from_environment(device)
    if ranks.count > 1:
        remedy = "Start one plain {} for each device."
        raise LusError("A comparison trains each cell on one device.", remedy, Command.COMPARE)
    opened = Workspace.open(workspace)
    folder = ComparisonFolder.named(opened, name)
    options = overrides(settings, preset=preset, **{"finetune.steps": steps, "pretrain.steps": pretrain_steps})
    layers = read_config(None if config is None else Path(config)), by_stage(options)
    stored = None if overwrite else folder.record()
    earlier = [carried_over(stored.settings, stored.named)] if stored else []
    shared = SharedSettings.resolve(*earlier, *layers, default_preset=default_preset(ranks.device))
    chosen, budgets = (
        choose_arms(None if arms is None else listed(arms), shared.finetune),
        list(dict.fromkeys(labels)),
    )
    cohort = Cohort.read(opened, folds=folds)
    named = {stage: sorted(layers[0][stage] | layers[1][stage]) for stage in layers[0]}
    record = ComparisonRecord(shared.layers(), named, folds, cohort.hashes)
    if not overwrite:
        folder.refuse_other(record)

    cells = list(starmap(Cell, product(range(seeds), cohort.folds, budgets, chosen)))
    imagenet = "imagenet" if backbone is None else os.fspath(Path(backbone).absolute())
    work = Work(opened, folder, record, cohort, imagenet, clip_frames, device)
    _check_budgets(cohort, cells)
    work = _checked(work, [cell for cell in cells if overwrite or work.needs_training(cell)], ranks)
    opened.folder(f"runs/{name}/.locks")
    folder.open(work.record, overwrite=overwrite)
    try:
        work_through(work.jobs(cells))
    except RunStoppedError as stop:
        finished = min((cell.seed for cell in cells if not work.scores(cell).exists()), default=0)
        advice = (
            Advice("With {} it reports the seeds that are finished.", Option("seeds", finished)) if finished else ""
        )
        raise RunStoppedError(stop.message, advice, signal_number=stop.signal_number) from None

    scores = {cell: CellResult.read(work.scores(cell)) for cell in cells}
    result = tabulate(folder.path, scores, cohort, opened.read(LINKS), shared, clip_frames)
    with locked(folder.lock_file("report"), folder.path):
        write_report(folder, result)
    return result


def _check_budgets(cohort: Cohort, cells: Sequence[Cell]) -> None:
    """Raise if any cell would have no B-line to learn from."""
    for fold, labels, seed in dict.fromkeys((cell.fold, cell.labels, cell.seed) for cell in cells):
        if not cohort.folds[fold].training.subset(labels, seed).line_count:
            which = "" if fold is None else f" outside fold {fold}"
            raise LusError(f"The training patients{which} have no labelled B-line.", LABEL_SOME)


def _checked(work: Work, to_train: Sequence[Cell], ranks: Ranks) -> Work:
    """Raise now what a later cell would raise, and put the hash of the ImageNet weights into the record."""
    shared, starts = work.record.shared, {cell.arm.start for cell in to_train}
    for settings in (shared.pretrain, shared.finetune):
        pick_precision(settings.precision, ranks.device)
        settings.check_batch(setting=f"{settings.stage}.batch_size")
    for fold in {cell.fold for cell in to_train if cell.arm.start == "lus"}:
        plan_pretraining(work.workspace, shared.pretrain.model_copy(update={"fold": fold}))
    if "imagenet" not in starts and not ("lus" in starts and shared.pretrain.backbone == "imagenet"):
        return work
    initial = find_initial_weights(work.workspace, work.imagenet, shared.finetune.architecture)
    for fold in work.cohort.folds:
        refuse_seen(work.workspace, initial.seen, fold=fold, who="The backbone")
    return replace(work, record=replace(work.record, imagenet_sha256=initial.sha256))
