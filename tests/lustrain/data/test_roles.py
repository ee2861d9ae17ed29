"""Who is trained on, and who never is."""

import pandas as pd
import pytest

import lustrain
from lusdata.errors import LusError
from lusdata.manifests import schemas
from lusdata.workspace.runs import seen_patients
from lustrain.training.pretraining import PretrainSettings, plan_pretraining
from tests.lustrain import stripes
from tests.lustrain.stripes import SPLITS, train
from tests.workspaces import add_clips, append

pytestmark = pytest.mark.usefixtures("no_curves")


def roles(folder):
    return pd.read_parquet(folder / "data.parquet").groupby("role")["patient_id"].agg(set).to_dict()


def test_each_stage_records_the_patients_that_it_may_use(trained):
    learnt = {"P0", "P1", "P2", "P3"}
    assert roles(trained.runs / "pretrain") == {"pretrain": learnt}
    assert roles(trained.runs / "finetune") == {"pretrain": learnt, "train": learnt, "val": {"P4"}}


def test_held_out_frames_are_not_even_read(workspace):
    clips = workspace.read(schemas.CLIPS).set_index("patient_id")["clip_id"]
    for patient, stage in (("P5", "finetune"), ("P4", "pretrain")):
        for path in (workspace.root / "frames" / clips[patient]).iterdir():
            path.unlink()
        assert train(stage, workspace, steps=1).patients == 4


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 16), ({"preset": "paper"}, 4), ({"frames_per_clip": 2}, 8), ({"frames_per_clip": 3}, 12)],
)
def test_pretraining_frames_leave_out_the_blank_one(template, settings, expected):
    asked = PretrainSettings.resolve([settings])
    plan = plan_pretraining(template, asked)
    assert len(plan.data) == expected
    assert asked.model_copy(update=plan.fitted).queue_size == (65536 if "preset" in settings else 128)


@pytest.mark.parametrize("split", ["val", "test"])
def test_a_run_that_saw_patients_who_are_now_held_out_is_refused(trained_copy, split):
    stripes.set_splits(trained_copy, SPLITS | {"P1": split})
    with pytest.raises(LusError, match=rf"backbone.*P1 \({split}\)"):
        train("finetune", trained_copy, name="new", backbone="pretrain")
    with pytest.raises(LusError, match=rf"P1 \({split}\)"):
        lustrain.evaluate(workspace=trained_copy)


def test_the_patients_that_fixed_the_threshold_cannot_become_the_test_set(trained_copy):
    stripes.set_splits(trained_copy, SPLITS | {"P4": "test"})
    with pytest.raises(LusError, match=r"P4 \(test\)"):
        lustrain.evaluate(workspace=trained_copy)


def test_seen_clips_are_recognised_under_other_pseudonyms(trained, tmp_path):
    other = stripes.make_workspace(tmp_path, splits={"Q0": "test", "Q1": "train"}, frames=1)
    with pytest.raises(LusError, match=r"Q0 \(test\)"):
        train("finetune", other, backbone=trained.runs / "pretrain/weights.safetensors")
    with pytest.raises(LusError, match=r"Q0 \(test\)"):
        lustrain.evaluate(trained.runs / "finetune", workspace=other)


@pytest.mark.parametrize("sign", ["pixels", "link"])
def test_a_backbone_is_refused_by_the_signs_that_evaluation_knows(trained_copy, sign):
    frames = [stripes.striped([1, index])[0] for index in range(2)]
    add_clips(trained_copy.root, [{"patient_id": "Q0", "source_sha256": "a" * 64, "frames": frames}])
    if sign == "link":
        append(trained_copy, schemas.LINKS, [{"patient_id": "P5", "other_patient_id": "Q0", "reason": "same_study"}])
    stripes.set_splits(trained_copy, SPLITS | ({"Q0": "test"} if sign == "pixels" else {}))
    with pytest.raises(LusError, match=rf"backbone.*{'Q0' if sign == 'pixels' else 'P5'} \(test\)"):
        train("finetune", trained_copy, name="new", backbone="pretrain")


def test_a_title_card_that_two_clips_share_is_no_sign(trained_copy):
    frames = [stripes.striped(seed)[0] for seed in ([1, 0], [1, 0], [70, 0])]
    add_clips(trained_copy.root, [{"patient_id": "Q0", "source_sha256": "a" * 64, "frames": frames}])
    data = pd.read_parquet(trained_copy.runs / "pretrain/data.parquet")
    assert seen_patients(trained_copy, data) == {"P0", "P1", "P2", "P3"}


def test_a_fold_is_the_test_set_of_both_stages(workspace):
    with pytest.raises(LusError, match="No patient is in fold 1"):
        train("pretrain", workspace, fold=1)
    stripes.set_splits(workspace, SPLITS, {"P1": 0, "P2": 1, "P3": 1, "P4": 0, "P5": 0})
    train("pretrain", workspace, fold=1, steps=1)
    run = train("finetune", workspace, fold=1, steps=1, backbone="pretrain")
    assert roles(run.folder) == {"pretrain": {"P0", "P1"}, "train": {"P0", "P1"}, "val": {"P4"}}
    result = lustrain.evaluate("finetune-fold1", workspace=workspace)
    assert (result.fold, result.patients) == (1, 2)


def test_one_patient_with_bare_boxes_trains_without_validation_or_masks(tmp_path, caplog):
    workspace = stripes.make_workspace(tmp_path, splits={"P1": "train"}, outlines=False)
    assert train("pretrain", workspace, steps=4).summary["loss"] > 0
    run = train("finetune", workspace, steps=2)
    assert run.summary.items() >= {"weights": "last", "threshold": 0.5, "threshold_from": "default"}.items()
    assert "No validation patient" in caplog.text
    assert lustrain.load_detector(run.folder).model.mask_head is None
    with pytest.raises(LusError, match="No test patient has a labelled frame"):
        lustrain.evaluate(workspace=workspace)
