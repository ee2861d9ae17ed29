import copy
import math

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import interpolate, normalize

from lustrain.models.backbone import Backbone, in_sub_batches
from lustrain.models.detco import views
from lustrain.models.detco.loss import detco_loss
from lustrain.models.detco.model import Encoder, Queues
from lustrain.models.ranks import Ranks
from lustrain.runs.stage_settings import PretrainSettings
from lustrain.training.pretraining import ViewSampler
from tests.lustrain import stripes

WEIGHTS = [0.1, 0.4, 0.7, 1.0]


def settings(**changes):
    return PretrainSettings.resolve([{"preset": "demo"} | changes])


def unit_vectors(seed, *counts):
    generator = torch.Generator().manual_seed(seed)
    return [normalize(torch.randn(count, 2, 4, 5, generator=generator), dim=-1) for count in counts]


@pytest.mark.parametrize("leave_out", [False, True])
def test_the_twelve_terms_equal_a_loop(leave_out):
    queries, keys, queue = unit_vectors(0, 3, 3, 7)
    left_out = torch.arange(21).view(3, 7) % 4 == 0 if leave_out else None
    expected = 0.0
    for level, weight in enumerate(WEIGHTS):
        for query_kind, key_kind in [(0, 0), (1, 1), (1, 0)]:
            for row in range(3):
                query = queries[row, query_kind, level]
                others = [queue[k, key_kind, level] for k in range(7) if not (leave_out and left_out[row, k])]
                scores = [math.exp(query @ key / 0.2) for key in [keys[row, key_kind, level], *others]]
                expected += weight * -math.log(scores[0] / sum(scores)) / 3
    assert detco_loss(queries, keys, queue, left_out, torch.tensor(WEIGHTS), 0.2)[0] == pytest.approx(expected)


def test_equal_logits_give_the_known_total():
    same = normalize(torch.ones(9, 2, 4, 5), dim=-1)
    loss, _, accuracy = detco_loss(same[:2], same[:2], same, None, torch.tensor(WEIGHTS), 0.2)
    assert loss == pytest.approx(6.6 * math.log(10))
    assert accuracy.shape == (4,)


def test_the_queue_drops_its_oldest_keys():
    queues, (first, second) = Queues(5, 5), unit_vectors(1, 3, 3)
    queues.push(first, torch.tensor([0, 1, 2]))
    before = queues.snapshot()
    queues.push(second, torch.tensor([3, 4, 5]))
    assert queues.clips.tolist() == [5, 1, 2, 3, 4]
    assert torch.equal(queues.snapshot(), torch.cat([second[2:], first[1:], second[:2]]))
    assert torch.equal(before[:3], first)


def test_split_batch_norm_equals_separate_sub_batches():
    backbone, pictures = Backbone("resnet10_narrow"), torch.rand(6, 1, 40, 40) * torch.arange(1, 7).view(6, 1, 1, 1) / 6
    split = in_sub_batches(backbone, pictures, 3)[-1]
    assert torch.equal(split[2:4], copy.deepcopy(backbone)(pictures[2:4])[-1])
    assert not torch.allclose(split, backbone(pictures)[-1], atol=0.1)

    patches = torch.rand(54, 1, 16, 16)
    encoder, whole = Encoder(backbone, settings(), 2), Encoder(backbone, settings(), 1)
    whole.load_state_dict(encoder.state_dict())
    assert torch.equal(encoder(pictures, patches)[3:], whole(pictures[3:], patches[27:]))
    assert not torch.allclose(encoder(pictures, patches), whole(pictures, patches), atol=0.05)


