"""What a detector finds in a frame."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

MIN_SCORE = 0.05
"""Scores below this count for nothing, even in AP."""
DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Detections:
    """The B-lines found in one frame, the most confident first."""

    boxes_xyxy: NDArray[np.float64]
    """(R, 4) in frame pixels."""
    scores: NDArray[np.float64]
    """(R,): the confidence in each, from 0 to 1."""
    masks: NDArray[np.float32] | None = None
    """(R, 28, 28): the chance that each part of the box belongs to the line."""
    best_confidence: float = 0.0
    """The frame's highest confidence, even if that detection is too weak to be listed; 0 if below MIN_SCORE."""
    confluent: NDArray[np.bool_] | None = None
    """(R,): which are several lines that have merged. None if the detector never learnt that."""

    def at_least(self, score: float) -> "Detections":
        """Those with a confidence of `score` or more."""
        kept = self.scores >= score
        masks = None if self.masks is None else self.masks[kept]
        confluent = None if self.confluent is None else self.confluent[kept]
        return replace(
            self, boxes_xyxy=self.boxes_xyxy[kept], scores=self.scores[kept], masks=masks, confluent=confluent
        )
