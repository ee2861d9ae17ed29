import hashlib
import os
import shutil
import zipfile

import cv2
import numpy as np
import pytest

from lusdata.errors import LusError
from lusdata.ingestion.job import ingest, merge_pocus
from tests.dicoms import write_dicom
from tests.exports import KEY, all_text, clip_of, keyed, picture, public_bytes, scan, table, tissue

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def export(tmp_path):
    return tmp_path / "hôpital export"


@pytest.fixture
def ws(tmp_path):
    return tmp_path / "work space"


def test_every_input_has_a_row_and_bad_ones_do_not_stop_the_rest(export, ws, lus):
    good = scan(export / "a/good", frames=3)
    shutil.copy(good, export / "copy.dcm")
    (export / "cut.dcm").write_bytes(scan(export / "cut.dcm").read_bytes()[:-5000])
    (export / "notes.txt").write_text("nothing to see")
    (export / "dangling").symlink_to("nowhere")
    (export / "loop").symlink_to(export)
    os.mkfifo(export / "pipe")
    result = lus("ingest", export, "-w", ws)
    files = table(ws, "files")
    assert result.code == 1
    assert "cut.dcm" in result.out
    assert files["status"].value_counts().to_dict() == {"ingested": 1, "duplicate": 1, "failed": 2, "skipped": 2}
    assert files["reason"].notna().tolist() == (files["status"] != "ingested").tolist()
    frames = table(ws, "frames")
    assert {path.relative_to(ws).as_posix() for path in ws.glob("frames/*/*")} == set(frames["path"])
    assert frames["frame_index"].tolist() == [0, 1, 2]
    for path, sha256 in zip(frames["path"], frames["sha256"], strict=True):
        assert hashlib.sha256((ws / path).read_bytes()).hexdigest() == sha256
    assert not (ws / "private/staging").exists()


