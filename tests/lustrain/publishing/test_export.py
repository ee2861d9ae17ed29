import json
import shutil

import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torchvision.transforms.functional import normalize

import lustrain
from lusdata.errors import LusError
from lustrain.models.backbone import Backbone
from lustrain.training.initial_weights import find_initial_weights
from tests.lustrain import stripes


def run_of(backbone, architecture, source, folder, prefix=""):
    """A finished run with these weights, outside any workspace."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    save_file({prefix + key: value for key, value in backbone.state_dict().items()}, folder / "weights.safetensors")
    for path in (folder / "settings.toml", folder / "provenance.json"):
        path.write_text(path.read_text().replace("resnet10_narrow", architecture))
    return folder


@pytest.mark.parametrize(
    ("architecture", "stage", "prefix"), [("resnet18", "finetune", "backbone."), ("resnet50", "pretrain", "")]
)
@torch.no_grad()
def test_stock_networks_give_our_features(trained, tmp_path, lus, monkeypatch, architecture, stage, prefix):
    torch.manual_seed(0)
    ours = Backbone(architecture)
    for name in ("kaiming_normal_", "kaiming_uniform_"):  # The other networks must get every weight from this one.
        monkeypatch.setattr(torch.nn.init, name, lambda tensor, **_: tensor.detach().fill_(torch.nan))
    grey = torch.from_numpy(stripes.striped([0, 0])[0][::8, ::8] / 255).float()[None, None]
    ours(torch.rand(2, 1, 64, 64))
    wanted = ours.eval()(grey)[-1].mean((2, 3))
    run, out = run_of(ours, architecture, trained.runs / stage, tmp_path / "run", prefix), tmp_path / "für alle"
    said = json.loads(lus("export", run, "--out", out, "--json").out)
    picture = normalize(grey.repeat(1, 3, 1, 1), said["mean"], said["std"])

    with torch.device("meta"):
        stock = getattr(torchvision.models, architecture)()
    stock.fc = torch.nn.Identity()
    stock.load_state_dict(load_file(out / "model.safetensors"), assign=True)
    from_folder = timm.create_model(f"local-dir:{out}", pretrained=True)
    for model in (stock, from_folder):
        torch.testing.assert_close(model.eval()(picture), wanted, atol=1e-4 * wanted.max(), rtol=0)
    assert list(timm.data.resolve_model_data_config(from_folder)["std"]) == said["std"]
    assert f"torchvision.models.{architecture}()" in (out / "README.md").read_text()
    again = find_initial_weights(trained, str(out / "model.safetensors"), architecture)
    torch.testing.assert_close(again.tensors["conv1.weight"], ours.conv1.weight)
    assert (str(again.origin), again.seen["patient_id"].nunique()) == ("an exported backbone", 4)
    assert "--overwrite" in lus("export", run, "--out", out).err
    (out / "model.safetensors").unlink()
    assert "has its own" in lus("export", run, "--out", out, "--overwrite").err


def test_what_no_stock_network_would_load_is_refused(trained, tmp_path):
    short = Backbone("resnet18", levels=3)
    cut = run_of(short, "resnet18", trained.runs / "finetune", tmp_path / "run", "backbone.")
    for run, message in ((cut, "no layer4"), ("pretrain", "have no resnet10_narrow"), ("absent", "no finished run")):
        with pytest.raises(LusError, match=message):
            lustrain.export_backbone(run, workspace=trained, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
