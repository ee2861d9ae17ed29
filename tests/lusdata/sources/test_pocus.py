import csv

import pytest

from lusdata.errors import LusError
from lusdata.sources.pocus import PocusFile, read_pocus

DEFAULTS = {
    "Current location": "data/pocus_images/Linear",
    "Filename": "",
    "Label": "Regular ",
    "License": "CC BY-NC -SA 4.0",
    "LinkToLicense": "https://creativecommons.org/licenses/by-nc-nd/4.0/",
    "Probe": " Convex",
    "Title": "two\r\nlines",
    "": "",
    "Patient ID / Name": "7",
}


def write_pocus(data, rows, names):
    folder = data / "pocus_videos" / "convex"
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).write_bytes(b"x")
    with (data / "dataset_metadata.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, DEFAULTS)
        writer.writeheader()
        writer.writerows(DEFAULTS | row for row in rows)
    return folder


def describe(tmp_path, *rows):
    write_pocus(tmp_path, [{"Filename": "Reg_a"} | row for row in rows], ["Reg_a.mp4"])
    (file,) = read_pocus(tmp_path)
    return file


def test_a_checkout_or_its_data_folder(tmp_path):
    folder = write_pocus(tmp_path / "data", [{"Filename": "Reg_a.1"}, {"Filename": "absent"}], ["Reg_a.1.MP4", ".keep"])
    (tmp_path / "data" / "logo.png").write_bytes(b"x")
    expected = [PocusFile(folder / "Reg_a.1.MP4", "7", "", "convex", "healthy", "CC BY-NC-SA 4.0", None)]
    assert read_pocus(tmp_path) == read_pocus(tmp_path / "data") == expected


@pytest.mark.parametrize(
    "location", ["not used", "Not used", "not_to_use", "not_to_use (local)", "not used - same as b.gif", "Do not use"]
)
def test_do_not_use_in_any_spelling_and_any_of_a_file_s_rows(tmp_path, location):
    assert "not to be used" in describe(tmp_path, {}, {"Current location": location}).skip_reason


def test_a_file_that_is_not_listed_is_skipped(tmp_path):
    assert "not listed" in describe(tmp_path, {"Filename": "other"}).skip_reason


@pytest.mark.parametrize(
    ("written", "licence"),
    [
        ("None", "none"),
        ("", "none"),
        ("CC-BY-NC-ND", "CC BY-NC-ND 4.0"),
        ("cc by 2.0", "CC BY 2.0"),
        ("COVID-19  emergency license", "COVID-19 emergency license"),
    ],
)
def test_licence(tmp_path, written, licence):
    assert describe(tmp_path, {"License": written}).licence == licence


@pytest.mark.parametrize(("written", "patient"), [("", ""), ("n/A", ""), ("7.0", "7"), ("007", "007")])
def test_patient(tmp_path, written, patient):
    assert describe(tmp_path, {"Patient ID / Name": written}).patient == patient


def test_names_match_exactly_before_they_match_loosely(tmp_path):
    rows = [{"Filename": name, "Patient ID / Name": name} for name in ("Cov_B", "Cov_b", "cov_c.mp4")]
    write_pocus(tmp_path, rows, ["Cov_b.mp4", "Cov_C.avi"])
    assert [file.patient for file in read_pocus(tmp_path)] == ["cov_c.mp4", "Cov_b"]


def test_cases_and_sets_span_ids(tmp_path):
    groups = [
        ["Reg_site_pneucase3_clip1", "Pneu_site_pneu_case03_clip5"],
        ["Vir_site_H1N1_case2_clip1"],
        ["Vir_other_case3"],
        ["Pneu_north_0409_set3_vid1", "Reg_north_0409_set3_img2"],
        ["Reg_north_1009_set3_vid1"],
    ]
    names = [name for group in groups for name in group] + ["Reg_north_1009_vid1", "Cov_onset2"]
    write_pocus(tmp_path, [{"Filename": name} for name in names], [f"{name}.avi" for name in names])
    cases = {file.path.stem: file.case for file in read_pocus(tmp_path)}
    assert [[name for name in names if cases[name] == cases[group[0]]] for group in groups] == groups
    assert cases["Reg_north_1009_vid1"] == cases["Cov_onset2"] == ""


def test_a_wrong_folder_says_what_to_name(tmp_path):
    with pytest.raises(LusError, match="Name a checkout"):
        read_pocus(tmp_path / "missing")
    write_pocus(tmp_path, [], [])
    with pytest.raises(LusError, match="no files"):
        read_pocus(tmp_path)
