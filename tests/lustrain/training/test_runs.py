"""Run folders, repeating and resuming."""

import getpass
import json
import shutil
import signal
import socket

import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lustrain
from lusdata.errors import LusError
from lusdata.manifests import schemas
from lustrain.models.tensors import read_tensors
from lustrain.runs.folder import RunFolder
from tests.lustrain import stripes
from tests.lustrain.stripes import train, weights

pytestmark = pytest.mark.usefixtures("no_curves")
both_stages = pytest.mark.parametrize("stage", ["pretrain", "finetune"])


class KilledError(BaseException):
    pass


def raising(error):
    def action(_):
        raise error

    return action


def terminate(_):
    signal.raise_signal(signal.SIGTERM)


def stopped_run(stage, workspace, at_step):
    at_step(0, terminate)
    with pytest.raises(lustrain.RunStoppedError):
        train(stage, workspace)


@both_stages
def test_the_seed_alone_decides_the_weights_and_the_folders_settings_repeat_them(workspace, stage):
    first = train(stage, workspace, workers=0, seed=3)
    torch.manual_seed(99)
    options = {"workspace": workspace, "config": first.folder / "settings.toml", "device": "cpu"}
    assert weights(getattr(lustrain, stage)(name="again", workers=3, **options)) == weights(first)
    assert weights(getattr(lustrain, stage)(name="other", seed=4, **options)) != weights(first)


@both_stages
def test_a_stopped_then_killed_run_ends_as_an_unbroken_one(workspace, stage, at_step, lus):
    settings = {"reviews": 3, "checkpoint_seconds": 0}
    unbroken = train(stage, workspace, steps=9, name="unbroken", settings=settings)
    at_step(1, terminate)
    result = lus(*stripes.arguments(stage, workspace, 9), "--set", "reviews=3", "--set", "checkpoint_seconds=0")
    assert result.code == 143
    assert "Stopped at step 2 of 9" in result.err
    at_step(7, raising(KilledError))
    with pytest.raises(KilledError):
        train(stage, workspace, steps=9, settings=settings)
    assert read_tensors(workspace.runs / stage / "checkpoint.safetensors")["step"] == 6
    at_step(5, raising(AssertionError("it started again")))
    resumed = getattr(lustrain, stage)(workspace=workspace, resume=True, device="cpu")
    for name in ("weights.safetensors", "checkpoint.safetensors", "metrics.parquet"):
        assert (resumed.folder / name).read_bytes() == (unbroken.folder / name).read_bytes()
    assert resumed.summary == unbroken.summary


def test_a_signal_in_the_last_step_is_not_swallowed(workspace, at_step):
    unbroken = train("finetune", workspace, name="unbroken")
    at_step(3, terminate)
    with pytest.raises(lustrain.RunStoppedError, match="step 4 of 4"):
        train("finetune", workspace)
    assert weights(train("finetune", workspace)) == weights(unbroken)


def test_resuming_on_changed_labels_or_settings_is_refused(workspace, at_step):
    stopped_run("finetune", workspace, at_step)
    with pytest.raises(LusError, match="seed was 0, now 1"):
        train("finetune", workspace, seed=1, resume=True)
    with pytest.raises(LusError, match="learning_rate was"):
        train("finetune", workspace, settings={"learning_rate": 0.1})
    stripes.replace(workspace, schemas.ANNOTATIONS, workspace.read(schemas.ANNOTATIONS).iloc[1:])
    with pytest.raises(LusError, match="labels or split have changed"):
        train("finetune", workspace, resume=True)
    assert train("finetune", workspace, overwrite=True).steps == 4


def poison(trainer):
    next(trainer.task.model.parameters()).data.fill_(torch.nan)


