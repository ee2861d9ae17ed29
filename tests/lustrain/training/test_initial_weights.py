import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

import lustrain
from lusdata.errors import LusError
from lustrain.models.backbone import Backbone
from lustrain.models.tensors import read_tensors
from lustrain.training.initial_weights import backbone_tensors, find_initial_weights
from tests.lustrain.stripes import train, weights

pytestmark = pytest.mark.usefixtures("no_curves", "no_network", "no_card")


def test_a_colour_classifier_gives_the_same_features_on_grey(template, tmp_path):
    colour, grey = resnet18().eval(), Backbone("resnet18").eval()
    save_file(colour.state_dict(), tmp_path / "model.safetensors")
    grey.load_state_dict(find_initial_weights(template, str(tmp_path / "model.safetensors"), "resnet18").tensors)
    pictures = torch.rand(1, 1, 64, 64)
    expected = torch.nn.Sequential(*list(colour.children())[:-2])(((pictures - 0.449) / 0.226).expand(-1, 3, -1, -1))
    assert torch.allclose(grey(pictures)[-1], expected, atol=1e-3)


def test_fine_tuning_starts_from_the_pretrained_weights(trained_copy):
    run = train("finetune", trained_copy, name="still", steps=1, backbone="pretrain", settings={"backbone_rate": 0})
    assert run.backbone == "the run pretrain"
    pretrained = read_tensors(trained_copy.runs / "pretrain/weights.safetensors")
    tuned = read_tensors(run.folder / "weights.safetensors")
    assert all(torch.equal(tuned[f"backbone.{key}"], value) for key, value in pretrained.items() if "conv" in key)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("layer2.0.bn1.running_var"), "1 missing, such as layer2.0.bn1.running_var"),
        (lambda state: state.update(extra=torch.ones(1)), "1 unknown"),
        (lambda state: state.update({"bn1.bias": torch.ones(1)}), "1 of another shape"),
        (lambda state: state["bn1.bias"].fill_(torch.nan), "1 not finite"),
    ],
)
def test_a_backbone_that_does_not_load_completely_is_an_error(template, tmp_path, spoil, message):
    state = Backbone("resnet10_narrow").state_dict()
    spoil(state)
    save_file(state, tmp_path / "mine.safetensors")
    with pytest.raises(LusError, match=message):
        find_initial_weights(template, str(tmp_path / "mine.safetensors"), "resnet10_narrow")


def test_a_deeper_network_does_not_pass_for_a_shallower_one():
    shallow = backbone_tensors(Backbone("test_convnext").state_dict(), "test_convnext", "mine")
    with pytest.raises(LusError, match=r"1 unknown, such as stages_0\.blocks\.9"):
        backbone_tensors(shallow | {"stages_0.blocks.9.gamma": torch.ones(24)}, "test_convnext", "mine")


def test_a_pickle_is_not_opened(template, tmp_path):
    torch.save(Backbone("resnet10_narrow").state_dict(), tmp_path / "mine.pth")
    with pytest.raises(LusError, match="pickle"):
        find_initial_weights(template, str(tmp_path / "mine.pth"), "resnet10_narrow")


@pytest.mark.parametrize("model", ["resnet18.tv_in1k", "convnext_atto.d2_in1k"])
def test_with_no_network_the_error_says_how_to_bring_a_file(template, monkeypatch, model):
    architecture, create = model.partition(".")[0], timm.create_model

    def offline(name, *, pretrained=False, **options):
        if pretrained:
            raise ConnectionError
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(LusError, match=f"{model}/resolve/main/model.safetensors") as refusal:
        find_initial_weights(template, "imagenet", architecture)
    assert "--backbone model.safetensors" in refusal.value.remedy.for_shell()


def test_a_run_from_a_file_can_be_repeated_without_it(workspace, tmp_path):
    file = tmp_path / "for Jane Roe.safetensors"
    save_file(Backbone("resnet10_narrow").state_dict(), file)
    first = train("finetune", workspace, steps=1, backbone=file)
    file.unlink()
    assert "Roe" not in (first.folder / "settings.toml").read_text() + (first.folder / "provenance.json").read_text()
    again = lustrain.finetune(workspace=workspace, config=first.folder / "settings.toml", name="again", device="cpu")
    assert weights(again) == weights(first)


def test_a_run_of_the_workspace_that_is_given_by_its_path_is_recorded_by_its_name(trained_copy):
    run = train("finetune", trained_copy, name="new", steps=1, backbone=trained_copy.runs / "pretrain")
    assert 'backbone = "pretrain"' in (run.folder / "settings.toml").read_text()


def test_a_folder_of_bare_weights_is_a_backbone(workspace, tmp_path):
    save_file(Backbone("resnet18").state_dict(), tmp_path / "weights.safetensors")
    settings = {"batch_size": 1, "input_width": 64, "input_height": 64}
    run = lustrain.finetune(workspace=workspace, backbone=tmp_path, steps=1, settings=settings, device="cpu")
    assert run.backbone == "weights from a file"


def test_repeating_a_run_whose_backbone_was_replaced_is_refused(trained_copy):
    train("pretrain", trained_copy, steps=1, overwrite=True)
    with pytest.raises(LusError, match="no longer the one"):
        lustrain.finetune(workspace=trained_copy, config=trained_copy.runs / "finetune/settings.toml", name="again")


def test_the_default_preset_takes_the_architecture_of_the_run_that_it_starts_from(trained_copy):
    options = {"workspace": trained_copy, "name": "new", "steps": 1, "settings": {"batch_size": 1}, "device": "cpu"}
    with pytest.raises(LusError, match="does not load completely into resnet18"):
        lustrain.finetune(preset="small", **options)
    run = lustrain.finetune(**options)
    assert (run.preset, run.backbone) == ("small", "the run pretrain")


def test_a_detector_without_layer4_loads_and_can_start_another(workspace, no_curves):
    run = train("finetune", workspace, steps=1, settings={"last_layer": 3, "labelled_frames": 5})
    assert run.frames == 5
    assert not any("layer4" in name for name in lustrain.load_detector(run.folder).model.state_dict())
    again = {"steps": 1, "name": "again", "backbone": "finetune"}
    with pytest.raises(LusError, match="'last_layer': 3"):
        train("finetune", workspace, **again)
    assert train("finetune", workspace, **again, settings={"last_layer": 3}).backbone == "the run finetune"


def test_the_same_preset_takes_the_architecture_that_pretraining_was_given(workspace, no_curves, no_network):
    train("pretrain", workspace, steps=1, settings={"architecture": "resnet10t"})
    run = train("finetune", workspace, steps=1, backbone="pretrain")
    assert 'architecture = "resnet10t"' in (run.folder / "settings.toml").read_text()
