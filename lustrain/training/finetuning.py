"""Fine-tuning the detector: which frames a step sees, validation, the best weights and the operating threshold."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial

import pandas as pd
import torch

from lusdata.advice import Advice, Command
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.manifests.schemas import REVIEWS, Split
from lusdata.workspace.workspace import Workspace
from lustrain.data.labelled import IMPORT_LABELS, Labelled, labelled_frames
from lustrain.data.roles import TRAINING_SPLITS, data_rows
from lustrain.detections import MIN_SCORE
from lustrain.metrics.detection import Metrics, chance_margin, choose_threshold, measure
from lustrain.models.backbone import Backbone
from lustrain.models.faster_rcnn.model import Detector
from lustrain.models.ranks import Ranks
from lustrain.models.tensors import encode_tensors
from lustrain.prediction.conversion import write_network
from lustrain.prediction.detector import TrainedDetector
from lustrain.runs.folder import RunFolder
from lustrain.runs.provenance import FinetuneSummary
from lustrain.runs.stage_settings import FinetuneSettings
from lustrain.training.cache import cached_frames
from lustrain.training.labelled_batches import LabelledSampler
from lustrain.training.stage import Plan, Request, Run, overrides, run_stage
from lustrain.training.trainer import Task

LABEL_SOME = Advice(
    "{} picks frames to label, and {} reads the labels.",
    Command.LABELS_SELECT,
    IMPORT_LABELS,
)

_log = logging.getLogger(__name__)


def finetune(
    *,
    workspace: StrPath = ".",
    preset: str | None = None,
    config: StrPath | None = None,
    name: str | None = None,
    backbone: StrPath | None = None,
    seed: int | None = None,
    steps: int | None = None,
    fold: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    devices: int = 1,
    workers: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Train the B-line detector on the labelled frames of `train` and `pretrain` patients, into runs/NAME.

    The presets `small` and `standard` also learn from simulated frames, and from those alone if nothing is labelled.
    `backbone` is `imagenet`, `random`, a run's name, or the path of a run folder or a safetensors file. By default it
    is the workspace's `pretrain` run, or ImageNet if there is none. The other options are those of `pretrain`.

    >>> run = lustrain.finetune(workspace="study", name="iou", preset="demo", steps=2, settings={"box_loss": "iou"})
    >>> run.backbone, 0 < run.summary["threshold"] < 1
    ('the run pretrain', True)
    """
    given = overrides(settings, preset=preset, backbone=backbone, seed=seed, steps=steps, fold=fold)
    request = Request(workspace, config, name, given, device, devices, workers, resume, overwrite)
    return run_stage(FinetuneSettings, plan_finetuning, request)


def plan_finetuning(workspace: Workspace, settings: FinetuneSettings) -> Plan[FinetuneSettings]:
    """Choose the training and validation frames."""
    unlabelled = settings.simulated_frames and workspace.read(REVIEWS).empty
    labelled = Labelled.none(workspace) if unlabelled else labelled_frames(workspace, settings.fold)
    training = labelled.within(TRAINING_SPLITS).subset(settings.labelled_frames, settings.seed)
    validation = labelled.within([Split.VAL])
    plan = plan_on_labels(workspace, training, validation, settings)
    if not training.line_count:
        _log.warning("No training patient has a labelled B-line, so the detector learns B-lines from simulated frames.")
    if not validation.line_count:
        _log.warning(
            "No validation patient has a labelled B-line, so the last weights are kept, with a threshold of %g.",
            _unvalidated_threshold(settings),
        )
    return plan


def plan_on_labels(
    workspace: Workspace, training: Labelled, validation: Labelled, settings: FinetuneSettings
) -> Plan[FinetuneSettings]:
    """Fit the run to these frames, and leave out the outputs that no training label can teach."""
    if not (training.line_count or settings.simulated_frames):
        problem = f"The training patients have {len(training.frames)} reviewed frames and no labelled B-line."
        raise LusError(problem, LABEL_SOME)
    if not validation.line_count:
        validation = validation.within([])
    has_outlines = not training.line_count or any(line.polygons for lines in training.lines for line in lines)
    has_confluent = any(line.confluent and not line.crowd for lines in training.lines for line in lines)
    outputs = {"masks": settings.masks and has_outlines, "confluence": settings.confluence and has_confluent}
    length = settings.length_on(len(training.frames) or settings.simulated_frames)
    simulated_frames = min(settings.simulated_frames, length["steps"] * settings.batch_size)
    fitted = {**length, **outputs, "simulated_frames": simulated_frames}
    data = pd.concat([data_rows(training.frames, "train"), data_rows(validation.frames, "val")])
    return Plan(data, fitted, partial(Finetuning, workspace, training, validation))


