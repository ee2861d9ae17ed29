"""Stores a tiny study with whichever lus is installed: `python -m tests.released.make_archive ARCHIVE.tar.xz`.

Each archive beside this file was made by its release's version of this script. Everything in it is invented.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np

import lusdata
import lustrain
from tests.dicoms import write_dicom

STUDY = {"workspace": "study"}
TRAINING = {"preset": "demo", "device": "cpu", **STUDY}
# Learning rates too low to change the backbone's weights, which then still compress.
PRETRAIN = {"batch_size": 4, "view_size": 48, "patch_size": 16, "cache_height": 48, "learning_rate": 1e-12}
FINETUNE = {"batch_size": 4, "input_width": 96, "input_height": 64, "pyramid_channels": 16, "last_layer": 3}
FINETUNE |= {"box_head_width": 32, "mask_head_width": 8, "reviews": 1, "backbone_rate": 1e-9, "threshold": 0.1}


def scan(path, patient, day, edges):
    """Two frames of coarse blocks, which compress well, with a bright bar at each of `edges`."""
    frames = np.random.default_rng([patient, day]).integers(2, 8, (2, 20, 22), np.uint8).repeat(24, 1).repeat(28, 2) * 9
    for x in edges:
        frames[:, 100:440, x : x + 60] = 230
    header = {"PatientID": f"H70{patient}", "StudyDate": f"202003{day:02}", "StudyInstanceUID": f"2.25.{patient}0{day}"}
    return write_dicom(Path(path), frames, region=(0, 0, 616, 480), SeriesDescription="Lung L1", **header)


def prepare():
    """Eight labelled patients, of whom two are one person and one withdraws, a held clip and a masked one."""
    images, shapes = [], []
    for patient in range(1, 9):
        scan(f"dicom/IM{patient}", patient, 1, [50 * patient])
        images.append({"id": patient, "file_name": f"IM{patient}", "frame_index": 0, "reviewed": True})
        shapes.append({"image_id": patient, "category_id": 1, "bbox": [50 * patient, 100, 60, 340]})
    shapes.append({"image_id": 1, "category_id": 2, "bbox": [400, 100, 180, 340]})
    shapes.append({"image_id": 1, "category_id": 3, "bbox": [40, 90, 540, 12]})
    page = np.zeros((360, 480), np.uint8)
    for y in range(20, 350, 22):
        cv2.putText(page, "A page of text, and no scan, seen on ward 12", (8, y), 0, 0.6, 255, 1)
    write_dicom(Path("dicom/report"), page, region=(0, 0, 480, 360), PatientID="H701")
    categories = [{"id": 1, "name": "B-line"}, {"id": 2, "name": "white lung"}, {"id": 3, "name": "pleura"}]
    Path("labels.json").write_text(json.dumps({"images": images, "annotations": shapes, "categories": categories}))
    Path("ratings.csv").write_text("file,b_line_count\n" + "".join(f"IM{n},{n % 2}\n" for n in range(1, 9)))

    Path("key").write_text("a public key, for the same split each time")
    lusdata.ingest("dicom", key_file="key", **STUDY)
    for labels in ("labels.json", "ratings.csv"):
        lusdata.import_labels(labels, labeller="the script", kind="model", **STUDY)
    lusdata.forget_patients(["H708"], **STUDY)
    lusdata.link_patients([("H706", "H707")], **STUDY)
    lusdata.mask_clips(["IM2"], [(0, 0, 28, 24)], **STUDY)
    lusdata.split_by_patient(pretrain_share=0, folds=2, **STUDY)


def train():
    import torch
    from safetensors.torch import save_file

    from lustrain.models.backbone import Backbone

    torch.manual_seed(0)
    weights = Backbone("resnet10_narrow").state_dict()
    save_file({name: w.sign() * w.std() if w.ndim == 4 else w for name, w in weights.items()}, "start.safetensors")
    lustrain.pretrain(backbone="start.safetensors", steps=2, settings=PRETRAIN, **TRAINING)
    lustrain.finetune(backbone="pretrain", steps=120, settings=FINETUNE, **TRAINING)
    lustrain.evaluate(device="cpu", **STUDY)
    lustrain.export_detector(out="detector.lus", **STUDY)


def measure():
    """A dialysis treatment. Two of its clips are ingested, and the others only predicted."""
    dialysis = lusdata.simulate_dialysis("dialysis", patients=1, sites=2, frames=3)
    files = sorted(path for path in dialysis.dicom.rglob("*") if path.is_file())
    lusdata.ingest(files[:2], **STUDY)
    lustrain.predict(dialysis.dicom, out="predictions", model="built-in", **STUDY)
    lusdata.assign_by_time(",".join(dialysis.order), **STUDY)
    predictions = lustrain.predict(dialysis.dicom, out="predictions", model="built-in", **STUDY)
    lusdata.import_labels(dialysis.counts, protocol=dialysis.order, **STUDY)
    lusdata.correct_count(7, labeller="the script", clip=predictions.clips[0].clip_id, **STUDY)
    clinical = shutil.copy(dialysis.clinical, "clinical.csv")
    lusdata.score_visits("predictions", clinical=clinical, **STUDY)
    lusdata.score_visits(clinical=clinical, **STUDY)

    scan("visits/first", 1, 10, [100, 400])
    lustrain.predict("visits", out="detections", model="detector.lus", device="cpu", pictures=True)
    assert json.loads(Path("detections/coco_results.json").read_text()), "the tests need some detections to compare"


def hand_on():
    lusdata.audit_workspace(html="audit.html", **STUDY)
    lusdata.sign_off("audit.html", steward="the steward", **STUDY)
    lusdata.select_frames("to_label", n=6, detector=lustrain.load_detector("detector.lus", device="cpu"), **STUDY)
    lusdata.share_workspace("share", **STUDY)


def make():
    prepare()
    train()
    measure()
    hand_on()
    for folder in ("study/private/cache/training", "visits", "dialysis"):
        shutil.rmtree(folder)
    for pattern in ("audit.html", "key", "labels.json", "ratings.csv", "start.*", "**/checkpoint.*", "**/events.*"):
        for path in Path().glob(pattern):
            path.unlink()


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make()
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for path in sorted(Path().iterdir()):
                tar.add(path, filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