def test_a_step_moves_the_key_encoder_by_its_momentum_and_queues_each_querys_own_key(template):
    trainer, batch = stripes.trainer("pretrain", template, key_momentum=0.75)
    model = trainer.task.model
    trainer.step(0, batch(0))
    query, key = (encoder.backbone.conv1.weight.clone() for encoder in (model.query_encoder, model.key_encoder))
    assert not torch.equal(query, key)
    seen = []
    model.key_encoder.register_forward_hook(lambda _, inputs, output: seen.append(output))
    trainer.step(1, second := batch(1))
    assert torch.allclose(model.key_encoder.backbone.conv1.weight, 0.75 * key + 0.25 * query, atol=1e-7)
    assert torch.equal(model.queues.snapshot()[8:16], seen[0][second["key_places"]])
    assert all(parameter.grad.any() for parameter in model.query_encoder.parameters())


def clip_sampler(sizes, **changes):
    """Each picture is filled with its row's number."""
    frames = pd.DataFrame([{"clip_id": f"C{c}", "frame_index": i} for c, n in enumerate(sizes) for i in range(n)])
    pictures = np.arange(len(frames), dtype=np.uint8)[:, None, None].repeat(4, 1).repeat(4, 2)
    return ViewSampler(frames, pictures, settings(batch_size=12, **changes), Ranks(torch.device("cpu")))


@pytest.mark.parametrize("window", [0, 3])
def test_keys_are_shuffled_neighbours_from_the_querys_clip(window):
    sampler, gaps, clips = clip_sampler([1, 40, 5], positive_window=window), set(), np.repeat([0, 1, 2], [1, 40, 5])
    for step in range(20):
        batch = sampler.draw(step)
        queries, keys = batch["query_pictures"][:, 0, 0], batch["key_pictures"][batch["key_places"], 0, 0]
        assert (clips[queries] == clips[keys]).all()
        assert (batch["clips"] == clips[queries]).all()
        assert np.bincount(batch["clips"]).tolist() == [4, 4, 4]
        assert (batch["key_places"] != np.arange(12)).any()
        gaps |= set((queries.astype(int) - keys).tolist())
    assert gaps == set(range(-window, window + 1))


def test_sampling_by_frame_sees_each_frame_once_an_epoch():
    sampler = clip_sampler([1, 12, 5], even_over_clips=False)
    seen = np.concatenate([sampler.draw(step)["query_pictures"][:, 0, 0] for step in range(3)])
    assert sorted(seen[:18]) == sorted(seen[18:]) == list(range(18))


def test_a_view_is_the_crop_resized_flipped_and_toned():
    picture = (interpolate(torch.rand(1, 1, 4, 5), (40, 50), mode="bicubic").clamp(0, 1) * 255).byte()[0]
    windows = torch.tensor([[[[8.5, 2, 0.82], [42.5, -2, 0.82]]]])
    view = views.cut(picture, windows, torch.tensor([[0.5, 1.0]]), 12)
    expected = interpolate(picture[None, :, 8:32, 20:44] / 255, (12, 12), mode="area").flip(-1) / 2
    assert torch.allclose(view, expected, atol=0.02)


def test_a_jigsaw_takes_nine_separate_patches_in_any_order():
    chosen = settings()
    first, step, _ = np.moveaxis(views.draw_jigsaw(np.random.default_rng(0), 50, (120, 154), chosen).windows, -1, 0)
    ends = np.sort([first, first + step * (chosen.patch_size - 1)], axis=0)
    assert ends.min() >= -0.5
    assert (ends[1] <= [119.5, 153.5]).all()
    overlap = ((ends[0][:, :, None] < ends[1][:, None]) & (ends[0][:, None] < ends[1][:, :, None])).all(axis=-1)
    assert (overlap == np.eye(9, dtype=bool)).all()
    assert len(set(ends[0].sum(axis=-1).argmin(axis=1))) == 9


def test_collapse_is_reported(template, caplog):
    trainer, batch = stripes.trainer("pretrain", template)

    def summary():
        values = trainer.step(0, batch(0)).tolist()
        return trainer.task.finish(dict(zip(trainer.metric_names, values, strict=True)), None)[1]

    assert not summary().collapsed
    for encoder in (trainer.task.model.query_encoder, trainer.task.model.key_encoder):
        encoder.global_heads[3][3].weight.data.fill_(1)
    assert summary().collapsed
    assert "nearly one vector" in caplog.text
