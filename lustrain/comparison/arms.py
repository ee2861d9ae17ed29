"""The rows of the table, the pairs of them that answer a question, and one arm's result at one seed and fold."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from lusdata.advice import Option
from lusdata.errors import LusError
from lustrain.detections import Detections
from lustrain.runs.settings import NARROW_RESNET
from lustrain.runs.stage_settings import BoxLoss, FinetuneSettings

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arm:
    name: str
    title: str
    start: Literal["imagenet", "lus", "random"] | None = None
    """The initial weights. None for the model-based method, which trains no network."""
    box_loss: BoxLoss | None = None
    simulates: bool = False
    """Whether it also learns from simulated frames, as `lus finetune` does and the paper did not."""


ARMS = {
    arm.name: arm
    for arm in (
        Arm("imagenet-smooth-l1", "ImageNet + smooth-L1", "imagenet", "smooth_l1"),
        Arm("lus-smooth-l1", "LUS + smooth-L1", "lus", "smooth_l1"),
        Arm("lus-iou", "LUS + IoU", "lus", "iou"),
        Arm("lus-eiou", "LUS + EIoU", "lus", "eiou"),
        Arm("radon", "Model-based (Radon)"),
        Arm("imagenet-eiou", "ImageNet + EIoU", "imagenet", "eiou"),
        Arm("random-eiou", "Random + EIoU", "random", "eiou"),
        Arm("lus-simulated", "LUS + EIoU + simulation", "lus", "eiou", simulates=True),
        Arm("imagenet-simulated", "ImageNet + EIoU + simulation", "imagenet", "eiou", simulates=True),
    )
}


class Question(StrEnum):
    """Why two arms are set against each other: one is the reference, or they differ in this alone."""

    REFERENCE = auto()
    PRETRAINING = auto()
    LOSS = auto()
    SIMULATION = auto()


_CONTRASTS = (
    (Question.PRETRAINING, "lus-smooth-l1", "imagenet-smooth-l1"),
    (Question.PRETRAINING, "lus-eiou", "imagenet-eiou"),
    (Question.PRETRAINING, "lus-eiou", "random-eiou"),
    (Question.PRETRAINING, "lus-simulated", "imagenet-simulated"),
    (Question.LOSS, "imagenet-eiou", "imagenet-smooth-l1"),
    (Question.LOSS, "lus-eiou", "lus-smooth-l1"),
    (Question.LOSS, "lus-eiou", "lus-iou"),
    (Question.SIMULATION, "lus-simulated", "lus-eiou"),
    (Question.SIMULATION, "imagenet-simulated", "imagenet-eiou"),
)


def choose_arms(names: Iterable[str] | None, settings: FinetuneSettings) -> list[Arm]:
    """The named arms in the order given, or else all that these settings allow."""
    wanted = list(ARMS if names is None else dict.fromkeys(name.lower().replace("_", "-") for name in names))
    if unknown := [name for name in wanted or [""] if name not in ARMS]:
        raise LusError(f"There is no arm {unknown[0]!r}.", f"Choose among {', '.join(ARMS)}.")
    arms, architecture = [ARMS[name] for name in wanted], settings.architecture
    unable = [arm for arm in arms if arm.simulates and not settings.simulated_frames]
    if unable and names is not None:
        problem = f"The arm {unable[0].name} needs simulated frames, and `simulated_frames` is 0."
        raise LusError(problem, "Leave it out of {}, or use {}.", Option("arms"), Option("preset", "small"))
    arms = [arm for arm in arms if arm not in unable]
    lacking = [arm for arm in arms if arm.start == "imagenet" and architecture == NARROW_RESNET]
    if lacking and names is not None:
        problem = f"The arm {lacking[0].name} needs ImageNet weights, and {architecture} has none."
        raise LusError(problem, "Leave it out of {}, or use {}.", Option("arms"), Option("preset", "small"))
    if lacking:
        _log.warning("%s has no ImageNet weights, so the ImageNet arms are left out.", architecture)
    return [arm for arm in arms if arm not in lacking]


def contrasts(arms: list[Arm]) -> list[tuple[Question, Arm, Arm]]:
    """Each question with an arm and the one that it is set against. The first arm is the reference."""
    asked = [*((Question.REFERENCE, arm.name, arms[0].name) for arm in arms[1:]), *_CONTRASTS]
    return [(question, ARMS[a], ARMS[b]) for question, a, b in asked if ARMS[a] in arms and ARMS[b] in arms]


@dataclass(frozen=True)
class Cell:
    seed: int
    fold: int | None
    labels: int
    """Labelled training frames; 0 for all."""
    arm: Arm

    @property
    def name(self) -> str:
        return f"{self._replicate}.labels{self.labels or '-all'}.{self.arm.name}"

    @property
    def pretraining(self) -> str:
        """The name of the pretraining that the LUS arms of this seed and fold share."""
        return f"{self._replicate}.pretrain"

    @property
    def _replicate(self) -> str:
        return f"seed{self.seed}" + ("" if self.fold is None else f".fold{self.fold}")


@dataclass(frozen=True)
class CellResult:
    """A cell's result. Frames and clips are known by their place in the test set, so it holds no id to forget."""

    threshold: float
    found: list[Detections]
    """For each labelled test frame, also those below the threshold."""
    clip_scores: list[float]
    """For each rated test clip, its mean confidence."""
    fitted: dict[str, float] = field(default_factory=dict)
    """What the model-based method took from the training frames."""

    def to_json(self) -> dict[str, Any]:
        frames = [{"boxes_xyxy": found.boxes_xyxy.tolist(), "scores": found.scores.tolist()} for found in self.found]
        return {"threshold": self.threshold, "fitted": self.fitted, "clip_scores": self.clip_scores, "frames": frames}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            found = [
                Detections(np.array(frame["boxes_xyxy"], float).reshape(-1, 4), np.array(frame["scores"], float))
                for frame in stored["frames"]
            ]
            return cls(stored["threshold"], found, stored["clip_scores"], stored["fitted"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LusError(f"Cannot read {path} ({error}).", "Delete it, and that cell is scored again.") from error
