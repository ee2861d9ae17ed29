"""Predicting with a workspace."""

import cv2
import numpy as np
import pytest

import lusdata
from tests.exports import all_text
from tests.lusdata.stewardship.test_holding import report_screen
from tests.lustrain.prediction.clips import cine, contents, table

IDENTITY = ["clip_id", "patient_id", "visit", "visit_order", "site", "n_frames", "scale", "offset_x", "offset_y"]


@pytest.fixture
def ws(tmp_path, detector):
    cine(tmp_path / "old/a", patient="H1", StudyDate="20200101")
    cine(tmp_path / "old/b", patient="H2", StudyDate="20200105")
    lusdata.ingest(tmp_path / "old", workspace=tmp_path / "ws")
    return tmp_path / "ws"


def test_frames_patients_and_visits_are_those_that_ingest_would_give(predict, detector, ws, scans, out):
    lusdata.link_patients([("H1", "H2")], workspace=ws)
    cine(scans / "c", patient="h2 ", study=2, site="L3", StudyDate="20200201")
    before = contents(ws)
    (clip,) = predict(workspace=ws).clips
    assert {name: data for name, data in contents(ws).items() if "handouts" not in name} == before
    assert not (out / "private/key").exists()
    lusdata.ingest(scans, workspace=ws)
    ingested = table(ws / "data_manifests").query("clip_id == @clip.clip_id")
    assert table(out)[IDENTITY].to_dict("records") == ingested[IDENTITY].to_dict("records")
    assert ingested["visit_order"].tolist() == [3]
    assert np.array_equal(detector.seen, [cv2.imread(str(p), 0) for p in sorted(ws.glob(f"frames/{clip.clip_id}/*"))])


def test_the_folder_remembers_its_workspace(predict, ws, scans):
    first = predict(cine(scans / "c", patient="H1"), workspace=ws).clips[0]
    assert predict(cine(scans / "d", patient="H1")).clips[0].patient_id == first.patient_id


def test_a_workspace_in_the_current_folder_is_used(predict, ws, scans, monkeypatch):
    monkeypatch.chdir(ws)
    assert predict(cine(scans / "c", patient="H1")).clips[0].patient_id == lusdata.look_up("H1")[0].patient_id


def test_a_stewards_later_rulings_reach_earlier_predictions(predict, detector, ws, tmp_path, out):
    old = tmp_path / "old"
    predict(old, workspace=ws, pictures=True)
    (tmp_path / "sites.csv").write_text("file,site\na,R4\n")
    lusdata.describe_clips(tmp_path / "sites.csv", workspace=ws)
    lusdata.mask_clips(["a"], [(300, 0, 600, 200)], workspace=ws)
    lusdata.exclude_clips(["b"], workspace=ws)
    result = predict(old, pictures=True)
    assert ([clip.site for clip in result.clips], result.files) == (["R4"], {"scored": 1, "skipped": 1})
    (picture,) = out.glob("pictures/*")
    assert not cv2.imread(str(picture))[:200, 300:600].any()


def test_a_released_clip_and_a_saved_rule_apply(predict, ws, scans):
    report_screen(scans / "one", 1)
    lusdata.ingest(scans, workspace=ws)
    lusdata.release_clip("one", workspace=ws, area=(0, 240, 154, 360), save_rule=True)
    report_screen(scans / "two", 2)
    assert predict(workspace=ws).files == {"scored": 2}


def test_forgetting_names_the_folder_and_the_next_run_clears_it(predict, ws, scans, out):
    cine(scans / "Bodufe", patient="H1", study=2, site="L1")
    cine(scans / "Zemuta", patient="H2", study=2, site="L1")
    gone, kept = predict(workspace=ws, pictures=True).clips
    lusdata.score_visits(out)
    assert [handout.path for handout in lusdata.forget_patients(["H1"], workspace=ws).affected.handouts] == [str(out)]
    assert predict().clips == (kept,)
    everything = all_text(out, private=True)
    assert [word for word in ("Bodufe", gone.patient_id, gone.clip_id[1:]) if word in everything] == []
