"""The settings that all arms share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lusdata.errors import LusError
from lustrain.runs.settings import Preset, Settings, read_toml
from lustrain.runs.stage_settings import FinetuneSettings, PretrainSettings

Layers = dict[str, dict[str, Any]]
"""Settings by stage."""

_KINDS: dict[str, type[Settings]] = {"pretrain": PretrainSettings, "finetune": FinetuneSettings}
_EACH_CELL = {
    "pretrain": {"seed", "fold", "backbone_sha256"},
    "finetune": {"seed", "fold", "backbone_sha256", "backbone", "box_loss", "labelled_frames"},
}


@dataclass(frozen=True)
class Shared:
    pretrain: PretrainSettings
    finetune: FinetuneSettings

    @classmethod
    def resolve(cls, *layers: Layers, default_preset: Preset = "standard") -> Self:
        pretrain = PretrainSettings.resolve([own["pretrain"] for own in layers], default_preset=default_preset)
        finetune = FinetuneSettings.resolve([own["finetune"] for own in layers], default_preset=default_preset)
        if pretrain.architecture != finetune.architecture:
            raise LusError(
                f"Pretraining would use {pretrain.architecture} and fine-tuning {finetune.architecture}. "
                "Give both stages one preset and one architecture."
            )
        if pretrain.backbone not in ("imagenet", "random"):
            raise LusError("A comparison pretrains from `imagenet` or `random`. A file of weights goes in --backbone.")
        return cls(pretrain, finetune)

    def layers(self) -> Layers:
        """Every setting but those that each cell decides."""
        return {
            own.stage: own.model_dump(mode="json", exclude=_EACH_CELL[own.stage], exclude_none=True)
            for own in (self.pretrain, self.finetune)
        }


def read_config(path: Path | None) -> Layers:
    """A file may have a table for one stage or both. What each cell decides is ignored, so a run's own file will do."""
    if path is None:
        return {stage: {} for stage in _KINDS}
    document = read_toml(path)
    plain = {key: value for key, value in document.items() if not isinstance(value, dict)}
    tables = document.keys() & _KINDS.keys() or _KINDS.keys()
    layers = {stage: kind.read(path) if stage in tables else plain for stage, kind in _KINDS.items()}
    return {stage: {key: own[key] for key in own.keys() - _EACH_CELL[stage]} for stage, own in layers.items()}


def by_stage(settings: Mapping[str, object]) -> Layers:
    """`pretrain.KEY` and `finetune.KEY` set one stage, and a bare KEY each stage that has it."""
    layers: Layers = {stage: {} for stage in _KINDS}
    for name in sorted(settings, key=lambda name: "." in name):
        stage, _, key = name.rpartition(".")
        if stage and stage not in _KINDS:
            raise LusError(f"There is no stage {stage!r} in `{name}`. Write pretrain.{key} or finetune.{key}.")
        having = [own for own, kind in _KINDS.items() if key in kind.model_fields]
        for own in [stage] if stage else having or ["finetune"]:
            if key in _EACH_CELL[own]:
                raise LusError(
                    f"A comparison sets `{key}` itself for each {own} run. "
                    "Choose its runs with --arms, --seeds, --labels and --folds."
                )
            layers[own][key] = settings[name]
    return layers


def carried_over(stored: Layers, named: Mapping[str, list[str]]) -> Layers:
    """The stored settings that came from a preset. They outlast a version of lus whose presets differ."""
    return {
        stage: {key: value for key, value in {**kind.added, **stored[stage]}.items() if key not in named.get(stage, ())}
        for stage, kind in _KINDS.items()
    }
