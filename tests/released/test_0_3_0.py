"""All that release 0.3.0 stored opens whole. `make_archive.py` says what the archive holds."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import lusdata
import lustrain
from lusdata.manifests.schemas import PRIVATE, PUBLIC
from lusdata.workspace.workspace import Workspace
from lustrain.prediction.folder import PredictionFolder
from tests.exports import all_text
from tests.released.make_archive import scan

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("0.3.0")
    with tarfile.open(Path(__file__).with_name("0.3.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / "copy"))
    monkeypatch.setattr("lusdata.study.score_files.MOST_CHARTS", 0)


@pytest.mark.parametrize(("name", "manifests"), [("study", PUBLIC + PRIVATE), ("share", PUBLIC)])
def test_every_row_reads_and_the_audit_is_content(name, manifests):
    by_path = {Path(name, manifest.path): manifest for manifest in manifests}
    for path in (*Path(name).glob("data_manifests/*.parquet"), *Path(name).glob("private/*.parquet")):
        stored = pd.read_parquet(path)
        now = Workspace.open(name).read(by_path[path])[list(stored)]
        assert now.to_csv(float_format="%g") == stored.to_csv(float_format="%g")
    assert lusdata.audit_workspace(workspace=name).ok
    status = lusdata.workspace_status(workspace=name)
    assert (status.total.clips, status.total.b_lines, status.unsigned_clips, status.corrections) == (9, 8, 0, 1)


def test_the_workspace_keeps_its_history_rulings_and_record_of_copies():
    assert lusdata.diff_versions(1, workspace="study").forgettings
    assert len({lusdata.look_up(real_id, workspace="study")[0].patient_id for real_id in ("H706", "H707")}) == 1
    assert len(lusdata.held_clips(workspace="study")) == 1
    report = lusdata.ingest("dicom/IM8", workspace="study")
    assert (report.clips, report.files["skipped"]) == (0, 1)
    kinds = {export.kind for export in lusdata.forget_patients(["H701"], workspace="study").affected.exports}
    assert kinds >= {"report", "share", "scores"}


@pytest.mark.parametrize(("predictions", "folder"), [("predictions", "predictions"), (None, "study/scores")])
def test_the_models_and_the_raters_counts_give_the_scores_that_they_gave(predictions, folder):
    lusdata.score_visits(predictions, clinical="clinical.csv", workspace="study", out="again")
    for name in ("scores.csv", "analysis.csv"):
        stored = pd.read_csv(Path(folder, name))
        assert len(stored)
        assert pd.read_csv(Path("again", name))[list(stored)].equals(stored)


def test_the_same_frames_get_the_same_count_unless_the_scoring_version_was_raised():
    """If this fails, raise `SCORING_VERSION`, or a study that goes on after an upgrade would mix two rules."""
    stored = pd.read_parquet("predictions/clips.parquet").set_index("clip_id")
    is_outdated = PredictionFolder(Path("predictions"), overwrite=False).by_earlier_release
    lustrain.predict(out="predictions", model="built-in", workspace="study", pictures=True)
    now = pd.read_parquet("predictions/clips.parquet").set_index("clip_id").loc[stored.index]
    columns = ["b_line_count", "b_line_percent", "b_line_score"]
    assert now[columns].to_numpy(float) == pytest.approx(stored[columns].to_numpy(float), abs=1e-3, nan_ok=True)
    # Asking for pictures has counted the ingested clips again. A folder of an earlier rule is left as it is.
    recounted = stored.index.isin(path.name.partition("_")[0] for path in Path("predictions").glob("pictures/*"))
    assert stored.loc[recounted, "assessable"].any() != is_outdated


@pytest.mark.parametrize("model", ["study/runs/finetune", "detector.lus"])
def test_the_run_and_its_exported_file_find_the_lines_that_they_found(model):
    scan("visits/first", 1, 10, [100, 400])
    lustrain.predict("visits", out="again", model=model, device="cpu")
    stored, now = (pd.read_parquet(f"{folder}/detections.parquet") for folder in ("detections", "again"))
    assert now["bbox"].explode().tolist() == pytest.approx(stored["bbox"].explode().tolist(), abs=0.05)


def test_the_run_gives_the_figures_that_it_gave_and_the_file_knows_whom_it_has_seen(monkeypatch):
    monkeypatch.setattr("lusdata.report.page._svg", lambda plot: b"<svg/>")
    stored = json.loads(Path("study/runs/finetune/evaluation/metrics.json").read_text())
    assert lusdata.write_report("predictions", workspace="study").sections[:2] == ("Cohort", "Detection")
    now = lustrain.evaluate(workspace="study", clips=False, device="cpu").to_json()
    assert stored.keys() <= now.keys()
    for name in ("tp", "fp", "fn", "ap", "threshold", "weights_sha256", "data_sha256"):
        assert now[name] == pytest.approx(stored[name])
    with pytest.raises(lusdata.LusError, match="has seen"):
        lustrain.evaluate("detector.lus", workspace="study", split="all")


def test_the_pretrained_backbone_and_the_detectors_weights_load():
    from lustrain.training.initial_weights import find_initial_weights

    weights = find_initial_weights(Workspace.open("study"), "pretrain", "resnet10_narrow")
    assert len(weights.tensors)
    assert len(weights.seen)
    assert lustrain.load_detector("study/runs/finetune", device="cpu").model.input_size == (96, 64)


def test_the_frames_that_were_written_out_to_label_can_be_imported():
    result = lusdata.import_labels("to_label", labeller="zz", kind="human", empty_is_negative=True, workspace="study")
    assert result.frames == 6


def test_a_patient_who_is_forgotten_now_leaves_the_predictions_of_then():
    (patient,) = pd.read_parquet("detections/clips.parquet")["patient_id"]
    lusdata.forget_patients(["H701"], workspace="detections-workspace")
    assert patient not in all_text(Path("detections"), private=True)
