"""Evaluating a detector: choosing the patients, making sure that it has not seen them, and scoring it."""

import logging
import os
from pathlib import Path

import pandas as pd

from lusdata.advice import Option
from lusdata.boxes import MATCH_IOU
from lusdata.curation.duplicates.lookalikes import lookalike_patients
from lusdata.disk import StrPath, write_durably
from lusdata.errors import LusError
from lusdata.manifests.schemas import LINKS, PATIENTS, SPLITS, Split
from lusdata.statistics.bootstrap import Bootstrap, linked_as_one
from lusdata.workspace.cohort import UNKNOWN_IDENTITIES
from lusdata.workspace.runs import seen_patients
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import IMPORT_LABELS, Labelled, Rated, by_labeller_kind
from lustrain.data.roles import (
    LEAVE_OUT_SEEN,
    TRAINING_SPLITS,
    all_frames,
    data_rows,
    data_sha256,
    patient_splits,
    refuse_any_seen,
    refuse_seen,
    split_frames,
)
from lustrain.detections import MIN_SCORE
from lustrain.evaluation.clips import count_clips, pictures_by_clip
from lustrain.evaluation.findings import Findings
from lustrain.evaluation.output import write_evaluation
from lustrain.metrics.summary import ALL_PATIENTS, Evaluation, folder_name, held_out_evaluations
from lustrain.prediction.onnx_network import OnnxNetwork
from lustrain.prediction.stored_model import StoredModel, find_model
from lustrain.runs.card import CARD, as_received, refresh_card, with_figures
from lustrain.runs.folder import RunFolder, default_name

_CHOICES = (Split.TEST, Split.VAL, Split.TRAIN, ALL_PATIENTS)

_log = logging.getLogger(__name__)


def evaluate(
    run: StrPath | None = None,
    *,
    workspace: StrPath = ".",
    split: str | None = None,
    fold: int | None = None,
    clips: bool = True,
    leave_out_seen: bool = False,
    device: str = "auto",
) -> Evaluation:
    """Score a detector on a split's labelled frames and rated clips, at the threshold fixed when it was trained.

    `run` is a run's name, `finetune` by default, or the path of a run folder or an exported detector. `split` is
    `test`, `val`, `train` or `all`; by default `test`, or `all` in a workspace that was never split. `fold` is the
    run's own by default. `clips=False` leaves the rated clips out. The results go to runs/NAME/evaluation, or to
    evaluation-SPLIT beside it.

    A model that has seen any of the patients is refused, unless `leave_out_seen` asks for the others to be scored.
    Patients with a clip that looks like a copy of one that it has seen are always left out.

    >>> result = lustrain.evaluate(workspace="study", clips=False)
    >>> result.split, result.folder.name, result.frames > 0
    ('test', 'evaluation', True)
    """
    opened = Workspace.open(workspace)
    run = default_name("finetune", fold) if run is None else run
    split = _choose_split(opened, run, split, fold)
    model = find_model(opened.root, run)
    if split == ALL_PATIENTS:
        frames = all_frames(opened)
    else:
        fold = model.fold if fold is None else fold
        frames = split_frames(opened, fold)
        frames = frames[frames["split"].isin(TRAINING_SPLITS if split == Split.TRAIN else [split])]
    labelled, rated = Labelled.among(opened, frames), Rated.among(opened, frames if clips else frames[:0])
    if not (patients := {*labelled.frames["patient_id"], *rated.frames["patient_id"]}):
        patient = "patient" if split == ALL_PATIENTS else f"{split} patient"
        problem = f"No {patient} has a labelled frame{' or a rated clip' if clips else ''}."
        raise LusError(problem, "Label some, and run {}.", IMPORT_LABELS)
    seen, alike = _patients_to_leave_out(opened, model, patients, split, fold, leave_out_seen=leave_out_seen)
    if seen or alike:
        patients -= seen | alike
        frames = frames[frames["patient_id"].isin(patients)]
        labelled, rated = Labelled.among(opened, frames), Rated.among(opened, frames if clips else frames[:0])
    detector, home = model.load(device), _results_home(opened, model)

    found = [
        detections
        for pictures in pictures_by_clip(opened, labelled.frames, "Evaluating")
        for detections in detector.detect(pictures, min_score=MIN_SCORE, masks=True)
    ]
    unidentified, links = _unidentified_and_links(opened)
    findings = Findings(labelled, found, detector.threshold, count_clips(opened, detector, rated), links)
    evaluation = Evaluation(
        **vars(findings.metrics),
        run=model.name,
        split=str(split),
        fold=fold,
        threshold=detector.threshold,
        iou=MATCH_IOU,
        labels=by_labeller_kind(labelled.frames),
        ratings=by_labeller_kind(rated.clips),
        raters=sorted(set(rated.clips["raters"].explode())),
        independent_patients=Bootstrap(patients, links).patients,
        unidentified_patients=len(patients.intersection(unidentified)),
        backbone_unchecked=model.backbone_unchecked,
        data_sha256=data_sha256(data_rows(labelled.frames, split)),
        weights_sha256=model.weights_sha256,
        by_source=findings.metrics_by("source"),
        by_scanner=findings.metrics_by("scanner"),
        folder=home / folder_name(split),
        seen_patients_left_out=len(seen),
        lookalike_patients_left_out=len(alike),
        network_dtype=model.precision.value if isinstance(detector.network, OnnxNetwork) else "float32",
    )
    write_evaluation(opened, evaluation, findings)
    _write_card(model, home)
    return evaluation


