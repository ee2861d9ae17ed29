import json
import os
import signal
import tomllib

import pytest
from safetensors.torch import save_file
from typer.testing import CliRunner

import lustrain
from luscli.main import app
from lusdata.errors import LusError
from lusdata.manifests import schemas
from lusdata.workspace.runs import run_data
from lustrain.models.backbone import Backbone
from lustrain.runs.folder import RunFolder
from lustrain.training.trainer import Trainer
from tests.lustrain import stripes


def patients(workspace, run, role):
    data = run_data(workspace)[run]
    return set(data.loc[data["role"] == role, "patient_id"])


def test_arms_differ_in_start_and_loss_alone_and_nothing_is_done_twice(workspace, compare, trainings):
    compare(arms=["lus-iou", "random-eiou"], labels=[5])
    result = compare(arms=["lus-iou", "random-eiou"], labels=[5], seeds=2)
    compare(arms=["lus-iou"], labels=[5, 3], clip_frames=2)
    cells = ["pretrain", "labels5.lus-iou", "labels5.random-eiou"]
    assert trainings == [f"seed{seed}.{cell}" for seed in (0, 1) for cell in cells] + ["seed0.labels3.lus-iou"]

    lus, random = (
        tomllib.loads((workspace.runs / f"compare.seed1.{cell}/settings.toml").read_text())["finetune"]
        for cell in cells[1:]
    )
    assert {key for key in lus if lus[key] != random.get(key)} == {"backbone", "backbone_sha256", "box_loss"}
    assert (lus["backbone"], lus["seed"]) == ("compare.seed1.pretrain", 1)
    used = {name[8:]: set(data.query("role == 'train'")["frame_id"]) for name, data in run_data(workspace).items()}
    assert used["seed0.labels3.lus-iou"] < used["seed0.labels5.lus-iou"] == used["seed0.labels5.random-eiou"]
    assert used["seed0.labels5.lus-iou"] != used["seed1.labels5.lus-iou"]

    assert (result.by_seed["tp"] + result.by_seed["fn"]).tolist() == [9] * 4
    assert (result.patients, result.frames, result.clips, result.model_labelled) == (3, 12, 3, True)
    assert not list(workspace.runs.rglob("checkpoint*"))
    stored = "".join(path.read_text() for path in result.folder.rglob("*.json"))
    ids = [*workspace.read(schemas.CLIPS)["clip_id"], *map(str, workspace.read(schemas.FRAMES)["frame_id"])]
    assert not any(name in stored for name in [*ids, "étude", "P4"])


def test_only_the_arms_that_say_so_learn_from_simulated_frames(workspace, compare):
    result = compare(arms=["lus-eiou", "lus-simulated"], settings={"simulated_frames": 3})
    runs = (workspace.runs / f"compare.seed0.labels-all.{arm}" for arm in result.table["arm"])
    assert [RunFolder(run).detector().settings.simulated_frames for run in runs] == [0, 3]
    assert "simulation" in set(result.differences["question"])


def test_a_cell_is_scored_by_its_runs_onnx_network(workspace, tiny, no_curves, monkeypatch):
    monkeypatch.setattr("lustrain.comparison.report.draw", lambda result: b"")
    options = {"preset": "demo", "steps": 1, "seeds": 1, "arms": ["random-eiou"], "device": "cpu"}
    table = lustrain.compare(workspace=workspace, settings=tiny, **options).table
    assert (table["tp"] + table["fn"]).tolist() == [9]
    assert (workspace.runs / "compare.seed0.labels-all.random-eiou/network.onnx").exists()


def test_a_stopped_comparison_goes_on_from_its_step(compare, monkeypatch):
    step, calls = Trainer.step, []

    def stopping(trainer, number, batch):
        calls.append((trainer.settings.seed, number))
        if calls == [(0, 0), (0, 1), (1, 0)]:
            os.kill(os.getpid(), signal.SIGTERM)
        return step(trainer, number, batch)

    monkeypatch.setattr(Trainer, "step", stopping)
    with pytest.raises(lustrain.RunStoppedError, match="With `seeds=1` it reports"):
        compare(seeds=2)
    compare(seeds=2)
    assert calls == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_other_settings_or_data_are_never_mixed_in(workspace, compare, trainings, monkeypatch, tmp_path):
    compare(settings={"tone": 0.1})
    with pytest.raises(LusError, match=r"finetune.steps was 2, now 3"):
        compare(settings={"tone": 0.1}, steps=3)
    with pytest.raises(LusError, match=r"finetune.tone was 0.1"):
        compare()

    from lustrain.runs.settings import PRESETS

    for preset in PRESETS.glob("*.toml"):
        (tmp_path / preset.name).write_text(preset.read_text().replace("rotation_degrees = ", "rotation_degrees = 1 #"))
    monkeypatch.setattr("lustrain.runs.settings.PRESETS", tmp_path)
    assert compare(settings={"tone": 0.1}).settings["finetune"]["rotation_degrees"] != 1

    for manifest, part in ((schemas.RATINGS, "ratings"), (schemas.ANNOTATIONS, "labels")):
        rows = workspace.read(manifest)
        stripes.replace(workspace, manifest, rows.iloc[1:] if part == "labels" else rows.iloc[:0])
        with pytest.raises(LusError, match=f"the {part} have changed"):
            compare(settings={"tone": 0.1})
    assert len(trainings) == 1

    (workspace.runs / "compare").rename(workspace.runs / "aside")
    with pytest.raises(LusError, match="left from an earlier comparison"):
        compare()
    assert compare(overwrite=True).table["clip_auc"].isna().all()
    assert len(trainings) == 2


