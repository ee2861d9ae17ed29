"""The arms of a comparison, which are the rows of its table, and the pairs of them that answer a question."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal

from lusdata.advice import Option
from lusdata.errors import LusError
from lustrain.runs.settings import Architecture
from lustrain.runs.stage_settings import BoxLoss

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arm:
    name: str
    title: str
    start: Literal["imagenet", "lus", "random"] | None = None
    """The initial weights. None for the model-based method, which trains no network."""
    box_loss: BoxLoss | None = None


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
    )
}


class Question(StrEnum):
    """Why two arms are set against each other: one is the reference, or they differ in this alone."""

    REFERENCE = auto()
    PRETRAINING = auto()
    LOSS = auto()


_CONTRASTS = (
    (Question.PRETRAINING, "lus-smooth-l1", "imagenet-smooth-l1"),
    (Question.PRETRAINING, "lus-eiou", "imagenet-eiou"),
    (Question.PRETRAINING, "lus-eiou", "random-eiou"),
    (Question.LOSS, "imagenet-eiou", "imagenet-smooth-l1"),
    (Question.LOSS, "lus-eiou", "lus-smooth-l1"),
    (Question.LOSS, "lus-eiou", "lus-iou"),
)


def choose_arms(names: Iterable[str] | None, architecture: Architecture) -> list[Arm]:
    """The named arms in the order given, or else all that the network can have."""
    wanted = list(ARMS if names is None else dict.fromkeys(name.lower().replace("_", "-") for name in names))
    if unknown := [name for name in wanted or [""] if name not in ARMS]:
        raise LusError(f"There is no arm {unknown[0]!r}.", f"Choose among {', '.join(ARMS)}.")
    arms = [ARMS[name] for name in wanted]
    lacking = [arm for arm in arms if arm.start == "imagenet" and architecture == "resnet10_narrow"]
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
