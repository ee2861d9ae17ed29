"""`lus evaluate`."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lusdata.errors import LusError
from lusdata.manifests.frames import read_frame
from lusdata.manifests.journal import remove
from lusdata.manifests.workspace import StrPath, Workspace
from lusdata.progress import progress
from lustrain.data.labelled import Labelled, labelled_frames
from lustrain.data.roles import data_rows, patient_splits, refuse_seen
from lustrain.detection.trained import MIN_SCORE, Detections, TrainedDetector, load_detector
from lustrain.evaluation import pictures
from lustrain.evaluation.matching import MATCH_IOU, match
from lustrain.evaluation.metrics import Metrics, measure
from lustrain.runs.folder import FORMAT_VERSION, RunFolder, default_name
from lustrain.runs.provenance import data_sha256

_SPLITS = {"test": ["test"], "val": ["val"], "train": ["pretrain", "train"]}
_MAX_PICTURES = 200


@dataclass(frozen=True)
class Evaluation(Metrics):
    """The metrics, and what they were measured on."""

    run: str
    split: str
    fold: int | None
    threshold: float
    iou: float
    frames: int
    patients: int
    labels: dict[str, int]
    """Frames by who labelled them: `human`, `model` or `unknown`."""
    data_sha256: str
    folder: Path
    """Holds metrics.json and pictures/."""

    @property
    def model_labelled(self) -> bool:
        return "model" in self.labels

    def to_json(self) -> dict[str, Any]:
        """What metrics.json holds: no path, since runs/ lies outside private/."""
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        return {"format_version": FORMAT_VERSION, **fields, "model_labelled": self.model_labelled}


def evaluate(
    run: StrPath | None = None,
    *,
    workspace: StrPath = ".",
    split: str = "test",
    fold: int | None = None,
    device: str = "auto",
) -> Evaluation:
    """Score a detector on a split's labelled frames, at the threshold that was fixed when it was trained.

    `run` is a run's name, `finetune` by default, or the path of a run folder. `fold` is the run's own by default.
    The results go to runs/NAME/evaluation, or to evaluation-val or evaluation-train beside it.
    """
    if split not in _SPLITS:
        raise LusError(f"There is no split {split!r} to evaluate on. Choose one of {', '.join(_SPLITS)}.")
    opened = Workspace.open(workspace)
    patient_splits(opened, fold)
    name = default_name("finetune", fold) if run is None else os.fspath(run)
    by_path = run is not None and not (opened.runs / name).is_dir() and Path(name).is_dir()
    folder = RunFolder(Path(name).absolute() if by_path else opened.runs / name)
    detector = load_detector(folder.path, device=device)
    fold = detector.model.settings.fold if fold is None else fold
    labelled = labelled_frames(opened, fold).within(_SPLITS[split])
    if labelled.frames.empty:
        raise LusError(f"No {split} patient has a labelled frame. Label some, and run `lus labels import PATH`.")
    refuse_seen(opened, folder.data(), fold=fold, who=f"The run {folder.path.name}")

    found = _detect(opened, detector, labelled)
    output = RunFolder(_output_folder(opened, folder, split))
    result = Evaluation(
        **asdict(measure(found, labelled.lines, detector.threshold)),
        run=folder.path.name,
        split=split,
        fold=fold,
        threshold=detector.threshold,
        iou=MATCH_IOU,
        frames=len(labelled.frames),
        patients=labelled.frames["patient_id"].nunique(),
        labels={str(kind): len(rows) for kind, rows in labelled.frames.groupby("labeller_kind")},
        data_sha256=data_sha256(data_rows(labelled.frames, split)),
        folder=output.path,
    )
    remove(output.path)
    _write_pictures(opened, output, labelled, [own.at_least(detector.threshold) for own in found])
    output.write_json("metrics.json", result.to_json())
    return result


def _output_folder(workspace: Workspace, run: RunFolder, split: str) -> Path:
    """Always inside this workspace, where forgetting a patient can find the pictures of their frames."""
    home = workspace.folder("runs") / run.path.name
    if home.resolve() != run.path.resolve():
        home = workspace.runs / f"{run.path.resolve().name}-external"
    return home / ("evaluation" if split == "test" else f"evaluation-{split}")


def _detect(workspace: Workspace, detector: TrainedDetector, labelled: Labelled) -> list[Detections]:
    found = []
    with progress("Evaluating", len(labelled.frames)) as advance:
        for own in detector.detect(labelled.pictures(workspace), min_score=MIN_SCORE, masks=True):
            found.append(own)
            advance(1)
    return found


def _write_pictures(workspace: Workspace, output: RunFolder, labelled: Labelled, found: list[Detections]) -> None:
    """Frames with mistakes come first, then those with hits."""
    matches = [match(own, lines) for own, lines in zip(found, labelled.lines, strict=True)]
    outcomes = [pictures.outcome(one) for one in matches]
    dullness = [{"hit": 1, "clear": 2}.get(outcome, 0) for outcome in outcomes]
    for row in np.argsort(dullness, kind="stable")[:_MAX_PICTURES].tolist():
        frame = labelled.frames.iloc[row]
        picture = read_frame(workspace.root / frame["path"], frame["sha256"])
        output.write(
            f"pictures/{outcomes[row]}_{frame['clip_id']}_{frame['frame_index']:05}.png",
            pictures.draw(picture, found[row], labelled.lines[row], matches[row]),
        )
