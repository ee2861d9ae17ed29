"""Predicting with a workspace."""

import json
import os
import shutil

import cv2
import numpy as np
import pytest

import lusdata
from lusdata.disk import locked
from lusdata.errors import LusError
from tests.dicoms import region_item, write_dicom
from tests.exports import all_text
from tests.lusdata.stewardship.test_holding import report_screen
from tests.lustrain.prediction.clips import REGION, cine, contents, screens, table
from tests.workspaces import signed

IDENTITY = ["clip_id", "patient_id", "visit", "visit_order", "site", "n_frames", "scale", "offset_x", "offset_y"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("identities")


@pytest.fixture
def tmp_path(home, monkeypatch):
    """The same path for each test, since a workspace remembers where its files are, and `ws` is ingested only once."""
    (folder := home / "test").mkdir()
    yield folder
    monkeypatch.undo()  # It leaves the folder, which Windows could not otherwise delete.
    shutil.rmtree(folder)


@pytest.fixture
def ws(home, tmp_path, detector):
    if (home / "ingested").exists():
        shutil.copytree(home / "ingested", tmp_path, dirs_exist_ok=True)
    else:
        cine(tmp_path / "old/a", patient="H1", StudyDate="20200101")
        cine(tmp_path / "old/b", patient="H2", StudyDate="20200105")
        lusdata.ingest(tmp_path / "old", workspace=tmp_path / "ws")
        for name in ("old", "ws"):
            shutil.copytree(tmp_path / name, home / "ingested" / name)
    return tmp_path / "ws"


def test_frames_patients_and_visits_are_those_that_ingest_would_give(predict, detector, ws, scans, out):
    lusdata.link_patients([("H1", "H2")], workspace=ws)
    cine(scans / "c", patient="h2 ", study=2, site="L3", StudyDate="20200201")
    before = contents(ws)
    (clip,) = predict(workspace=ws).clips
    changed = {name for name, data in contents(ws).items() if before.get(name) != data}
    assert {name for name in changed if not name.startswith(("private/", "history/", "runs/"))} == {
        "data_manifests/files.parquet"
    }
    assert not (out / "private").exists()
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
    assert not list(out.glob("pictures/*"))
    result = predict(old, pictures=True)
    assert ([clip.site for clip in result.clips], result.files) == (["R4"], {"scored": 1, "skipped": 1})
    (picture,) = out.glob("pictures/*")
    assert np.mean(cv2.imread(str(picture))[:200, 300:600] > 0) < 0.05  # Only the pleura is drawn there.


def test_a_clip_whose_mode_a_steward_corrects_is_scored(predict, ws, scans, tmp_path):
    def describe(mode):
        (tmp_path / "modes.csv").write_text(f"file,mode\nc,{mode}\n")
        return lusdata.describe_clips(tmp_path / "modes.csv", workspace=ws)

    cine(scans / "c", ImageType=["ORIGINAL", "PRIMARY", "", "0002"])
    assert predict(workspace=ws).files == {"skipped": 1}
    with pytest.raises(LusError, match="only predicted"):
        describe("b_mode")
    lusdata.ingest(scans, workspace=ws)
    with pytest.raises(LusError, match="not a mode"):
        describe("lung")
    assert (describe("B-mode"), describe("b_mode")) == (1, 0)
    lusdata.ingest(scans, workspace=ws, repair=True)
    assert predict().files == {"scored": 1}
    describe("M mode")
    assert predict().total_clips == 0


def test_a_released_clip_and_a_saved_rule_apply(predict, ws, scans):
    report_screen(scans / "one", 1)
    lusdata.ingest(scans, workspace=ws)
    lusdata.release_clip("one", workspace=ws, area=(0, 240, 154, 360), save_rule=True)
    report_screen(scans / "two", 2)
    assert predict(workspace=ws).files == {"scored": 2}


def test_forgetting_clears_the_folder_and_leaves_the_others_results(predict, ws, scans, out, tmp_path, lus):
    cine(scans / "Bodufe", patient="H1", study=2, site="L1")
    cine(scans / "Zemuta", patient="H2", study=2, site="L1")
    gone, kept = predict(workspace=ws, pictures=True).clips
    predict(scans / "Zemuta", workspace=ws, pictures=True, out=tmp_path / "without")
    for folder in (out, tmp_path / "without"):
        lusdata.score_visits(folder, all_charts=True)

    assert f"Removed them from the predictions in {out}." in lus("patients", "forget", "H1", "-y", "-w", ws).out
    assert contents(out).keys() == contents(tmp_path / "without").keys()
    for name in ("clips", "detections", "files", "scores"):
        assert table(out, name).to_csv() == table(tmp_path / "without", name).to_csv()
    for name in ("coco_results.json", "coco_images.json"):
        assert json.loads((out / name).read_bytes()) == json.loads((tmp_path / "without" / name).read_bytes())
    everything = all_text(out, private=True)
    assert [word for word in ("Bodufe", gone.patient_id, gone.clip_id[1:]) if word in everything] == []
    assert predict().clips == (kept,)


def test_forgetting_finds_a_folder_that_moved_with_its_workspace_and_spares_the_original(predict, scans, tmp_path):
    predict(cine(scans / "a", patient="H1"), out=tmp_path / "here/counts")
    moved = shutil.copytree(tmp_path / "here", tmp_path / "there")
    affected = lusdata.forget_patients("H1", workspace=moved / "counts-workspace").affected
    assert (affected.cleared, affected.exports[0].path) == ((str(moved / "counts"),), str(tmp_path / "here/counts"))
    assert (len(table(moved / "counts")), len(table(tmp_path / "here/counts"))) == (0, 1)


def test_a_folder_that_is_being_written_is_named_and_its_next_run_clears_it(predict, ws, scans, out, lus):
    predict(cine(scans / "a", patient="H1", study=2), workspace=ws)
    with locked(out / ".lus-predictions.lock", out):
        result = lus("patients", "forget", "H1", "-y", "-w", ws)
    assert (result.code, str(out) in result.out, "Removed" in result.out) == (0, True, False)
    assert predict(None).total_clips == 1


def test_a_held_file_leaves_the_predictions_with_its_patient(predict, ws, scans, out):
    assert predict(report_screen(scans / "Bodufe", 1), workspace=ws).files == {"held": 1}
    assert lusdata.forget_patients("H1007", workspace=ws).affected.cleared == (str(out),)
    assert table(out, "files").empty


def test_a_patient_who_was_only_predicted_is_known_but_joins_no_data_set(predict, ws, scans, out, tmp_path):
    (clip,) = predict(cine(scans / "Bodufe", patient="H9"), workspace=ws).clips
    assert lusdata.look_up("H9", workspace=ws)[0].files == {clip.clip_id: str(scans / "Bodufe")}
    listed = lusdata.list_patients(workspace=ws).set_index("patient_id")
    assert listed.loc[clip.patient_id, ["clips", "predicted"]].tolist() == [0, 1]
    assert lusdata.audit_workspace(workspace=ws).ok
    lusdata.share_workspace(tmp_path / "copy", workspace=signed(ws))
    shared = all_text(tmp_path / "copy", private=True)
    assert [word for word in (clip.patient_id, clip.clip_id[1:]) if word in shared] == []
    with pytest.raises(LusError, match="only predicted"):
        lusdata.mask_clips([clip.clip_id], [(0, 0, 9, 9)], workspace=ws)


def test_a_patient_who_was_only_predicted_can_be_forgotten(predict, ws, scans, out):
    (clip,) = predict(cine(scans / "Bodufe", patient="H7654321"), workspace=ws, pictures=True).clips
    assert [export.path for export in lusdata.forget_patients(["H7654321"], workspace=ws).affected.exports] == [
        str(out)
    ]
    cine(scans / "later", patient="H7654321", study=2)
    assert (predict().files, lusdata.ingest(scans, workspace=ws).clips) == ({"skipped": 2}, 0)
    everything = all_text(ws, private=True) + all_text(out, private=True)
    assert [word for word in ("Bodufe", "H7654321", clip.patient_id, clip.clip_id[1:]) if word in everything] == []


def test_a_steward_describes_and_links_predicted_clips_and_ingest_keeps_that(predict, detector, ws, scans, tmp_path):
    predict(cine(scans / "video", patient=""), workspace=ws)
    (tmp_path / "zones.csv").write_text("file,site,visit\nvideo,R4,post\n")
    assert lusdata.describe_clips(tmp_path / "zones.csv", workspace=ws) == 1
    lusdata.link_patients([("video", "H1")], workspace=ws)
    (clip,) = predict().clips
    assert (clip.patient_id, clip.site) == (lusdata.look_up("H1", workspace=ws)[0].patient_id, "R4")
    assert len(detector.seen) == 4
    assert lusdata.ingest(scans, workspace=ws).files == {"ingested": 1}
    ingested = table(ws / "data_manifests").set_index("clip_id").loc[clip.clip_id]
    assert ingested[["patient_id", "site", "visit"]].tolist() == [clip.patient_id, "R4", clip.visit]


def test_what_prediction_passes_over_is_still_ingested(predict, detector, ws, scans, monkeypatch):
    write_dicom(scans / "doppler", screens([[40]]), SequenceOfUltrasoundRegions=[region_item(REGION, data_type=2)])
    shutil.copy(cine(scans / "good"), scans / "good copy")
    cine(scans / "unlucky", lines=[[50]])
    detect = detector.detect
    monkeypatch.setattr(
        detector, "detect", lambda frames, masks: 1 / 0 if detector.seen else detect(frames, masks=masks)
    )
    assert predict(workspace=ws).files == {"skipped": 1, "scored": 1, "duplicate": 1, "failed": 1}
    assert lusdata.ingest(scans, workspace=ws).files == {"ingested": 3, "duplicate": 1}


def test_a_pattern_for_predicting_moves_no_ingested_clip_to_another_patient(predict, ws, scans):
    cine(scans / "p1_L2", patient="")
    lusdata.ingest(scans, workspace=ws, patient_pattern=r"(p\d)")
    before = table(ws / "data_manifests", "patients")
    (clip,) = predict(workspace=ws, patient_pattern=r"_(L\d)", source="other").clips
    assert clip.patient_id == lusdata.look_up("p1", workspace=ws)[0].patient_id
    assert table(ws / "data_manifests", "patients").equals(before)


def test_with_no_path_the_workspaces_clips_are_scored_from_their_frames(predict, ws, out, tmp_path):
    predict(tmp_path / "old", workspace=ws, out=tmp_path / "from files")
    shutil.rmtree(tmp_path / "old")
    lusdata.share_workspace(tmp_path / "copy", workspace=signed(ws))
    assert predict(None, workspace=ws).files == {"scored": 2}
    predict(None, workspace=tmp_path / "copy", out=tmp_path / "from the copy")
    for other in ("from files", "from the copy"):
        assert table(out).to_csv() == table(tmp_path / other).to_csv()
    next(ws.glob("frames/*/*.png")).write_bytes(b"scribble")
    assert predict(None, workspace=ws, overwrite=True).files == {"scored": 1, "failed": 1}


def test_no_path_and_no_workspace_is_a_wrong_call(detector, lus, out):
    result = lus("predict", "--model", "model", "--out", out)
    assert (result.code, "`lus predict PATH --out DIR`" in result.err, out.exists()) == (2, True, False)


def test_predictions_are_never_dropped_for_want_of_their_workspace(predict, scans, out, tmp_path):
    first = predict(cine(scans / "a"))
    moved = first.workspace.rename(tmp_path / "moved")
    with pytest.raises(LusError, match="another key"):
        predict(cine(scans / "b"))
    with pytest.raises(LusError, match="does not know 1 clip"):
        predict(scans / "b", key_file=moved / "private/key")
    assert predict(scans / "b", workspace=moved).total_clips == 2


def test_a_read_only_workspace_gives_its_rulings_and_stays_as_it_is(predict, ws, scans, monkeypatch):
    lusdata.link_patients([("H1", "H2")], workspace=ws)
    before, access = contents(ws), os.access
    monkeypatch.setattr(
        os, "access", lambda path, mode: access(path, mode) and (mode, path) != (os.W_OK, ws / "private")
    )
    for study in (2, 3):
        cine(scans / f"IM{study}", patient="H1", study=study)
        result = predict(workspace=ws)
    assert [clip.patient_id for clip in result.clips] == [lusdata.look_up("H2", workspace=ws)[0].patient_id] * 2
    assert contents(ws) == before


def test_forgetting_takes_the_same_persons_predictions_under_another_id(predict, ws, scans):
    person = {"PatientName": "Bodufe^Kalira", "PatientBirthDate": "19500102"}
    lusdata.ingest(cine(scans / "a", patient="H5", study=3, **person), workspace=ws)
    predict(cine(scans / "b", patient="H6", study=2, **person), workspace=ws)
    assert len(lusdata.forget_patients(["H5"], workspace=ws).patient_ids) == 2
    assert (predict().total_clips, lusdata.ingest(scans, workspace=ws).clips) == (0, 0)


@pytest.mark.parametrize("recorded", ["in a shared copy", "nowhere"])
def test_a_forgotten_patient_leaves_predictions_that_have_no_tombstone(
    predict, ws, scans, tmp_path, monkeypatch, recorded
):
    gone = lusdata.look_up("H1", workspace=ws)[0].patient_id
    if recorded == "nowhere":
        with monkeypatch.context() as patch:
            patch.setattr(os, "access", lambda path, mode: (mode, path) != (os.W_OK, ws / "private"))
            predict(cine(scans / "c", patient="H1", study=2), workspace=ws)
    else:
        ws = lusdata.share_workspace(tmp_path / "copy", workspace=signed(ws)).path
        predict(None, workspace=ws)
    lusdata.forget_patients([gone], workspace=ws)
    assert predict(None, workspace=ws).total_clips == 1


def test_a_renamed_file_takes_its_new_zone_and_visit_unless_a_steward_gave_one(predict, scans, tmp_path):
    first = predict(cine(scans / "L3.dcm", StudyInstanceUID=None, StudyDate=None).parent)
    (scans / "visit 2").mkdir()
    (scans / "L3.dcm").rename(scans / "visit 2/R3.dcm")
    (clip,) = predict().clips
    assert (first.clips[0].site, clip.site, clip.visit != first.clips[0].visit) == ("L3", "R3", True)
    (tmp_path / "zones.csv").write_text("file,site\nR3.dcm,R1\n")
    lusdata.describe_clips(tmp_path / "zones.csv", workspace=first.workspace)
    (scans / "visit 2/R3.dcm").rename(scans / "visit 2/L4.dcm")
    assert predict().clips[0].site == "R1"


def test_a_better_pattern_corrects_what_a_prediction_put_into_a_gap(predict, ws, scans):
    lusdata.ingest(cine(scans / "p7_1_2", patient=""), workspace=ws)
    predict(workspace=ws, patient_pattern=r"(?P<patient>p)\d_(?P<site>\d)")
    (clip,) = predict(patient_pattern=r"(?P<patient>p\d)_\d_(?P<site>\d)").clips
    assert (clip.patient_id, clip.site) == (lusdata.look_up("p7", workspace=ws)[0].patient_id, "2")
    lusdata.ingest(scans, workspace=ws, patient_pattern=r"(?P<patient>p\d)_\d_(?P<site>\d)")
    assert predict(patient_pattern=r"(?P<patient>p)\d_(?P<site>\d)").clips == (clip,)


def test_ingesting_a_copy_of_a_predicted_file_takes_its_options(predict, ws, scans, tmp_path):
    (clip,) = predict(cine(scans / "a", patient="H9"), workspace=ws).clips
    lusdata.ingest(shutil.copytree(scans, tmp_path / "archive"), workspace=ws, source="site_b")
    assert table(ws / "data_manifests").set_index("clip_id").loc[clip.clip_id, "source"] == "site_b"


def test_a_predicted_file_does_not_make_a_label_files_name_ambiguous(predict, ws, scans, tmp_path):
    predict(cine(scans / "a", patient="H9", study=2), workspace=ws)
    (tmp_path / "counts.csv").write_text("file,b_line_count\na,2\n")
    assert lusdata.import_labels(tmp_path / "counts.csv", workspace=ws).ratings == 1


def test_overwriting_drops_what_an_earlier_pattern_gave_and_keeps_a_stewards_rulings(predict, ws, scans, tmp_path):
    for name in ("p7_L1_5", "p8_L2_6"):
        cine(scans / name, patient="", StudyInstanceUID=None, StudyDate=None)
    plain, _ = predict(workspace=ws).clips
    pattern = r"(?P<patient>p\d)_(?P<visit>L\d)_(?P<site>\d)"
    patterned, _ = predict(patient_pattern=pattern).clips
    assert (patterned.identity, patterned.site, plain.identity, plain.site) == ("path", "5", "file", "L1")
    assert predict(patient_pattern=pattern, overwrite=True, workspace=ws).clips[0] == patterned
    (tmp_path / "zones.csv").write_text("file,site\np8_L2_6,R4\n")
    lusdata.describe_clips(tmp_path / "zones.csv", workspace=ws)
    lusdata.link_patients([("p8", "H1")], workspace=ws)
    again, ruled = predict(overwrite=True, workspace=ws).clips
    assert again == plain
    assert (ruled.site, ruled.patient_id) == ("R4", lusdata.look_up("H1", workspace=ws)[0].patient_id)


def test_scores_that_are_written_elsewhere_are_named_when_their_patient_is_forgotten(predict, ws, scans, out, tmp_path):
    predict(cine(scans / "a", patient="H9", site="L1"), workspace=ws)
    table = lusdata.score_visits(out, out=tmp_path / "for the paper").table
    exports = lusdata.forget_patients("H9", workspace=ws).affected.exports
    assert [export.path for export in exports] == [str(out), str(table)]


def test_clips_that_were_only_predicted_get_zones_and_pre_and_post_by_time(predict, scans, out):
    for study, (hour, counts) in enumerate({"08": (3, 2), "13": (1, 0)}.items()):
        for n, lines in enumerate(counts):
            cine(scans / f"{study}x{9 - n}", lines, study=study, StudyDate="20240301", AcquisitionTime=f"{hour}0{n}")
    workspace = predict().workspace
    result = lusdata.assign_by_time("R1,L1", pre_post=True, workspace=workspace)
    assert (result.left, result.predictions) == ((), (out,))
    visits = lusdata.score_visits(out, protocol="R1,L1").visits
    assert [(visit.phase, visit.counts) for visit in visits] == [
        ("pre", {"R1": 3, "L1": 2}),
        ("post", {"R1": 1, "L1": 0}),
    ]
    predict(None)
    assert (out / "scores.csv").exists()  # It goes if the clips' table changes.


def test_no_workspace_comes_to_lie_in_a_folder_of_predictions(predict, scans, out, tmp_path):
    predict(cine(scans / "a", patient="H1"))
    before = contents(out)
    with pytest.raises(LusError, match="identities would lie in it"):
        predict(out=out / "2024/april")
    with pytest.raises(LusError, match="identities would lie in it"):
        lusdata.ingest(scans, workspace=out / "study")
    assert contents(out) == before
    predict(out=tmp_path / "year/april")
    with pytest.raises(LusError, match=r"holds the workspace .*april-workspace"):
        predict(out=tmp_path / "year")


def test_a_borrowed_key_keeps_out_those_who_were_forgotten(predict, ws, tmp_path, caplog):
    old, key = tmp_path / "old", ws / "private/key"
    lusdata.forget_patients("H1", workspace=ws)
    result = predict(old, key_file=key)
    assert result.files == {"scored": 1, "skipped": 1}
    assert lusdata.ingest(old, workspace=tmp_path / "other", key_file=key).files == {"ingested": 1, "skipped": 1}
    lusdata.forget_patients("H2", workspace=ws)
    predict(old, key_file=key)
    assert f"{result.clips[0].patient_id} was forgotten in the key's workspace" in caplog.text


def test_a_renamed_folder_is_cleared_and_one_moved_away_is_not_scored(predict, ws, scans, out, lus, monkeypatch):
    predict(cine(scans / "a", patient="H1", study=2, site="L1"), workspace=ws)
    far = shutil.copytree(out, scans / "far/counts")
    renamed = out.rename(out.with_name("march"))
    assert "where it is now" in lus("patients", "forget", "H1", "-y", "-w", ws).out
    assert table(renamed).empty
    monkeypatch.chdir(ws)
    with pytest.raises(LusError, match="1 clip of patients who were forgotten"):
        lusdata.score_visits(far)
    predict(None, out=far, workspace=ws)
    assert "L1" not in table(far)["site"].tolist()