class Finetuning(Task):
    model: Detector

    def __init__(
        self,
        workspace: Workspace,
        training: Labelled,
        validation: Labelled,
        backbone: Backbone,
        settings: FinetuneSettings,
        ranks: Ranks,
    ) -> None:
        self._settings, self._lines = settings, validation.lines
        self._validation_frames = partial(validation.pictures, workspace)
        pictures = cached_frames(workspace, training.frames, settings.input_width, settings.input_height)
        self.model = Detector(backbone, settings, ranks.sub_batches_here(settings.sub_batches))
        self._sampler = LabelledSampler(training.lines, pictures, settings, ranks)
        self.draw = self._sampler.draw
        keeps_best = self._lines and settings.keep == "best"
        self._best = {name: tensor.clone() for name, tensor in self.model.state_dict().items()} if keeps_best else {}
        self._best_merit = torch.tensor(-1.0, dtype=torch.float64)
        self.kept = self._best | {"best_merit": self._best_merit}

    def review(self, done: int, recent: Mapping[str, float]) -> dict[str, float]:
        """The best weights have the highest sum of COCO AP and F1: on a few frames, either alone picks by chance.

        On very few lines, earlier weights must win by more than luck could explain. Weights that have seen
        only simulated frames so far do not compete.
        """
        if not self._lines or done <= self._settings.simulated_steps:
            return {}
        _, metrics = self._validate()
        f1, ap50, ap = (value or 0.0 for value in (metrics.f1, metrics.ap50, metrics.ap))
        if self._best and ap + f1 >= self._best_merit - chance_margin(self._lines):
            self._best_merit.clamp_(min=ap + f1)
            for name, tensor in self.model.state_dict().items():
                self._best[name].copy_(tensor)
        return {"validation/f1": f1, "validation/ap50": ap50, "validation/ap": ap}

    def finish(self, recent: Mapping[str, float], folder: RunFolder) -> tuple[bytes, FinetuneSummary]:
        """Go back to the best weights, fix the threshold, and write the ONNX network that will predict."""
        if self._best:
            self.model.load_state_dict(self._best)
        threshold, metrics = self._validate() if self._lines else (_unvalidated_threshold(self._settings), None)
        weights, fixed = encode_tensors(self.model.state_dict()), self._settings.threshold != "validation"
        return weights, FinetuneSummary(
            loss=recent["loss"],
            weights="best" if self._best else "last",
            threshold=threshold,
            threshold_from="settings" if fixed else "validation" if metrics else "default",
            validation=asdict(metrics) if metrics else None,
            prediction_precision=self._write_network(folder, weights, threshold),
        )

    def _validate(self) -> tuple[float, Metrics]:
        """The threshold, and the metrics at it. This runs in float32, so that the threshold holds after training."""
        found = list(TrainedDetector(self.model.eval(), MIN_SCORE).detect(self._validation_frames()))
        self.model.train()
        wanted, usual = self._settings.threshold, self._settings.usual_threshold
        threshold = choose_threshold(found, self._lines, usual) if wanted == "validation" else wanted
        return threshold, measure(found, self._lines, threshold)

    def _write_network(self, folder: RunFolder, weights: bytes, threshold: float) -> str | None:
        """Returns the network's precision. A failure must not cost the training, since first use tries again."""
        examples = self._sampler.examples()
        try:
            return write_network(
                folder.path,
                self.model.eval(),
                weights_sha256=hashlib.sha256(weights).hexdigest(),
                threshold=threshold,
                training_pictures=[example.picture for example in examples],
                training_lines=[example.lines for example in examples],
                validation_frames=self._validation_frames,
                validation_lines=self._lines,
            ).precision
        except Exception as error:
            _log.warning("The ONNX network could not be made (%s: %s). All else is saved.", type(error).__name__, error)
            return None


def _unvalidated_threshold(settings: FinetuneSettings) -> float:
    return settings.usual_threshold if settings.threshold == "validation" else settings.threshold
