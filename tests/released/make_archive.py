"""Stores a tiny study with whichever lus is installed: `python -m tests.released.make_archive FOLDER ARCHIVE.tar.xz`.

Each archive beside this file was made so by its release. Everything in it is invented.
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import cv2
import numpy as np

import lusdata
import lustrain
from tests.dicoms import write_dicom

SETTINGS = {"batch_size": 4, "input_width": 96, "input_height": 64, "pyramid_channels": 16, "last_layer": 3}
SETTINGS |= {"box_head_width": 32, "mask_head_width": 8, "reviews": 1}


def scan(path, patient, day, edges):
    """Two frames of coarse blocks, which compress well, with a bright bar at each of `edges`."""
    frames = np.random.default_rng([patient, day]).integers(2, 8, (2, 20, 22), np.uint8).repeat(24, 1).repeat(28, 2) * 9
    for x in edges:
        frames[:, 100:440, x : x + 60] = 230
    header = {"PatientID": f"H70{patient}", "StudyDate": f"202003{day:02}", "StudyInstanceUID": f"2.25.{patient}0{day}"}
    return write_dicom(Path(path), frames, region=(0, 0, 616, 480), SeriesDescription="Lung L1", **header)


def make():
    images, boxes = [], []
    for patient in range(1, 9):
        scan(f"dicom/IM{patient}", patient, 1, [50 * patient])
        images.append({"id": patient, "file_name": f"IM{patient}", "frame_index": 0, "reviewed": True})
        boxes.append({"id": patient, "image_id": patient, "category_id": 1, "bbox": [50 * patient, 100, 60, 340]})
    report = np.zeros((360, 480), np.uint8)
    for y in range(20, 350, 22):
        cv2.putText(report, "A page of text, and no scan, seen on ward 12", (8, y), 0, 0.6, 255, 1)
    write_dicom(Path("dicom/report"), report, region=(0, 0, 480, 360), PatientID="H701")
    document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "B-line"}]}
    Path("labels.json").write_text(json.dumps(document))

    study = {"workspace": "study"}
    lusdata.ingest("dicom", **study)
    lusdata.import_labels("labels.json", labeller="the script", kind="model", **study)
    lusdata.forget_patients(["H708"], **study)
    lusdata.split_by_patient(pretrain_share=0, **study)
    run = lustrain.finetune(preset="demo", backbone="random", steps=120, settings=SETTINGS, device="cpu", **study)
    lustrain.evaluate(**study)
    lusdata.audit_workspace(html="audit.html", **study)
    lusdata.sign_off("audit.html", steward="the steward", **study)
    lusdata.share_workspace("share", **study)

    scan("visits/first", 1, 10, [100, 400])
    scan("visits/second", 1, 20, [250])
    scan("visits/stranger", 9, 10, [])
    Path("visits/notes.txt").write_text("no scan")
    lusdata.score_visits(lustrain.predict("visits", out="predictions", model=run, pictures=True))
    lustrain.predict("visits", out="study-predictions", **study)
    for path in ("study/private/cache/training", "visits"):
        shutil.rmtree(path)
    for path in ("audit.html", "labels.json", *run.folder.rglob("checkpoint.*"), *run.folder.rglob("events.*")):
        os.remove(path)  # noqa: PTH107


if __name__ == "__main__":
    folder, archive = (Path(argument).absolute() for argument in sys.argv[1:])
    folder.mkdir(parents=True)
    os.chdir(folder)
    make()
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(Path().iterdir()):
            tar.add(path, filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
