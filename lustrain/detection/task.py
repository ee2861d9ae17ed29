"""Fine-tuning, as the training loop sees it: validation, the best weights and the operating threshold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from lusdata.geometry import Grey
from lustrain.data.labelled import Line
from lustrain.data.loader import Arrays
from lustrain.detection.detections import MIN_SCORE
from lustrain.detection.detector import Detector
from lustrain.detection.sampler import Sampler
from lustrain.detection.trained import TrainedDetector
from lustrain.evaluation.metrics import Metrics, measure
from lustrain.evaluation.threshold import DEFAULT_THRESHOLD, choose_threshold


class Finetuning:
    def __init__(
        self,
        model: Detector,
        sampler: Sampler,
        validation_lines: Sequence[Sequence[Line]],
        validation_frames: Callable[[], Iterable[Grey]],
    ) -> None:
        self.model, self._sampler = model, sampler
        self._lines, self._frames = validation_lines, validation_frames
        self._keeps_best = bool(validation_lines) and model.settings.keep == "best"
        self._best = {name: tensor.clone() for name, tensor in model.state_dict().items()} if self._keeps_best else {}
        self._best_merit = torch.tensor(-1.0, dtype=torch.float64)
        self.kept = self._best | {"best_merit": self._best_merit}

    def draw(self, step: int) -> Arrays:
        return self._sampler.draw(step)

    def review(self, recent: Mapping[str, float]) -> dict[str, float]:
        """The best weights have the highest sum of COCO AP and F1: on a few frames, either alone picks by chance."""
        if not self._lines:
            return {}
        metrics = self._validate()[1]
        ap = metrics.ap or 0.0
        merit = ap + (metrics.f1 or 0.0)
        if self._keeps_best and merit >= self._best_merit:
            self._best_merit.fill_(merit)
            for name, tensor in self.model.state_dict().items():
                self._best[name].copy_(tensor)
        return {"validation/f1": metrics.f1 or 0.0, "validation/ap50": metrics.ap50 or 0.0, "validation/ap": ap}

    def finish(self, recent: Mapping[str, float]) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
        if self._keeps_best:
            self.model.load_state_dict(self._best)
        wanted = self.model.settings.threshold
        summary: dict[str, Any] = {
            "loss": recent["loss"],
            "weights": "best" if self._keeps_best else "last",
            "threshold": DEFAULT_THRESHOLD if wanted == "validation" else wanted,
            "threshold_from": "settings" if wanted != "validation" else "validation" if self._lines else "default",
            "validation": None,
        }
        if self._lines:
            threshold, metrics = self._validate()
            summary |= {"threshold": threshold, "validation": asdict(metrics)}
        return self.model.state_dict(), summary

    def _validate(self) -> tuple[float, Metrics]:
        """In float32, as `lus evaluate` will run, so that the threshold means the same there."""
        found = list(TrainedDetector(self.model.eval(), MIN_SCORE).detect(self._frames()))
        self.model.train()
        wanted = self.model.settings.threshold
        threshold = choose_threshold(found, self._lines) if wanted == "validation" else wanted
        return threshold, measure(found, self._lines, threshold)
