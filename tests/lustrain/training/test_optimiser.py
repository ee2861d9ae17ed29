import pytest
import torch

from lustrain.models.ranks import Ranks
from lustrain.runs.stage_settings import FinetuneSettings
from lustrain.training.optimiser import Optimiser, rate_factor


@pytest.mark.parametrize("kind", ["sgd", "adamw"])
def test_flat_buffers_give_the_steps_of_pytorchs_own_optimiser(kind):
    changes = {"optimiser": kind, "weight_decay": 0.1, "max_gradient_norm": 0.5, "warmup": 0.5, "steps": 4}
    settings = FinetuneSettings.resolve([{"preset": "demo", "precision": "float32"}, changes])
    ours, plain = (torch.nn.Conv2d(3, 5, 3, bias=False).to(memory_format=torch.channels_last) for _ in range(2))
    plain.load_state_dict(ours.state_dict())
    optimiser = Optimiser(ours, settings, Ranks(torch.device("cpu")))
    options = {"params": plain.parameters(), "weight_decay": 0.1}
    reference = torch.optim.SGD(momentum=0.9, **options) if kind == "sgd" else torch.optim.AdamW(**options)
    for step, pictures in enumerate(torch.rand(4, 2, 3, 6, 6)):
        optimiser.backward(ours(pictures).square().sum())
        optimiser.step(step)
        reference.zero_grad()
        plain(pictures).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        reference.param_groups[0]["lr"] = settings.learning_rate * rate_factor(settings, step)
        reference.step()
    assert torch.allclose(ours.weight, plain.weight, atol=1e-6)


def test_the_papers_schedule():
    settings = FinetuneSettings.model_construct(steps=90_000, warmup=1 / 90, schedule="drops")
    factors = [rate_factor(settings, step) for step in (0, 499, 999, 59_999, 60_000, 79_999, 80_000)]
    assert factors == pytest.approx([0.001, 0.5, 1, 1, 0.1, 0.1, 0.01])