@pytest.mark.parametrize(
    ("stage", "fault", "message", "cure"),
    [
        ("finetune", poison, "finite.*--resume --set learning_rate=0.0005", {"learning_rate": 0.0005}),
        ("pretrain", raising(torch.OutOfMemoryError()), "memory.*--resume --set batch_size=4", {"batch_size": 4}),
    ],
)
def test_a_failure_leaves_advice_that_works(workspace, at_step, stage, fault, message, cure):
    at_step(2, fault)
    with pytest.raises(LusError, match=message):
        train(stage, workspace, settings={"reviews": 2})
    checkpoint = read_tensors(workspace.runs / stage / "checkpoint.safetensors")
    assert checkpoint["step"] == 2
    assert all(tensor.isfinite().all() for tensor in checkpoint.values())
    run = getattr(lustrain, stage)(workspace=workspace, resume=True, settings=cure, device="cpu")
    assert len(stripes.losses(run)) == 4
    assert RunFolder(run.folder).provenance()["sittings"][1]["changed_settings"].keys() == cure.keys()


def test_nothing_is_overwritten_by_accident(trained_copy):
    before = (trained_copy.runs / "pretrain/weights.safetensors").read_bytes()
    with pytest.raises(LusError, match="finished run"):
        train("pretrain", trained_copy)
    with pytest.raises(LusError, match="no run or file"):
        train("pretrain", trained_copy, overwrite=True, backbone="absent")
    with pytest.raises(LusError, match="its own backbone"):
        train("finetune", trained_copy, name="pretrain", backbone="pretrain", overwrite=True)
    with RunFolder(trained_copy.runs / "pretrain").locked(), pytest.raises(LusError, match="Another command"):
        train("pretrain", trained_copy, overwrite=True)
    assert weights(train("pretrain", trained_copy, resume=True)) == before
    (trained_copy.folder("runs/notes") / "ideas.txt").touch()
    with pytest.raises(LusError, match="not a run's"):
        train("pretrain", trained_copy, name="notes")


@pytest.mark.parametrize("name", ["", "..", "../frames", "a/b", "/tmp", "imagenet"])
def test_a_name_stays_under_runs(template, name):
    with pytest.raises(LusError, match="cannot name a run"):
        train("pretrain", template, name=name, overwrite=True)


@both_stages
def test_a_run_folder_is_complete_and_names_no_path_host_or_patient(trained, stage):
    folder = trained.runs / stage
    provenance = json.loads((folder / "provenance.json").read_text())
    assert (provenance["format_version"], provenance["seed"]) == (1, 0)
    assert provenance["sittings"][0]["versions"]["torch"] == torch.__version__
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    events = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("loss")
    metrics = pd.read_parquet(folder / "metrics.parquet")
    assert [event.value for event in events] == pytest.approx(metrics[metrics["metric"] == "loss"]["value"].tolist())
    text = " ".join(path.name for path in folder.rglob("*"))
    text += (folder / "provenance.json").read_text() + (folder / "settings.toml").read_text()
    clips = trained.read(schemas.CLIPS)["clip_id"]
    assert not [
        word for word in (str(trained.root), f".{socket.gethostname()}", getpass.getuser(), *clips) if word in text
    ]


def test_the_cache_is_made_once_and_a_shared_copy_does_without(workspace, monkeypatch):
    first = train("pretrain", workspace, steps=1)
    (cache,) = workspace.private.glob("cache/training/*.u8")
    assert cache.stat().st_size == 16 * 48 * 62
    with monkeypatch.context() as patch:
        patch.delattr("lustrain.training.cache.read_frame")
        train("pretrain", workspace, steps=1, name="cached")
    shutil.rmtree(workspace.private)
    assert weights(train("pretrain", workspace, steps=1, name="shared")) == weights(first)
    assert not workspace.private.exists()


def test_a_changed_frame_is_refused(workspace):
    shutil.rmtree(workspace.private)
    frames = workspace.read(schemas.FRAMES)
    for path in frames["path"]:
        (workspace.root / path).write_bytes((workspace.root / frames["path"][0]).read_bytes())
    with pytest.raises(LusError, match="not the one that was ingested"):
        train("pretrain", workspace)
