import pytest
import torch
from torchvision.models import resnet18

from lusdata.errors import LusError
from lustrain.models.backbone import STRIDES, Backbone, build_backbone
from lustrain.runs.stage_settings import FinetuneSettings


def settings(**changes):
    return FinetuneSettings.resolve([{"preset": "demo"} | changes])


def test_a_resnet_has_torchvisions_names():
    with torch.device("meta"):
        assert [*Backbone("resnet18").state_dict(), "fc.weight", "fc.bias"] == list(resnet18().state_dict())


@pytest.mark.parametrize("architecture", ["resnet10_narrow", "test_convnext", "test_efficientnet", "test_mambaout"])
def test_without_layer4_it_gives_three_levels_and_keeps_no_idle_weights(architecture):
    backbone = build_backbone(settings(architecture=architecture, last_layer=3))
    levels = backbone(torch.ones(2, 1, 64, 96))
    assert [level.shape[1] for level in levels] == list(backbone.channels)
    assert [level.shape[2:] for level in levels] == [(64 // stride, 96 // stride) for stride in STRIDES[:3]]
    levels[-1].sum().backward()
    assert all(parameter.grad is not None for parameter in backbone.parameters())


@pytest.mark.parametrize(
    ("architecture", "stages", "frozen"),
    [
        ("resnet10_narrow", 0, set()),
        ("resnet10_narrow", 1, {"conv1", "bn1"}),
        ("resnet10_narrow", 4, {"conv1", "bn1", "layer1", "layer2", "layer3"}),
        ("test_convnext", 2, {"stem_0", "stem_1", "stages_0"}),
    ],
)
def test_freezing_counts_from_the_stem(architecture, stages, frozen):
    backbone = Backbone(architecture)
    backbone.freeze(stages)
    for name, parameter in backbone.named_parameters():
        assert parameter.requires_grad == (name.partition(".")[0] not in frozen)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "resnet19"}, "no network called"),
        ({"architecture": "resnet18.no_such_tag"}, "cannot take four feature maps"),
        ({"architecture": "test_vit"}, "does not give feature maps at strides"),
        ({"architecture": "test_convnext", "input_width": 100}, "'input_width': 128"),
    ],
)
def test_a_network_that_would_not_work_is_refused(changes, message):
    with pytest.raises(LusError, match=message):
        build_backbone(settings(**changes))


def test_a_network_that_takes_any_size_is_not_changed_by_the_check():
    backbone = build_backbone(settings(architecture="test_resnet", input_width=100))
    assert backbone.training
    assert backbone.bn1.num_batches_tracked == 0
