import shutil

import cv2
import numpy as np
import pytest

from lusdata import look_up, release_clip
from lusdata.errors import LusError
from lusdata.ingestion.job import ingest
from lusdata.stewardship.forgetting import forget_patients
from lusdata.stewardship.holding import held_clips
from tests.dicoms import write_dicom
from tests.exports import all_text, scan, table, tissue

pytestmark = pytest.mark.usefixtures("in_process")


def report_screen(path, seed):
    """A page of text with a small scan in its corner."""
    screen = np.zeros((360, 480), np.uint8)
    for y in range(20, 230, 22):
        cv2.putText(screen, "Patient Bodufe Kalira, seen on ward 12 today", (8, y), 0, 0.6, 255, 1, cv2.LINE_AA)
    screen[240:, :154] = tissue(seed, 1)[0]
    return write_dicom(path, screen, region=(0, 0, 480, 360), PatientID="H1007", Manufacturer="Maker")


def test_a_held_clip_is_released_and_its_rule_frees_the_others(tmp_path, lus):
    export, ws = tmp_path / "export", tmp_path / "ws"
    report_screen(export / "one", 1)
    report_screen(export / "two", 2)
    assert lus("ingest", export, "-w", ws).code == 1
    assert not list(ws.glob("frames/*/*"))
    held = held_clips(workspace=ws)
    assert [cv2.imread(str(clip.picture)).shape[:2] for clip in held] == [(360, 480)] * 2
    assert lus("clips", "release", "one", "-w", ws).code == 2
    assert lus("clips", "release", "one", "--area", "0,240,154,360", "--save-rule", "-w", ws).code == 0
    report_screen(export / "three", 3)
    assert ingest(export, workspace=ws).ok
    assert table(ws, "files")["status"].tolist() == ["ingested"] * 3
    assert [list(area) for area in table(ws, "clips")["area_xyxy"]] == [[0, 240, 154, 360]] * 3
    assert not list(ws.glob("private/held/*"))


def test_forgetting_a_patient_takes_their_held_clips_too(tmp_path):
    export, ws = tmp_path / "export", tmp_path / "ws"
    report_screen(export / "Bodufe", 1)
    scan(export / "fine", "H1007")
    assert not ingest(export, workspace=ws).ok
    forget_patients(["H1007"], workspace=ws)
    assert ingest(export, workspace=ws).files == {"skipped": 2}
    assert not list(ws.glob("private/held/*"))
    assert "Bodufe" not in all_text(ws, private=True)


def test_a_patient_whose_only_clip_is_held_is_forgotten_and_barred(tmp_path):
    export, original = tmp_path / "export", tmp_path / "ws"
    report_screen(export / "Bodufe", 1)
    ingest(export, workspace=original)
    (held,), (person,) = held_clips(workspace=original), look_up("H1007", workspace=original)
    scan(export / "later", "H1007")
    for kind, name in {"id": "h1007", "file": "Bodufe", "pseudonym": person.patient_id}.items():
        ws = shutil.copytree(original, tmp_path / kind)
        forget_patients(name, workspace=ws)
        with pytest.raises(LusError, match="does not name one held clip"):
            release_clip(held.clip_id, area=(0, 240, 154, 360), workspace=ws)
        assert ingest(export, workspace=ws).files == {"skipped": 2}
        text = all_text(ws, private=True)
        assert [word for word in ("Bodufe", "H1007", held.clip_id[1:]) if word in text] == []
