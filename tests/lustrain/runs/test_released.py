"""released_1/ holds the records of the demo's runs as format version 1 stored them, and the shapes of their weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import lustrain
from lustrain.runs.folder import RunFolder
from lustrain.runs.stage_settings import FinetuneSettings
from tests.lustrain.stripes import train

RELEASED = Path(__file__).parents[1] / "released_1"


@pytest.fixture
def released(workspace):
    for name in ("pretrain", "finetune"):
        folder = shutil.copytree(RELEASED / name, workspace.runs / name)
        shapes = json.loads((folder / "shapes.json").read_text())
        save_file({key: torch.full(shape, 0.001) for key, shape in shapes.items()}, folder / "weights.safetensors")
    return workspace


def test_a_released_detector_detects_and_is_evaluated(released):
    detector = lustrain.load_detector(released.runs / "finetune", device="cpu")
    (found,) = detector.detect([np.zeros((480, 616), np.uint8)], min_score=0.05, masks=True)
    assert len(found.scores) == len(found.masks) > 0
    assert lustrain.evaluate(workspace=released, device="cpu").threshold == detector.threshold
    assert (released.runs / "finetune/MODEL_CARD.md").exists()


def test_a_released_backbone_is_fine_tuned(released, no_curves, no_network):
    assert train("finetune", released, steps=1, name="new", backbone="pretrain").backbone == "the run pretrain"


def test_a_released_runs_settings_outlast_changes_to_its_preset(tmp_path):
    text = (RELEASED / "finetune/settings.toml").read_text().replace('preset = "demo"', 'preset = "small"')
    (tmp_path / "run.toml").write_text(text)
    (tmp_path / "mine.toml").write_text('preset = "small"')
    run, mine = (FinetuneSettings.resolve([FinetuneSettings.read(tmp_path / f"{n}.toml")]) for n in ("run", "mine"))
    assert (run.last_layer, mine.last_layer) == (4, 3)


@pytest.mark.parametrize("stage", ["pretrain", "finetune"])
def test_a_released_provenance_is_written_back_as_it_was(stage):
    stored = json.loads((RELEASED / stage / "provenance.json").read_bytes())
    assert RunFolder(RELEASED / stage).provenance().to_json() == stored
