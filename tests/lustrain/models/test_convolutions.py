import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lustrain.models import convolutions
from lustrain.models.backbone import Backbone
from lustrain.models.convolutions import speed_up_convolutions, winograd


@given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 5), st.integers(1, 11), st.integers(1, 11))
def test_winograd_gives_the_convolution_and_its_gradients(count, inputs, outputs, rows, columns):
    generator = torch.Generator().manual_seed(0)
    pictures = torch.randn(count, inputs, rows, columns, generator=generator, requires_grad=True)
    kernels = torch.randn(outputs, inputs, 3, 3, generator=generator, requires_grad=True)
    weights = torch.randn(count, outputs, rows, columns, generator=generator)
    results = [
        [output, *torch.autograd.grad((output * weights).sum(), [pictures, kernels])]
        for output in (winograd(pictures, kernels), torch.nn.functional.conv2d(pictures, kernels, padding=1))
    ]
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(32, 32), (16, 32), (64, 32)])
def test_skipping_the_weights_that_meet_padding_changes_no_feature_or_gradient(shape):
    plain, pictures = Backbone("resnet10_narrow").double(), torch.rand(4, 1, *shape).double()
    speed_up_convolutions(fast := copy.deepcopy(plain))
    results = []
    for backbone in (plain, fast):
        features = backbone(pictures)[-1]
        results.append([features, *torch.autograd.grad(features.square().sum(), list(backbone.parameters()))])
    torch.testing.assert_close(*results)


def test_a_layer_takes_winograds_shortcut_only_while_it_trains(monkeypatch):
    calls = []
    monkeypatch.setattr(convolutions, "_winograd_pays", lambda pictures: calls.append(pictures) or True)
    layers = torch.nn.Sequential(torch.nn.Conv2d(64, 64, 3, padding=1), torch.nn.ReLU(inplace=True))
    speed_up_convolutions(layers)
    pictures = torch.rand(2, 64, 5, 6)
    training, afterwards = layers(pictures), layers.eval()(pictures)
    assert len(calls) == 1
    torch.testing.assert_close(training, afterwards, atol=1e-4, rtol=0)
    assert torch.autograd.grad(training.sum(), layers[0].bias)[0].any()