def test_a_declared_616x480_region_is_kept_pixel_for_pixel(export, ws):
    screen = tissue(0, 1, (555, 800))
    write_dicom(export / "still", screen, region=(184, 75, 800, 555))
    ingest(export, workspace=ws)
    clip = table(ws, "clips").iloc[0]
    assert (clip["scale"], clip["offset_x"], clip["offset_y"]) == (1, -184, -75)
    frame = cv2.imread(str(ws / table(ws, "frames")["path"][0]), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(frame, screen[0, 75:, 184:])


def test_nothing_that_identifies_leaves_private(export, ws):
    scan(
        export / "Bodufe_H5550123" / "Bodufe.dcm",
        "H5550123",
        PatientName="Bodufe^Kalira",
        PatientBirthDate="19250607",
        StudyDate="20210304",
        InstitutionName="Zemuta Hospital",
        SeriesDescription="Lung R2 Bodufe",
        StudyInstanceUID="2.25.987654321987",
        Manufacturer="Maker",
        ManufacturerModelName="Kalira's trolley",
    )
    (export / "Bodufe.txt").write_text("report")
    ingest(export, workspace=ws)
    text = all_text(ws, private=False)
    for secret in ("Bodufe", "Kalira", "H5550123", "1925-06-07", "2021-03-04", "Zemuta", "987654321987", "export"):
        assert secret not in text
    clip = table(ws, "clips").iloc[0]
    assert (clip["age_years"], clip["site"], clip["scanner"]) == (89, "R2", "Maker")
    assert (ws / "private").stat().st_mode & 0o777 == 0o700


def test_a_second_run_reads_only_what_is_new(export, ws, in_process):
    scan(export / "one")
    (export / "notes.txt").write_text("nothing to see")
    ingest(export, workspace=ws)
    before, log = public_bytes(ws), (ws / "history/log.jsonl").read_bytes()
    in_process.clear()
    assert ingest(export, workspace=ws).unchanged == 2
    assert (public_bytes(ws), (ws / "history/log.jsonl").read_bytes(), in_process) == (before, log, [])
    scan(export / "two")
    assert ingest(export, workspace=ws).files == {"ingested": 1}
    assert in_process == ["two"]


def test_moved_or_touched_files_change_nothing(export, ws):
    scan(export / "one")
    ingest(export, workspace=ws)
    before = public_bytes(ws)
    moved = export.rename(export.with_name("moved"))
    ingest(moved, workspace=ws)
    os.utime(moved / "one", (1, 1))
    ingest(moved, workspace=ws)
    assert public_bytes(ws) == before


def test_a_mended_file_replaces_its_failure_and_an_overwritten_one_keeps_its_clip(export, ws):
    whole = scan(export / "one").read_bytes()
    (export / "one").write_bytes(whole[:-5000])
    assert not ingest(export, workspace=ws).ok
    (export / "one").write_bytes(whole)
    assert ingest(export, workspace=ws).ok
    scan(export / "one", "H999")
    ingest(export, workspace=ws)
    assert table(ws, "files")["status"].tolist() == ["ingested", "ingested"]
    assert len(table(ws, "clips")) == 2


def test_the_same_key_gives_the_same_bytes_from_any_folder_in_any_batches(export, ws, tmp_path):
    for number in range(4):
        scan(export / f"p{number % 2}/{number}", f"H{number % 2}77", StudyDate="20200101")
    ingest(export, workspace=keyed(ws))
    other, elsewhere = tmp_path / "other", shutil.copytree(export, tmp_path / "elsewhere")
    for part in ("p1", "p0"):
        ingest(elsewhere / part, workspace=other, key_file=ws / "private/key")
    assert public_bytes(other) == public_bytes(ws)
    ingest(export, workspace=tmp_path / "third")
    assert set(table(tmp_path / "third", "patients")["patient_id"]).isdisjoint(table(ws, "patients")["patient_id"])


def test_a_lost_or_wrong_key_is_an_error(export, ws):
    scan(export / "one")
    ingest(export, workspace=keyed(ws))
    (ws / "private/key").write_bytes(KEY[::-1])
    with pytest.raises(LusError, match="not the key that this workspace was made with"):
        ingest(export, workspace=ws)
    shutil.rmtree(ws / "private")
    with pytest.raises(LusError, match="is missing"):
        ingest(export, workspace=ws)


def test_ingest_never_walks_its_own_output(export):
    scan(export / "dicom/one")
    ingest(export, workspace=export)
    assert ingest(export, workspace=export).files == {}
    with pytest.raises(LusError, match="part of a workspace"):
        ingest(export / "frames", workspace=export)


def test_zip_members_and_undecodable_names_are_inputs_like_any_other(export, ws, tmp_path, in_process):
    scan(export / os.fsdecode(b"caf\xe9"))
    with zipfile.ZipFile(export / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(scan(tmp_path / "one"), "../a/one")
        archive.writestr("readme.txt", "nothing to see")
    assert ingest(export, workspace=ws).files == {"ingested": 2, "skipped": 1}
    assert ingest(export, workspace=ws).unchanged == 3


def test_a_pattern_given_later_names_the_unknown_patients(export, ws):
    for name in ("patient_007_L1", "patient_007_R2", "patient_7_L1", "stray"):
        picture(export / f"{name}.png")
    assert ingest(export, workspace=ws).unknown_patients == 4
    report = ingest(export, workspace=ws, patient_pattern=r"patient_(?P<patient>\d+)_(?P<site>\w+)")
    assert (report.patients, report.unknown_patients, report.clips) == (3, 1, 0)
    assert clip_of(ws, export / "patient_007_R2.png")["site"] == "R2"


def test_one_file_under_two_patients_links_them(export, ws):
    picture(export / "bob/own.png")
    shutil.copy(picture(export / "ann/shared.png"), export / "bob/shared.png")
    ingest(export, workspace=ws, patient_pattern="^([^/]+)/")
    assert len(table(ws, "links")) == 1


def test_repair_restores_lost_and_changed_frames(export, ws):
    scan(export / "one")
    scan(export / "two")
    ingest(export, workspace=ws)
    before = public_bytes(ws)
    first, second = sorted(ws.glob("frames/*/*_00001.png"))
    first.unlink()
    second.write_bytes(b"scribble")
    assert ingest(export, workspace=ws, repair=True).clips == 2
    assert public_bytes(ws) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "does not exist"),
        (["empty"], "no files"),
        (["empty", "--patient-pattern", "("], "not a regular expression"),
        (["empty", "--patient-pattern", "(?P<site>L1)"], "no group for the patient"),
    ],
)
def test_a_wrong_call_says_why(lus, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    result = lus("ingest", *arguments)
    assert result.code == 2
    assert message in result.err


def test_pocus_files_take_their_facts_from_the_table(export, ws):
    for name in ("good", "banned", "nobody"):
        picture(export / f"data/pocus_images/convex/{name}.png")
    (export / "data/dataset_metadata.csv").write_text(
        "Current location,Filename,Label,License,Probe,Patient ID / Name\n"
        "pocus_images/convex,good,COVID-19,CC BY 4.0,convex,7\n"
        "Not used,banned,regular,None,convex,8\n"
        "pocus_images/convex,nobody,regular,None,convex,\n"
    )
    report = merge_pocus(export, workspace=ws)
    assert (report.files, report.unknown_patients) == ({"ingested": 2, "skipped": 1}, 1)
    clip = clip_of(ws, export / "data/pocus_images/convex/good.png")
    assert (clip["source"], clip["probe"], clip["licence"]) == ("pocus", "convex", "CC BY 4.0")


def test_a_second_run_corrects_the_options_and_a_third_without_them_changes_nothing(export, ws):
    for name in ("patient_1_R1", "patient_2_R1"):
        picture(export / f"{name}.png")
    scan(export / "one")
    assert ingest(export, workspace=ws, patient_pattern=r"_(R\d)", licence="CC BY 4.0").patients == 2
    report = ingest(export, workspace=ws, patient_pattern=r"patient_(\d)", licence="none", source="south")
    assert (report.patients, report.reassigned) == (3, 3)
    assert set(map(tuple, table(ws, "clips")[["source", "licence"]].to_numpy())) == {("south", "none")}
    before = public_bytes(ws)
    ingest(export, workspace=ws)
    assert public_bytes(ws) == before


def test_a_pattern_that_matches_nothing_says_so(export, ws, lus):
    picture(export / "one.png")
    assert "matches no path" in lus("ingest", export, "-w", ws, "--patient-pattern", r"subject(\d+)x").err


def test_exported_frames_do_not_come_back_and_deleted_failures_go(export, ws):
    (export / "cut").write_bytes(scan(export / "one").read_bytes()[:-5000])
    ingest(export, workspace=ws)
    shutil.copytree(ws / "frames", export / "to_label", ignore=shutil.ignore_patterns(".*"))
    (export / "cut").unlink()
    assert ingest(export, workspace=ws).files == {"skipped": 2}
    assert sorted(table(ws, "files")["status"]) == ["ingested", "skipped", "skipped"]
