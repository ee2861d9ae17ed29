"""The settings that all arms of a comparison share, and how a file and options give them for each stage."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lusdata.advice import Option
from lusdata.errors import LusError
from lustrain.runs.settings import Preset, Stage, read_toml
from lustrain.runs.stage_settings import STAGE_SETTINGS, FinetuneSettings, PretrainSettings

Layers = dict[str, dict[str, Any]]
"""Some settings for each stage, by the stage's name."""

_SET_BY_CELL: dict[str, set[str]] = {
    Stage.PRETRAIN: {"seed", "fold", "backbone_sha256"},
    Stage.FINETUNE: {"seed", "fold", "backbone_sha256", "backbone", "box_loss", "labelled_frames"},
}


@dataclass(frozen=True)
class SharedSettings:
    """The checked settings of both stages, before a cell puts in its seed, fold, backbone and loss."""

    pretrain: PretrainSettings
    finetune: FinetuneSettings

    @classmethod
    def resolve(cls, *layers: Layers, default_preset: Preset = "standard") -> Self:
        pretrain = PretrainSettings.resolve([layer[Stage.PRETRAIN] for layer in layers], default_preset=default_preset)
        finetune = FinetuneSettings.resolve([layer[Stage.FINETUNE] for layer in layers], default_preset=default_preset)
        if pretrain.architecture != finetune.architecture:
            problem = f"Pretraining would use {pretrain.architecture} and fine-tuning {finetune.architecture}."
            raise LusError(problem, "Give both stages one preset and one architecture.")
        if pretrain.backbone not in ("imagenet", "random"):
            problem = "A comparison pretrains from `imagenet` or `random`."
            raise LusError(problem, "A file of weights goes in {}.", Option("backbone"))
        return cls(pretrain, finetune)

    def layers(self) -> Layers:
        """Every setting but those that each cell decides."""
        return {
            each.stage.value: each.model_dump(mode="json", exclude=_SET_BY_CELL[each.stage], exclude_none=True)
            for each in (self.pretrain, self.finetune)
        }


def read_config(path: Path | None) -> Layers:
    """Read a file with a table for one stage or both. What each cell decides is ignored, so a run's file will do."""
    if path is None:
        return {stage: {} for stage in STAGE_SETTINGS}
    document, layers = read_toml(path), {}
    top_level = {key: value for key, value in document.items() if not isinstance(value, dict)}
    tables = document.keys() & STAGE_SETTINGS.keys() or STAGE_SETTINGS.keys()
    for stage, kind in STAGE_SETTINGS.items():
        layer = kind.read(path) if stage in tables else top_level
        layers[stage] = {key: value for key, value in layer.items() if key not in _SET_BY_CELL[stage]}
    return layers


def by_stage(settings: Mapping[str, object]) -> Layers:
    """Sort settings by stage: `pretrain.KEY` and `finetune.KEY` set one, and a bare KEY each stage that has it."""
    layers: Layers = {stage: {} for stage in STAGE_SETTINGS}
    for name in sorted(settings, key=lambda name: "." in name):
        prefix, _, key = name.rpartition(".")
        if prefix and prefix not in STAGE_SETTINGS:
            raise LusError(f"There is no stage {prefix!r} in `{name}`.", f"Write pretrain.{key} or finetune.{key}.")
        having = [stage for stage, kind in STAGE_SETTINGS.items() if key in kind.model_fields]
        for stage in [prefix] if prefix else having or [Stage.FINETUNE]:
            if key in _SET_BY_CELL[stage]:
                problem = f"A comparison sets `{key}` itself for each {stage} run."
                options = map(Option, ("arms", "seeds", "labels", "folds"))
                raise LusError(problem, "Choose its runs with {}, {}, {} and {}.", *options)
            layers[stage][key] = settings[name]
    return layers


def carried_over(stored: Layers, named: Mapping[str, list[str]]) -> Layers:
    """The stored settings but those `named`. A comparison keeps them even under a lus whose presets have changed."""
    return {
        stage: {key: value for key, value in {**kind.added, **stored[stage]}.items() if key not in named.get(stage, ())}
        for stage, kind in STAGE_SETTINGS.items()
    }
