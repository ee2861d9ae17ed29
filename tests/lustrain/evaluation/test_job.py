"""`lus evaluate` on whole workspaces, and the model card."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from unittest.mock import MagicMock

import cv2
import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lustrain
from lusdata.curation.duplicates.dismissals import with_dismissals
from lusdata.errors import LusError
from lusdata.manifests import schemas
from lusdata.manifests.frames import read_frame
from lustrain.prediction.stored_model import find_model
from tests.lustrain import stripes
from tests.workspaces import add_clips, append

pytestmark = pytest.mark.usefixtures("no_curves")


@pytest.fixture(autouse=True)
def no_charts(request, monkeypatch):
    """Rendering takes longer than evaluating these few frames, so only one test does it."""
    if request.function is not test_ap_equals_pycocotools_on_the_exported_labels:
        monkeypatch.setattr("lustrain.evaluation.output.Figure", MagicMock())


@pytest.fixture(autouse=True)
def no_tracing(trained, monkeypatch):
    """What a run of one step detects does not matter here, so it gets the trained run's network."""
    graph = (trained.runs / "finetune/network.onnx").read_bytes()
    monkeypatch.setattr("lustrain.prediction.conversion.trace", lambda model: graph)


def add_rated(path, patients, **columns):
    """For each patient a clip with stripes and one without, which no run has seen, and ratings that say so."""
    clips = [
        {"patient_id": patient, "frames": [stripes.striped([90 + n, last])[0]] * 2}
        | {"source_sha256": hashlib.sha256(f"{patient}{last}".encode()).hexdigest(), "scanner": f"Model {n % 2}"}
        | columns
        for n, patient in enumerate(patients)
        for last in (0, 3)
    ]
    workspace, clip_ids = add_clips(path, clips)
    ratings = [
        {"clip_id": clip_id, "labeller": "Dr A", "labeller_kind": "human", "b_line_count": 0 if n % 2 else 3}
        for n, clip_id in enumerate(clip_ids)
    ]
    append(workspace, schemas.RATINGS, ratings)
    return workspace, clip_ids


def card(folder):
    """Without the padding of its tables."""
    return re.sub(" +", " ", (folder / "MODEL_CARD.md").read_text(encoding="utf-8"))


def test_a_trained_detector_finds_the_test_patients_stripes(trained_copy, lus):
    result = lus("evaluate", "-w", trained_copy.root, "--json", "--device", "cpu")
    metrics, folder = json.loads(result.out), trained_copy.runs / "finetune/evaluation"
    assert metrics == json.loads((folder / "metrics.json").read_text())
    assert metrics.items() >= {"split": "test", "frames": 4, "patients": 1, "model_labelled": True}.items()
    assert metrics["f1"] >= 0.8
    clip_id = trained_copy.read(schemas.CLIPS).set_index("patient_id")["clip_id"]["P5"]
    pictures = list(folder.glob(f"pictures/*_{clip_id}_*.png"))
    assert len(pictures) == 4
    assert cv2.imread(str(pictures[0])).shape == (504, 616, 3)


def test_evaluating_on_validation_repeats_what_training_found(trained_copy, lus):
    summary = json.loads((trained_copy.runs / "finetune/provenance.json").read_text())["summary"]
    result = lustrain.evaluate(workspace=trained_copy, split="val", device="cpu")
    assert result.to_json().items() >= (summary["validation"] | {"threshold": summary["threshold"]}).items()
    assert result.folder.name == "evaluation-val"
    assert "model-labelled" in lus("evaluate", "finetune", "-w", trained_copy.root, "--split", "val").out


