"""The rows of the table, and the pairs of them that answer a question."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from lusdata.errors import LusError
from lustrain.runs.settings import Architecture
from lustrain.runs.stage_settings import BoxLoss

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arm:
    name: str
    title: str
    start: Literal["imagenet", "lus", "random"] | None = None
    """None for the model-based method, which trains no network."""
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

_QUESTIONS = (
    ("pretraining", "lus-smooth-l1", "imagenet-smooth-l1"),
    ("pretraining", "lus-eiou", "imagenet-eiou"),
    ("pretraining", "lus-eiou", "random-eiou"),
    ("loss", "imagenet-eiou", "imagenet-smooth-l1"),
    ("loss", "lus-eiou", "lus-smooth-l1"),
    ("loss", "lus-eiou", "lus-iou"),
)


def choose_arms(names: Iterable[str] | None, architecture: Architecture) -> list[Arm]:
    """The named arms in the order given, or else all that the network can have."""
    wanted = list(ARMS if names is None else dict.fromkeys(name.lower().replace("_", "-") for name in names))
    if unknown := [name for name in wanted or [""] if name not in ARMS]:
        raise LusError(f"There is no arm {unknown[0]!r}. Choose among {', '.join(ARMS)}.")
    arms = [ARMS[name] for name in wanted]
    lacking = [arm for arm in arms if arm.start == "imagenet" and architecture == "resnet10_narrow"]
    if lacking and names is not None:
        raise LusError(
            f"The arm {lacking[0].name} needs ImageNet weights, and {architecture} has none. "
            "Leave it out of --arms, or use --preset small."
        )
    if lacking:
        _log.warning("%s has no ImageNet weights, so the ImageNet arms are left out.", architecture)
    return [arm for arm in arms if arm not in lacking]


def contrasts(arms: list[Arm]) -> list[tuple[str, Arm, Arm]]:
    """Each question with an arm and the one that it is set against. The first arm is the reference."""
    asked = [*(("reference", arm.name, arms[0].name) for arm in arms[1:]), *_QUESTIONS]
    return [(question, ARMS[a], ARMS[b]) for question, a, b in asked if ARMS[a] in arms and ARMS[b] in arms]
