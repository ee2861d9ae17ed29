import cv2

from lusdata.ingestion.job import ingest
from tests.exports import table


def test_real_lung_videos_keep_their_patients_sites_and_frames(real_data, tmp_path, in_process):
    videos = sorted((real_data / "covid_blues/lus_videos").glob("*_L1.mp4"))[:3]
    report = ingest(videos, workspace=tmp_path, patient_pattern=r"patient_(\d+)_")
    expected = sum(sum(iter(cv2.VideoCapture(str(video)).grab, False)) for video in videos)
    assert (report.ok, report.patients, report.frames) == (True, 3, expected)
    assert set(table(tmp_path, "clips")["site"]) == {"L1"}


def test_files_from_real_scanners_are_ingested_or_skipped_with_a_reason(real_data, tmp_path, in_process):
    names = ("DICOMDIR", "us_header_only_no_meta_length.dcm", "esaote_6100_ybr422_uncompressed.dcm")
    report = ingest([real_data / "scanners" / name for name in names], workspace=tmp_path)
    assert report.files == {"skipped": 2, "ingested": 1}
    assert table(tmp_path, "clips")["scale"].tolist() == [1]
