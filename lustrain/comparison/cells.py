"""A cell of a comparison, which is one arm at one seed, fold and number of labels, and its stored result."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from lusdata.errors import LusError
from lustrain.comparison.arms import Arm
from lustrain.detections import Detections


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
class Scores:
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
