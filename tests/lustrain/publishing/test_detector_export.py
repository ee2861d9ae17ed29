"""Writing a detector as one file, and using that file at another hospital."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import lustrain
from lusdata.errors import LusError
from lusdata.manifests import schemas
from lusdata.workspace.runs import IDENTIFYING_COLUMNS, seen_patients
from lustrain.data.roles import refuse_seen
from lustrain.prediction.stored_model import find_model
from tests.lustrain import stripes
from tests.workspaces import add_clips, append


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return lustrain.export_detector(workspace=trained.root, out=tmp_path_factory.mktemp("sent") / "ours.lus").path


def test_the_file_finds_what_the_run_finds(trained, exported):
    frames = [stripes.striped([9, 0])[0]]
    (ours,), (theirs,) = (
        lustrain.load_detector(path, device="cpu").detect(frames, masks=True)
        for path in (trained.runs / "finetune", exported)
    )
    assert len(ours.scores)
    assert all(np.array_equal(value, getattr(theirs, name)) for name, value in vars(ours).items())
    run, file = find_model(trained.root, "finetune"), find_model(trained.root, exported)
    assert (file.name, file.weights_sha256, file.threshold) == ("ours", run.weights_sha256, run.threshold)
    assert "not a medical device" in file.card()


def test_the_file_holds_no_id_hash_or_path_in_the_clear(trained, exported):
    with zipfile.ZipFile(exported) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert set(parts) == {"detector.json", "MODEL_CARD.md", "seen.csv", "network.onnx"}
    data = pd.read_parquet(trained.runs / "finetune/data.parquet")
    private = {*data[IDENTIFYING_COLUMNS].to_numpy().ravel(), str(trained.root), "site-packages"}
    # The tests' pseudonyms are so short that weights spell them by chance.
    leaks = {(name, text) for name, part in parts.items() for text in private if text.encode() in part}
    assert leaks <= {("network.onnx", patient) for patient in stripes.SPLITS}


def test_each_export_has_its_own_salt(trained, exported, tmp_path):
    again = lustrain.export_detector(workspace=trained.root, out=tmp_path / "again.lus").path
    one, other = (
        set(find_model(".", path).seen()[IDENTIFYING_COLUMNS].to_numpy().ravel()) for path in (exported, again)
    )
    assert len(one) == len(other) > 0
    assert one.isdisjoint(other)


def test_the_file_knows_its_patients_by_every_sign(trained_copy, exported):
    new_patients = [
        {"patient_id": "Q0", "source_sha256": "a" * 64, "frames": [stripes.striped([1, i])[0] for i in range(2)]},
        {"patient_id": "Q1", "source_sha256": "b" * 64, "frames": [stripes.striped([70, 0])[0]]},
        {"patient_id": "P2", "source_sha256": "c" * 64, "frames": [stripes.striped([71, 0])[0]]},
    ]
    add_clips(trained_copy.root, new_patients)
    append(trained_copy, schemas.LINKS, [{"patient_id": "P5", "other_patient_id": "Q0", "reason": "same_study"}])
    assert seen_patients(trained_copy, find_model(".", exported).seen()) == {*stripes.SPLITS, "Q0"}


def test_another_hospital_cannot_test_on_those_patients(exported, tmp_path):
    other, seen = stripes.make_workspace(tmp_path, splits={"Q0": "test"}, frames=1), find_model(".", exported).seen()
    with pytest.raises(LusError, match=r"Q0 \(test\)"):
        refuse_seen(other, seen, fold=None, who="It")


def test_the_file_runs_on_the_cpu_alone(exported, monkeypatch):
    monkeypatch.setattr("lustrain.prediction.stored_model.gpu_present", lambda: True)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    detector = lustrain.load_detector(exported)
    for use in (lambda: detector.model, lambda: lustrain.load_detector(exported, device="cuda")):
        with pytest.raises(LusError, match="holds no PyTorch module"):
            use()


def test_what_cannot_be_exported_is_refused(trained, exported, tmp_path):
    (tmp_path / "file").touch()
    refused = [
        ("pretrain", tmp_path / "new.lus", "a backbone, not a detector"),
        (exported, tmp_path / "new.lus", "already an exported detector"),
        ("finetune", tmp_path / "new.onnx", "such as `out='detector.lus'`"),
        ("finetune", tmp_path / "file/new.lus", "Cannot write"),
        ("finetune", exported, "already exists.*overwrite"),
    ]
    for run, out, message in refused:
        with pytest.raises(LusError, match=message):
            lustrain.export_detector(run, out=out, workspace=trained.root)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_the_command_exports_a_detector_when_asked_or_by_the_suffix(lus, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "detector.lus" in lus("export", "--detector", "-w", trained.root).out
    result = json.loads(lus("export", "--out", "detector.lus", "--overwrite", "--json", "-w", trained.root).out)
    assert result["path"] == str(tmp_path / "detector.lus")
    assert result["precision"] == "float32"
