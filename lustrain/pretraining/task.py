"""Pretraining, as the training loop sees it."""

import logging
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from lustrain.data.loader import Arrays
from lustrain.pretraining.detco import DetCo
from lustrain.pretraining.sampler import Sampler

_COLLAPSED_BELOW = 0.25
"""The spread at which any two frames' vectors have a cosine of 0.97."""

_log = logging.getLogger(__name__)


class Pretraining:
    def __init__(self, model: DetCo, sampler: Sampler) -> None:
        self.model, self._sampler = model, sampler
        self.kept: dict[str, Tensor] = {}

    def draw(self, step: int) -> Arrays:
        return self._sampler.draw(step)

    def review(self, recent: Mapping[str, float]) -> dict[str, float]:
        return {f"review/{name}": recent[f"{name}/layer4"] for name in ("accuracy", "spread")}

    def finish(self, recent: Mapping[str, float]) -> tuple[Mapping[str, Tensor], dict[str, Any]]:
        """The last weights: accuracy can peak while the queues still hold noise, so it is no guide."""
        names = {"loss": "level_loss", "accuracy": "accuracy", "spread": "spread"}
        levels = {
            f"layer{level}": {name: recent[f"{metric}/layer{level}"] for name, metric in names.items()}
            for level in (1, 2, 3, 4)
        }
        collapsed = levels["layer4"]["spread"] < _COLLAPSED_BELOW
        if collapsed:
            _log.warning("The encoder gives all frames nearly one vector. Train for longer, or lower learning_rate.")
        summary = {"loss": recent["loss"], "levels": levels, "collapsed": collapsed}
        return self.model.query_encoder.backbone.state_dict(), summary
