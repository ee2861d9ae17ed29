from typing import get_args

import pytest

from lusdata.errors import LusError
from lustrain.runs.settings import Preset
from lustrain.runs.stage_settings import FinetuneSettings, PretrainSettings


@pytest.mark.parametrize("kind", [PretrainSettings, FinetuneSettings])
@pytest.mark.parametrize("preset", get_args(Preset))
def test_written_settings_read_back_the_same(kind, preset, tmp_path):
    asked = kind.resolve([{"preset": preset}])
    settings = asked.model_copy(update=asked.length_on(10))
    (tmp_path / "settings.toml").write_text(settings.to_toml())
    assert kind.resolve([kind.read(tmp_path / "settings.toml")]) == settings


def test_the_paper_preset_has_the_published_settings():
    first, second = (kind.resolve([{"preset": "paper"}]) for kind in (PretrainSettings, FinetuneSettings))
    assert (first.architecture, first.backbone, first.use_train_frames) == ("resnet50", "random", False)
    assert (first.optimiser, first.learning_rate, first.batch_size, first.epochs) == ("sgd", 0.015, 4, 200)
    assert (first.queue_size, first.key_momentum, first.temperature) == (65536, 0.999, 0.2)
    assert (first.view_size, first.patch_size, first.level_weights) == (224, 64, (0.1, 0.4, 0.7, 1.0))
    assert first.length_on(4407)["steps"] == 220_350
    assert (second.box_loss, second.iou_loss_weight, second.masks, second.threshold) == ("eiou", 1, True, 0.5)
    assert (second.steps, second.learning_rate, second.frozen_stages) == (90_000, 0.02, 0)


def test_later_layers_win_and_steps_displace_epochs():
    settings = PretrainSettings.resolve([{"preset": "paper", "seed": 1}, {"seed": 2, "steps": 5}])
    assert (settings.seed, settings.steps, settings.epochs, settings.batch_size) == (2, 5, None, 4)


@pytest.mark.parametrize(
    "text",
    [b"seed = 7", b"[finetune]\nseed = 7", b"\xef\xbb\xbfseed = 7\r\n[pretrain]\r\nseed = 1\r\n[finetune]\r\n"],
)
def test_a_file_may_be_flat_or_have_tables(text, tmp_path):
    (tmp_path / "mine.toml").write_bytes(text)
    assert FinetuneSettings.read(tmp_path / "mine.toml") == {"seed": 7}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learnig_rate = 1", "no setting `learnig_rate` .did you mean `learning_rate`"),
        ("learning_rate = nan", "`learning_rate` is nan"),
        ("steps = 0", "`steps` is 0"),
        ("steps = 1\nepochs = 1", "one way"),
        ("box_loss = 'giou'", "'eiou', 'iou' or 'smooth_l1'"),
        ("strides = [8, 32, 64]", "double each time"),
        ("strides = [8]", "one list for each"),
        ("architecture = 'hf-hub:someone/net'", "`architecture` is"),
        ("preset = 'tiny'", "no preset 'tiny'"),
        ("[fine_tune]\nseed = 1", r"under \[finetune\]"),
        ("[pretrain]\nseed = 1", r"under \[finetune\]"),
        ("seed: 1", "TOML"),
    ],
)
def test_a_wrong_setting_is_named(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(LusError, match=message):
        FinetuneSettings.resolve([FinetuneSettings.read(tmp_path / "mine.toml")])