def _choose_split(workspace: Workspace, run: StrPath, split: str | None, fold: int | None) -> str:
    """Check the split or find the default. With neither a split nor a detector, the advice is to split first."""
    if split is None:
        only_validates = fold is None and workspace.read(SPLITS).empty and RunFolder.find(workspace, run).path.exists()
        split = ALL_PATIENTS if only_validates else Split.TEST
    if split not in _CHOICES:
        raise LusError(f"There is no split {split!r} to evaluate on.", f"Choose one of {', '.join(_CHOICES)}.")
    if split != ALL_PATIENTS:
        patient_splits(workspace, fold)
    elif fold is not None:
        raise LusError("", "Pass either {} or {}.", Option("split", ALL_PATIENTS), Option("fold"))
    else:
        workspace.require_clips()
    return split


def _patients_to_leave_out(
    workspace: Workspace, model: StoredModel, patients: set[str], split: str, fold: int | None, *, leave_out_seen: bool
) -> tuple[set[str], set[str]]:
    """Of the patients to be scored, those whom the model has seen, and those whose clips look like its own."""
    data, who = model.seen(), f"The run {model.name}"
    if not leave_out_seen and split == ALL_PATIENTS:
        refuse_any_seen(workspace, data, patients, who=who)
    elif not leave_out_seen:
        refuse_seen(workspace, data, fold=fold, who=who, or_else=LEAVE_OUT_SEEN)
    if split == Split.TRAIN:
        return set(), set()
    if split == Split.VAL:
        data = data[data["role"] != Split.VAL]
    seen = patients & seen_patients(workspace, data)
    alike = lookalike_patients(workspace, data, patients - seen)
    if seen | alike == patients:
        raise LusError(
            f"{who} has seen all the patients to be tested, or clips that look like copies of theirs.",
            "Label or rate other patients.",
        )
    if alike:
        _log.warning("%s has seen clips that look like those of %s.", who, ", ".join(sorted(alike)))
    return seen, alike


def _unidentified_and_links(workspace: Workspace) -> tuple[list[str], pd.DataFrame]:
    """The patients of unknown identity, and the links with a chain through them, since they may all be one person."""
    patients = workspace.read(PATIENTS)
    unidentified = patients.loc[patients["identity"].isin(UNKNOWN_IDENTITIES), "patient_id"].tolist()
    return unidentified, linked_as_one(workspace.read(LINKS), unidentified)


def _write_card(model: StoredModel, home: Path) -> None:
    """Only its figures change. An exported detector brings its card, and this workspace's figures go below it."""
    if not model.exported:
        refresh_card(RunFolder(model.path), home)
        return
    card = (home / CARD).read_bytes() if (home / CARD).exists() else as_received(model.card())
    write_durably(home / CARD, with_figures(card, held_out_evaluations(home, model.weights_sha256)))


def _results_home(workspace: Workspace, model: StoredModel) -> Path:
    """A folder in this workspace's runs/, where forgetting a patient can find what was made from their frames."""
    name = model.name
    if (workspace.runs / name).resolve() != model.path.resolve():
        name += "-external"
        # Every hospital's detector is called `finetune`, and one's results must not replace another's.
        if (card := workspace.runs / name / CARD).exists() and model.weights_sha256.encode() not in card.read_bytes():
            name += f"-{model.weights_sha256[:8]}"
    home = workspace.folder(f"runs/{name}")
    if not os.access(home, os.W_OK):
        raise LusError(f"Cannot write the results to {home}.", "Use a workspace that you can write to.")
    return home