def test_an_earlier_evaluation_outlasts_a_failure_and_is_then_replaced_whole(trained_copy, monkeypatch):
    folder = trained_copy.folder("runs/finetune/evaluation")
    (folder / "clips").mkdir()
    (folder / "metrics.json").write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr("lustrain.evaluation.output._write_curve", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            lustrain.evaluate(workspace=trained_copy)
    assert {path.name for path in folder.iterdir()} == {"clips", "metrics.json"}
    assert (folder / "metrics.json").read_text() == "earlier"
    lustrain.evaluate(workspace=trained_copy)
    assert {path.stem for path in folder.iterdir()} == {"pictures", "precision_recall", "metrics"}


def test_detections_are_in_frame_pixels_with_masks(trained):
    picture, outline = stripes.striped([77, 0])
    (lines,) = lustrain.load_detector(trained.runs / "finetune", device="cpu").detect([picture], masks=True)
    assert lines.boxes_xyxy[0] == pytest.approx([*outline.min(axis=0), *outline.max(axis=0)], abs=60)
    assert lines.masks[0, 14, 14] > 0.5 > lines.masks[0, 0, 0]


def test_ap_equals_pycocotools_on_the_exported_labels(trained_copy, tmp_path, lus):
    result = lustrain.evaluate(workspace=trained_copy, split="train")
    assert lus("labels", "export", "--out", tmp_path / "all.json", "-w", trained_copy.root).code == 0
    frames = trained_copy.read(schemas.FRAMES).merge(trained_copy.read(schemas.CLIPS))
    frames = frames[frames["patient_id"].isin(["P0", "P1", "P2", "P3"]) & ~frames["blank"]]
    pictures = [read_frame(trained_copy.root / path) for path in frames["path"]]
    found = lustrain.load_detector(trained_copy.runs / "finetune").detect(pictures, min_score=0.05)
    results = [
        {"image_id": frame_id, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": score}
        for frame_id, detected in zip(frames["frame_id"], found, strict=True)
        for (x0, y0, x1, y1), score in zip(detected.boxes_xyxy, detected.scores, strict=True)
    ]
    truth = COCO(tmp_path / "all.json")
    judge = COCOeval(truth, truth.loadRes(results), "bbox")
    judge.params.imgIds = frames["frame_id"].tolist()
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    assert 0 < result.ap < 1
    assert [result.ap, result.ap50, result.ap75] == pytest.approx(judge.stats[:3].tolist(), abs=1e-9)
    points = pd.read_csv(result.folder / "precision_recall.csv").set_index(["iou", "threshold"])
    assert points.loc[(0.5, result.threshold), ["tp", "fp", "fn"]].tolist() == [result.tp, result.fp, result.fn]
    assert (result.folder / "precision_recall.png").exists()


def test_another_sites_ratings_need_no_split_and_no_frame_labels(trained, tmp_path, lus):
    site, clip_ids = add_rated(tmp_path / "site b", ["Q0", "Q1", "Q2"])
    run, before = trained.runs / "finetune", card(trained.runs / "finetune")
    printed = lus("evaluate", run, "-w", site.root).out
    assert "6 clips of 3 patients, 3 with B-lines: 6 rated by people (Dr A)" in printed
    assert "Next: `lus predict" in printed
    folder = site.runs / "finetune-external/evaluation-all"
    record = json.loads((folder / "metrics.json").read_text())
    assert [record[key] for key in ("split", "frames", "f1", "clip_auc")] == ["all", 0, None, 1]
    clips = pd.read_parquet(folder / "clips")
    assert record["clip_count_bias"] == pytest.approx((clips["b_line_count"] - clips["rated_count"]).mean())
    assert record["intervals"]["clip_auc"][0] < 0.5
    assert {key: group["rated_clips"] for key, group in record["by_scanner"].items()} == {"Model 0": 4, "Model 1": 2}
    assert "| Clip AUC | 1.000 (0.44 to 1.00) |" in card(folder.parent)
    assert "| stripes | a model" in card(folder.parent)
    assert card(run) == before

    scores = pd.read_parquet(folder / "clips").set_index("clip_id")["b_line_score"]
    assert scores[clip_ids[0]] > 0.5 > scores[clip_ids[1]]
    assert lus("patients", "forget", "Q0", "--yes", "-w", site.root).code == 0
    assert set(pd.read_parquet(folder / "clips")["clip_id"]) == set(clip_ids[2:])
    left = b"".join(path.read_bytes() for path in site.runs.rglob("*") if path.suffix in (".md", ".json", ".csv"))
    assert not any(name.encode() in left for name in ("Q0", "Q1", *clip_ids, str(tmp_path)))


def test_an_exported_detector_is_evaluated_at_another_site_without_torch(trained, tmp_path):
    site, _ = add_rated(tmp_path / "site", ["Q0"])
    exported = lustrain.export_detector(workspace=trained, out=tmp_path / "theirs.lus")
    code = "import sys\nfrom luscli.main import run\ntry: run()\nfinally: assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "evaluate", "--model", exported.path, "--device", "cpu", "-w", site.root]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"--model {exported.path}" in printed
    (folder,) = site.runs.glob("*/evaluation-all")
    from_run = lustrain.evaluate(trained.runs / "finetune", workspace=site, device="cpu")
    assert json.loads((folder / "metrics.json").read_text()) == from_run.to_json() | {"run": "theirs"}
    theirs, _, ours = card(folder.parent).partition("## Metrics in this workspace")
    assert "| stripes | a model" in theirs
    assert "| Clip AUC | 1.000 |" in ours
    with pytest.raises(LusError, match="has seen 5 of the patients"):
        lustrain.evaluate(exported.path, workspace=trained, split="all")


def test_two_sites_runs_of_one_name_keep_their_own_results(trained, workspace, tmp_path):
    site, _ = add_rated(tmp_path / "site", ["Q0"])
    runs = [trained.runs / "finetune", stripes.train("finetune", workspace, steps=1).folder] * 2
    first, second, *again = (lustrain.evaluate(run, workspace=site).folder for run in runs)
    assert first != second
    assert again == [first, second]


def test_files_of_unknown_patients_give_no_intervals(trained, tmp_path):
    site, _ = add_rated(tmp_path, ["Q0", "Q1", "Q2"], identity="file")
    result = lustrain.evaluate(trained.runs / "finetune", workspace=site)
    assert (result.clip_auc, result.independent_patients, result.intervals) == (1, 1, {})


@pytest.mark.parametrize("sign", ["pseudonym", "source", "pixels", "link", "threshold"])
def test_a_seen_patients_other_clips_are_refused_anywhere(trained, tmp_path, sign):
    """Only the new clips are rated, the run is a bare copy, and but for one case the pseudonyms differ."""
    patient = "P1" if sign == "pseudonym" else "Q0"
    site, _ = add_rated(tmp_path / "site", [patient])
    sources = trained.read(schemas.CLIPS).set_index("patient_id")["source_sha256"]
    seen = {
        "source": {"patient_id": patient, "source_sha256": sources["P1"]},
        "threshold": {"patient_id": patient, "source_sha256": sources["P4"]},
        "pixels": {"patient_id": patient, "source_sha256": "a" * 64, "frames": [stripes.striped([1, 0])[0]]},
        "link": {"patient_id": "Q9", "source_sha256": sources["P1"], "identity": "file"},
    }
    if sign in seen:
        add_clips(site.root, [seen[sign]])
    if sign == "link":
        append(site, schemas.LINKS, [{"patient_id": "Q0", "other_patient_id": "Q9", "reason": "same_study"}])
    stripes.set_splits(site, {patient: "test"})
    shutil.copytree(trained.runs / "finetune", site.runs / "copy", ignore=shutil.ignore_patterns("checkpoint*"))
    for split in ("test", "all"):
        with pytest.raises(LusError, match=f"has seen 1 .* {patient}"):
            lustrain.evaluate("copy", workspace=site, split=split)


def test_seen_patients_can_be_left_out(trained_copy, lus):
    assert "--leave-out-seen" in lus("evaluate", "--split", "all", "-w", trained_copy.root).err
    result = json.loads(lus("evaluate", "--split", "all", "--leave-out-seen", "--json", "-w", trained_copy.root).out)
    assert (result["patients"], result["frames"], result["seen_patients_left_out"]) == (1, 4, 5)
    assert "Left out: 5 patients whom the model has seen." in result["cautions"]


def reencoded(patient, number, alter=np.asarray):
    """A copy of the clip of the stripes' patient with this number, which has no hash in common with it."""
    frames = [cv2.imencode(".jpg", alter(stripes.striped([number, index])[0]))[1] for index in range(4)]
    sha256 = hashlib.sha256(patient.encode()).hexdigest()
    return {"patient_id": patient, "source_sha256": sha256, "frames": [cv2.imdecode(frame, 0) for frame in frames]}


@pytest.mark.parametrize("form", ["folder", "file", "0.2.0"])
def test_another_sites_reencoded_copies_of_training_clips_are_left_out(trained_copy, tmp_path, form):
    site, _ = add_rated(tmp_path / "site", ["Q0", "Q1", "Q2"])
    add_clips(site.root, [reencoded("Q0", 1), reencoded("Q1", 2, np.fliplr)])
    model = trained_copy.runs / "finetune"
    if form == "folder":
        model = shutil.copytree(model, tmp_path / "sent")
    elif form == "file":
        model = lustrain.export_detector(model, out=tmp_path / "sent.lus").path
    else:
        (model / "fingerprints.parquet").unlink()
    result = lustrain.evaluate(model, workspace=site)
    assert (result.rated_patients, result.lookalike_patients_left_out) == (1, 2)
    assert any("look like copies" in caution for caution in result.cautions)


def test_a_copy_that_came_after_the_split_is_not_scored_unless_it_is_dismissed(trained_copy):
    _, (copy,) = add_clips(trained_copy.root, [reencoded("P5", 1)])
    with pytest.raises(LusError, match="look like copies"):
        lustrain.evaluate(workspace=trained_copy)
    original = trained_copy.read(schemas.CLIPS).set_index("patient_id")["clip_id"]["P1"]
    rows = with_dismissals(trained_copy.read(schemas.FINGERPRINTS), dismiss=[(original, copy)], undismiss=())
    stripes.replace(trained_copy, schemas.FINGERPRINTS, rows)
    assert lustrain.evaluate(workspace=trained_copy).patients == 1


def test_a_persons_edits_to_the_card_outlast_evaluation_and_are_exported(trained_copy, tmp_path):
    path = trained_copy.runs / "finetune/MODEL_CARD.md"
    path.write_bytes(
        path.read_bytes().replace(b"## Limits", b"Approved in Z\xfcrich.\n## Limits").replace(b"\n", b"\r\n")
    )
    lustrain.evaluate(workspace=trained_copy)
    text = path.read_bytes()
    assert [text.count(words) for words in (b"in Z\xfcrich", b"### Test patients", b"no test figures")] == [1, 1, 0]
    path.write_bytes(text.replace(b"### Test patients", b"### Test patients, all on dialysis"))
    for _ in range(2):
        lustrain.evaluate(workspace=trained_copy)
    assert [path.read_bytes().count(words) for words in (b"all on dialysis", b"### Test patients")] == [1, 2]
    sent = lustrain.export_detector(workspace=trained_copy, out=tmp_path / "sent.lus").path
    assert "Approved in Z" in find_model(".", sent).card()


def test_a_patient_whom_only_the_backbone_saw_is_refused(trained_copy):
    stripes.set_splits(trained_copy, {"P1": "train", "P5": "test"})
    stripes.train("finetune", trained_copy, steps=1, name="new", backbone="pretrain")
    stripes.set_splits(trained_copy, {"P1": "train", "P2": "test"})
    with pytest.raises(LusError, match=r"P2 \(test\)"):
        lustrain.evaluate("new", workspace=trained_copy)


def test_the_card_tells_of_the_data_as_it_was_and_keeps_users_text_as_text(workspace):
    clips = workspace.read(schemas.CLIPS).sort_values("patient_id")
    licences = ["CC BY-NC-SA 4.0", "none", None, None, None, "CC0"]
    stripes.replace(workspace, schemas.CLIPS, clips.assign(licence=licences, scanner="<b>|\n[x](y)"))
    run = stripes.train("finetune", workspace, steps=1)
    text = card(run.folder)
    for words in ("not a medical device", "no commercial use; share adaptations", "Do not pass them on", "own data"):
        assert words in text
    assert "public domain" not in text
    assert r"| hospital | \<b\>\| \[x\](y) | 5 | 5 |" in text
    assert not any(name in text for name in (*clips["clip_id"], *clips["patient_id"], workspace.root.name))

    stripes.replace(workspace, schemas.REVIEWS, workspace.read(schemas.REVIEWS).assign(labeller_kind="human"))
    result = lustrain.evaluate(workspace=workspace)
    assert f"| F1 | {result.f1:.3f} |" in card(run.folder)
    assert "| stripes | a model: model-labelled | B-lines in 20 frames |" in card(run.folder)


def test_evaluating_gives_a_card_to_a_run_that_has_none(trained_copy):
    assert "DetCo" in card(trained_copy.runs / "pretrain")
    for name in ("MODEL_CARD.md", "training_data.json"):
        (trained_copy.runs / "finetune" / name).unlink()
    stripes.replace(trained_copy, schemas.ANNOTATIONS, trained_copy.read(schemas.ANNOTATIONS).iloc[1:])
    lustrain.evaluate(workspace=trained_copy)
    text = card(trained_copy.runs / "finetune")
    for words in (
        "the run pretrain, which started from random weights",
        "Test patients",
        "Who labelled 1 frame is not",
    ):
        assert words in text


def test_a_card_that_fails_loses_no_training(workspace, monkeypatch, caplog):
    monkeypatch.setattr("lustrain.runs.card.model_card", lambda *_: 1 / 0)
    assert lustrain.load_detector(stripes.train("finetune", workspace, steps=1).folder)
    assert "card could not be written" in caplog.text
