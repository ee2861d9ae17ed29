import json
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from torchvision.transforms.functional import normalize

import lustrain
from lusdata.labels.shapes import BLine
from lustrain.models.backbone import Backbone
from lustrain.models.tensors import read_tensors
from lustrain.prediction.conversion import load_module
from lustrain.prediction.detector import TrainedDetector
from tests.lustrain import stripes

pytestmark = pytest.mark.usefixtures("no_curves", "no_card")


def test_a_finished_run_holds_its_onnx_network_and_names_its_precision(trained, lus):
    folder = trained.runs / "finetune"
    assert (folder / "network.onnx").exists()
    assert json.loads((folder / "network.json").read_bytes())["precision"] == "float32"
    assert "ONNX, in float32" in (folder / "MODEL_CARD.md").read_text(encoding="utf-8")
    assert "ONNX network in float32" in lus("finetune", "-w", trained.root, "--resume").out


def test_a_run_killed_while_it_makes_its_network_finishes_next_time_and_a_failure_costs_no_run(
    workspace, monkeypatch, caplog, at_step
):
    errors = [KeyboardInterrupt(), RuntimeError("no such operator")]

    def write_network(*_, **__):
        raise errors.pop(0)

    monkeypatch.setattr("lustrain.training.finetuning.write_network", write_network)
    with pytest.raises(KeyboardInterrupt):
        stripes.train("finetune", workspace, steps=1)
    at_step(0, lambda _: pytest.fail("it trained again"))
    assert stripes.train("finetune", workspace, steps=1).summary["prediction_precision"] is None
    assert "no such operator" in caplog.text


@pytest.mark.parametrize(("lines", "keeps_later"), [(1, True), (20, False)])
def test_on_one_line_earlier_weights_cannot_win_by_luck(template, monkeypatch, lines, keeps_later):
    task = stripes.trainer("finetune", template)[0].task
    task._lines = [[BLine((0, 0, 9, 9))]] * lines
    name, weight = next(iter(task.model.state_dict().items()))
    for ap in (0.9, 0.6):
        weight.fill_(ap)
        monkeypatch.setattr(task, "_validate", lambda ap=ap: (0.5, SimpleNamespace(f1=1.0, ap50=1.0, ap=ap)))
        task.review(1, {})
    assert torch.equal(task.kept[name], weight) is keeps_later


@torch.no_grad()
def last_features(run, architecture, grey):
    backbone = Backbone(architecture)
    backbone.load_state_dict(read_tensors(run.folder / "weights.safetensors"))
    return backbone.eval()(grey)[-1]


def test_a_timm_network_needs_only_its_name_from_pretraining_to_prediction_and_export(workspace, tmp_path, monkeypatch):
    """`test_convnext` is timm's smallest ConvNeXt."""
    monkeypatch.setattr("lustrain.prediction.conversion._LEAST_LINES", 1000)  # The network stays in float32.
    named = {"architecture": "test_convnext"}
    pretrained = stripes.train("pretrain", workspace, steps=1, settings=named | {"patch_size": 32})
    run = stripes.train("finetune", workspace, steps=1, backbone="pretrain", settings=named | {"frozen_stages": 2})

    frames = [stripes.striped([0, 0])[0]]
    (by_onnx,) = lustrain.load_detector(run, device="cpu").detect(frames, min_score=0)
    (by_torch,) = TrainedDetector(load_module(run.folder), 0).detect(frames)
    assert len(by_onnx.scores)
    np.testing.assert_allclose(by_onnx.scores[:3], by_torch.scores[:3], atol=1e-4)

    exported = lustrain.export_backbone(pretrained, out=tmp_path / "out")
    grey = torch.linspace(0, 1, 64 * 64).view(1, 1, 64, 64)
    stock = timm.create_model(f"local-dir:{exported.folder}", pretrained=True, features_only=True).eval()
    features = stock(normalize(grey.repeat(1, 3, 1, 1), exported.mean, exported.std))[-1]
    torch.testing.assert_close(features, last_features(pretrained, "test_convnext", grey), atol=1e-4, rtol=0)
    assert timm.create_model(f"local-dir:{exported.folder}", pretrained=True).num_classes == 0
    assert "torchvision" not in (exported.folder / "README.md").read_text(encoding="utf-8")
