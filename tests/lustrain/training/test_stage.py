import json
import subprocess
import sys
from contextlib import nullcontext

import pytest

from luscli.train import parse_assignments
from lusdata.errors import LusError
from lusdata.manifests import schemas
from tests.lustrain import stripes

pytestmark = pytest.mark.usefixtures("no_curves", "no_network")


def test_each_command_says_what_it_did_and_what_comes_next(workspace, lus):
    first = lus(*stripes.arguments("pretrain", workspace, 1), "--name", "mine")
    assert first.code == 0
    assert "layer4" in first.out
    assert first.out.endswith(f"Next: lus finetune --preset demo --backbone mine -w '{workspace.root}'\n")
    second = lus(*stripes.arguments("finetune", workspace, 1), "--backbone", "mine")
    assert "Backbone from: the run mine" in second.out
    assert second.out.endswith(f"Next: lus evaluate -w '{workspace.root}'\n")
    assert json.loads(lus("finetune", "-w", workspace.root, "--resume", "--json").out)["frames"] == 16


@pytest.mark.parametrize(
    ("emptied", "command", "advice"),
    [
        (schemas.SPLITS, "pretrain", "lus split --by-patient"),
        (schemas.SPLITS, "finetune", "lus split --by-patient"),
        (schemas.SPLITS, "evaluate", "lus split --by-patient"),
        (schemas.REVIEWS, "finetune --preset demo", "lus labels import"),
        (schemas.ANNOTATIONS, "finetune --preset demo", "no labelled B-line"),
        (schemas.RATINGS, "finetune --preset paper", "lus pretrain"),
        (schemas.RATINGS, "finetune --backbone pretrain", "lus pretrain"),
        (schemas.RATINGS, "evaluate", "lus finetune"),
    ],
)
def test_a_stage_run_too_early_names_the_command_that_comes_first(workspace, lus, emptied, command, advice):
    stripes.replace(workspace, emptied, emptied.rows())
    result = lus(*command.split(), "-w", workspace.root)
    assert result.code == 2
    assert advice in result.err
    assert not list(workspace.runs.glob("*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pretrain", "--device", "tpu"], "no device 'tpu'"),
        (["pretrain", "--device", "cuda:63"], "no CUDA device"),
        (["pretrain", "--device", "cpu", "--set", "precision=float16"], "needs a CUDA device"),
        (["pretrain", "--device", "cpu", "--devices", "3"], "batch_size=33"),
        (["pretrain", "--config", "absent.toml"], "absent.toml"),
        (["pretrain", "--resume", "--overwrite"], "either"),
        (["pretrain", "--preset", "demo", "--set", "architecture=resnet19"], "timm has no network called 'resnet19'"),
        (["finetune", "--set", "step=3"], "did you mean `steps`"),
        (["evaluate", "--split", "dev"], "no split 'dev'"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(template, lus, arguments, message):
    result = lus(*arguments, "-w", template.root)
    assert result.code == 2
    assert message in result.err


def test_assignments():
    texts = ["a=1e-3", "b = iou", "c=[1, 2]", "d=false"]
    assert parse_assignments(texts) == {"a": 0.001, "b": "iou", "c": [1, 2], "d": False}
    with pytest.raises(LusError, match="KEY=VALUE"):
        parse_assignments(["steps"])


def test_a_backbone_is_no_detector(trained, lus):
    assert "not a detector" in lus("evaluate", "pretrain", "-w", trained.root).err


@pytest.mark.parametrize("rerun", [{}, {"resume": True}, {"seed": 1}])
def test_the_rerun_writes_the_card_of_a_run_that_was_killed_before_it(trained_copy, at_step, rerun):
    card = trained_copy.runs / "pretrain/MODEL_CARD.md"
    text = card.read_bytes()
    card.unlink()
    at_step(0, lambda _: pytest.fail("it trained again"))
    with pytest.raises(LusError, match="finished run") if "seed" in rerun else nullcontext():
        stripes.train("pretrain", trained_copy, **rerun)
    assert card.read_bytes() == text


def test_the_commands_and_run_folders_import_without_torch_or_pandas():
    code = "import sys, lustrain.runs.folder, luscli.main; sys.exit(bool({'torch', 'pandas'} & sys.modules.keys()))"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_with_no_pretraining_the_default_starts_from_imagenet(workspace, lus, monkeypatch):
    def find_initial_weights(workspace, backbone, architecture):
        raise LusError(f"asked for {backbone}")

    monkeypatch.setattr("lustrain.training.stage.find_initial_weights", find_initial_weights)
    assert "asked for imagenet" in lus("finetune", "-w", workspace.root).err