def test_a_split_that_changes_between_cells_stops_the_comparison(workspace, compare, trainings, monkeypatch):
    splits, step = workspace.read(schemas.SPLITS), Trainer.step

    def moving(trainer, number, batch):
        stripes.replace(workspace, schemas.SPLITS, splits.replace({"split": {"pretrain": "test"}}))
        return step(trainer, number, batch)

    monkeypatch.setattr(Trainer, "step", moving)
    with pytest.raises(LusError, match="frames or split have changed"):
        compare(seeds=2)
    assert len(trainings) == 1


def test_a_run_that_was_resumed_on_other_settings_is_refused(workspace, compare, monkeypatch):
    with monkeypatch.context() as patch:
        step = Trainer.step
        patch.setattr(Trainer, "step", lambda *call: os.kill(os.getpid(), signal.SIGTERM) or step(*call))
        with pytest.raises(lustrain.RunStoppedError):
            compare()
    name = "compare.seed0.labels-all.random-eiou"
    lustrain.finetune(workspace=workspace, name=name, resume=True, settings={"learning_rate": 1e-5}, device="cpu")
    with pytest.raises(LusError, match="resumed with other settings"):
        compare()


def test_each_fold_is_kept_out_of_its_pretraining_and_all_are_pooled(workspace, compare):
    splits = workspace.read(schemas.SPLITS).set_index("patient_id")["split"].to_dict()
    stripes.set_splits(workspace, splits, {"P1": 0, "P4": 0, "P5": 0, "P2": 1, "P3": 1, "P6": 1})
    result = compare(arms=["lus-eiou"], folds=True)
    assert patients(workspace, "compare.seed0.fold0.pretrain", "pretrain") == {"P0", "P2"}
    assert patients(workspace, "compare.seed0.fold1.labels-all.lus-eiou", "pretrain") == {"P0", "P1"}
    assert (result.folds, result.patients, result.clips) == (2, 6, 6)
    assert (result.table["tp"] + result.table["fn"]).tolist() == [18]


def test_a_file_stands_for_imagenet_and_must_stay_the_same(workspace, compare, tmp_path):
    for name in ("one", "other"):
        save_file(Backbone("resnet18").state_dict(), tmp_path / name)
    options = {"arms": ["imagenet-eiou"], "settings": {"architecture": "resnet18"}, "steps": 1}
    compare(backbone=tmp_path / "one", **options)
    with pytest.raises(LusError, match="ImageNet weights are other ones"):
        compare(backbone=tmp_path / "other", seeds=2, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": ["random-eiou", "imagenet-eiou"]}, "needs ImageNet weights"),
        ({"arms": ["lus-simulated"]}, "needs simulated frames"),
        ({"arms": ["lus"]}, "no arm 'lus'"),
        ({"labels": [5, 500]}, "500 labelled frames"),
        ({"seeds": 0}, "--seeds"),
        ({"folds": True}, "--folds K"),
        ({"name": "../out"}, "cannot name a comparison"),
        ({"settings": {"box_loss": "iou"}}, "sets `box_loss` itself"),
        ({"settings": {"tones": 1}}, "did you mean `tone`"),
        ({"settings": {"finetune.architecture": "resnet18"}}, "one architecture"),
        ({"settings": {"pretrain.precision": "float16"}}, "needs a CUDA device"),
        ({"settings": {"pretrain.batch_size": 7}, "arms": ["random-eiou", "lus-iou"]}, "batch of 7"),
    ],
)
def test_wrong_calls_are_refused_before_anything_is_written(workspace, compare, options, message):
    with pytest.raises(LusError) as refusal:
        compare(**options)
    assert message in refusal.value.message.for_shell()
    assert not workspace.runs.exists()


def test_the_command_leaves_out_imagenet_for_the_demo_and_reports(workspace, tiny, tmp_path, monkeypatch, bare_runs):
    (tmp_path / "own.toml").write_text('preset = "demo"\n[finetune]\nsteps = 1\nseed = 9\n')
    call = ["compare", "-w", str(workspace.root), "--config", str(tmp_path / "own.toml"), "--pretrain-steps", "1"]
    call += ["--seeds", "1", "--device", "cpu", *(f"--set={key}={value}" for key, value in tiny.items())]
    shown = CliRunner().invoke(app, call, catch_exceptions=False).stdout
    assert "LUS + EIoU vs Random + EIoU" in shown
    assert "Model-based (Radon)" in shown
    assert "ImageNet" not in shown
    assert "12 model-labelled frames" in shown
    folder = workspace.runs / "compare"
    assert (folder / "table.md").read_text() in shown
    assert (folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr("lustrain.comparison.report.draw", lambda result: b"")
    printed = json.loads(CliRunner().invoke(app, [*call, "--arms", "lus-iou, lus-eiou", "--json"]).stdout)
    assert printed == json.loads((folder / "table.json").read_bytes())
    assert [row["arm"] for row in printed["table"]] == ["lus-iou", "lus-eiou"]
