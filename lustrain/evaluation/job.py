"""`lus evaluate`."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lusdata.disk import StrPath, remove
from lusdata.display import Displayed, progress
from lusdata.errors import LusError
from lusdata.manifests.schemas import REVIEWS, SPLITS
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import Labelled, by_labeller_kind, labelled_frames
from lustrain.data.rated import rated_clips
from lustrain.data.roles import data_rows, data_sha256, patient_splits, split_frames
from lustrain.data.seen import refuse_any_seen, refuse_seen
from lustrain.detections import MIN_SCORE, Detections
from lustrain.evaluation import output
from lustrain.evaluation.clips import deciding_ratings, score_and_count
from lustrain.evaluation.patients import AllHeldOut, resampling_links, unidentified
from lustrain.evaluation.scores import Findings, Scores
from lustrain.metrics.bootstrap import Bootstrap
from lustrain.metrics.detection import curve, rank
from lustrain.metrics.matching import MATCH_IOU
from lustrain.metrics.summary import METRICS, cautions, folder_name, report
from lustrain.prediction.detector import TrainedDetector, load_detector
from lustrain.runs.card import CARD, refresh_card
from lustrain.runs.folder import FORMAT_VERSION, RunFolder, default_name
from lustrain.runs.lineage import backbone_unchecked

_SPLITS = {"test": ["test"], "val": ["val"], "train": ["pretrain", "train"], "all": ["test"]}


@dataclass(frozen=True)
class Evaluation(Scores, Displayed):
    """The metrics, and what they were measured on."""

    run: str
    split: str
    fold: int | None
    threshold: float
    iou: float
    labels: dict[str, int]
    """Frames by who labelled them: `human`, `model` or `unknown`."""
    ratings: dict[str, int]
    """Clips by who rated them, likewise."""
    raters: list[str]
    independent_patients: int
    """All who were scored, with linked ones as one."""
    unidentified_patients: int
    """Files or studies with no known patient, which only the split `all` takes."""
    backbone_unchecked: bool
    """It came with no record of its training data."""
    data_sha256: str
    weights_sha256: str
    by_source: dict[str, Scores]
    by_scanner: dict[str, Scores]
    folder: Path
    """Holds metrics.json, the precision-recall curve, pictures/ and clips/."""

    @property
    def model_labelled(self) -> bool:
        return "model" in self.labels

    def __str__(self) -> str:
        return f"{report(self.to_json())}\nFigures and pictures: {self.folder}"

    def _as_text(self) -> str:
        return str(self)

    def to_json(self) -> dict[str, Any]:
        """What metrics.json holds: no path, since runs/ lies outside private/."""
        fields = json.loads(json.dumps({name: value for name, value in asdict(self).items() if name != "folder"}))
        derived = {"model_labelled": self.model_labelled, "cautions": cautions(fields)}
        return {"format_version": FORMAT_VERSION, **fields, **derived}


def evaluate(
    run: StrPath | None = None,
    *,
    workspace: StrPath = ".",
    split: str | None = None,
    fold: int | None = None,
    clips: bool = True,
    device: str = "auto",
) -> Evaluation:
    """Score a detector on a split's labelled frames and rated clips, at the threshold fixed when it was trained.

    `run` is a run's name, `finetune` by default, or the path of a run folder. `split` is `test`, `val`, `train` or
    `all`; by default `test`, or `all` in a workspace that was never split. `fold` is the run's own by default.
    `clips=False` leaves the rated clips out. The results go to runs/NAME/evaluation, or to evaluation-SPLIT beside it.
    """
    opened = Workspace.open(workspace)
    folder = RunFolder.find(opened, default_name("finetune", fold) if run is None else run)
    if split is None:
        split = "all" if fold is None and folder.finished and opened.read(SPLITS).empty else "test"
    if split not in _SPLITS:
        raise LusError(f"There is no split {split!r} to evaluate on. Choose one of {', '.join(_SPLITS)}.")
    if split == "all":
        if fold is not None:
            raise LusError("Pass either --split all or --fold.")
        opened = AllHeldOut(opened.root)
    patient_splits(opened, fold)
    detector = load_detector(folder.path, device=device)
    fold = detector.model.settings.fold if fold is None and split != "all" else fold
    labelled = _labelled(opened, fold).within(_SPLITS[split])
    rated = rated_clips(opened, fold).within(_SPLITS[split] if clips else [])
    if not (scored := {*labelled.frames["patient_id"], *rated.frames["patient_id"]}):
        raise LusError(
            f"No {'' if split == 'all' else f'{split} '}patient has a labelled frame{' or a rated clip' * clips}. "
            "Label some, and run `lus labels import PATH`."
        )
    who = f"The run {folder.path.name}"
    if split == "all":
        refuse_any_seen(opened, folder.data(), scored, who=who)
    else:
        refuse_seen(opened, folder.data(), fold=fold, who=who)
    home = _home(opened, folder)

    found, ratings = _detect(opened, detector, labelled), deciding_ratings(opened, rated)
    table = score_and_count(opened, detector, rated, ratings)
    links = resampling_links(opened)
    findings = Findings(labelled, found, rank(found, labelled.lines), detector.threshold, table, links)
    result = Evaluation(
        **vars(findings.scores()),
        run=folder.path.name,
        split=split,
        fold=fold,
        threshold=detector.threshold,
        iou=MATCH_IOU,
        labels=by_labeller_kind(labelled.frames),
        ratings=by_labeller_kind(table),
        raters=sorted(set(ratings["labeller"])),
        independent_patients=Bootstrap(scored, links).patients,
        unidentified_patients=len(scored.intersection(unidentified(opened))),
        backbone_unchecked=backbone_unchecked(folder),
        data_sha256=data_sha256(data_rows(labelled.frames, split)),
        weights_sha256=folder.weights_sha256(),
        by_source=findings.scores_by("source"),
        by_scanner=findings.scores_by("scanner"),
        folder=home / folder_name(split),
    )
    results = RunFolder(result.folder)
    remove(results.path)
    output.write_pictures(opened, results, findings)
    output.write_clips(results, table)
    if labelled.line_count:
        output.write_curve(results, curve(findings.ranked), detector.threshold)
    results.write_json(METRICS, result.to_json())
    refresh_card(folder, home)
    return result


def _labelled(workspace: Workspace, fold: int | None) -> Labelled:
    if workspace.read(REVIEWS).empty:
        return Labelled(split_frames(workspace, fold).iloc[:0].assign(labeller_kind=""), [])
    return labelled_frames(workspace, fold)


def _home(workspace: Workspace, run: RunFolder) -> Path:
    """Always inside this workspace, where forgetting a patient can find what was made from their frames."""
    name = run.path.name
    if (workspace.runs / name).resolve() != run.path.resolve():
        name, sha256 = f"{name}-external", run.weights_sha256()
        # Every site's detector is called `finetune`, and one's results must not replace another's.
        if (card := workspace.runs / name / CARD).exists() and sha256.encode() not in card.read_bytes():
            name += f"-{sha256[:8]}"
    home = workspace.folder(f"runs/{name}")
    if not os.access(home, os.W_OK):
        raise LusError(f"Cannot write the results to {home}. Use a workspace that you can write to.")
    return home


def _detect(workspace: Workspace, detector: TrainedDetector, labelled: Labelled) -> list[Detections]:
    found = []
    with progress("Evaluating", len(labelled.frames)) as advance:
        for own in detector.detect(labelled.pictures(workspace), min_score=MIN_SCORE, masks=True):
            found.append(own)
            advance(1)
    return found
