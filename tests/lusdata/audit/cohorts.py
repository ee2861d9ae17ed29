"""A small, sound workspace, and ways to damage it as another program would."""

from datetime import date

import pandas as pd

from lusdata.audit.job import audit_workspace
from lusdata.manifests import frames, schemas
from lusdata.manifests.schemas import RUN_DATA
from tests.workspaces import add_clips

A, B, C, D = PATIENTS = ("Paaaaaaaaaaaa", "Pbbbbbbbbbbbb", "Pcccccccccccc", "Pdddddddddddd")
SUBJECT = {
    "source": "hospital",
    "identity": "header",
    "other_identifiers": [],
} | dict.fromkeys(("real_id", "issuer", "name", "sex", "institution", "study_uid", "visit_name", "case"), "")
FIRST_SUBJECT = {
    "real_id": "H482915736",
    "name": "Vukotić^Zoë",
    "birth_date": date(1957, 6, 23),
    "institution": "Kelvinmoor General Hospital",
    "study_uid": "1.2.826.0.1.3680043.8.498.7731",
    "study_date": date(2021, 3, 4),
    "other_identifiers": ["AC55120984", "Oyelaran^Tunde"],
}
BOX = {"category_id": 1, "bbox": [100, 50, 40, 300], "area": 12000, "segmentation": [], "iscrowd": 0}
PREDICTED_SHA256 = "e" * 64
_PREDICTED = {"predicted": "/clinic/tuesday/IMG73016.dcm", "duplicate": "/clinic/backup/IMG73016.dcm"}
LABELLER = {"labeller": "rater one", "labeller_kind": "human"}


def build(path):
    """One clip for each of `PATIENTS`, who are in train, val, test and pretrain. The first has a label."""
    clips = [{"patient_id": patient, "scanner": "Philips Lumify"} for patient in PATIENTS]
    clips[0] |= {"path": "/export/ward/Vukotic_4829/IMG0007.dcm", "shifted_date": date(2017, 1, 9)}
    workspace, clip_ids = add_clips(path, clips)
    subjects = [SUBJECT | {"clip_id": clip, "patient_id": one} for clip, one in zip(clip_ids, PATIENTS, strict=True)]
    splits = zip(PATIENTS, ("train", "val", "test", "pretrain"), strict=True)
    frame_id = frames.frame_id_of(clip_ids[0], 0)
    with workspace.change() as change:
        change.put(schemas.SUBJECTS, [subjects[0] | FIRST_SUBJECT, *subjects[1:]])
        change.put(schemas.SPLITS, [{"patient_id": patient, "split": split} for patient, split in splits])
        change.put(schemas.REVIEWS, [LABELLER | {"frame_id": frame_id}])
        change.put(schemas.ANNOTATIONS, [LABELLER | BOX | {"id": 1, "image_id": frame_id}])
        change.commit("test rows")


def add_predicted(workspace):
    """The rows that `lus predict` leaves for one file and a byte-identical copy of it."""
    files = [{"file_id": f"F{status}", "source_sha256": PREDICTED_SHA256, "status": status} for status in _PREDICTED]
    origin = {"member": "", "stamp": "", "options": "{}"}
    subject = {"clip_id": frames.clip_id_of(PREDICTED_SHA256), "patient_id": "Peeeeeeeeeeee", "site": "L1"}
    with workspace.change() as change:
        change.put(schemas.FILES, [file | {"size_bytes": 1} for file in files])
        change.put(schemas.ORIGINS, [file | origin | {"path": _PREDICTED[file["status"]]} for file in files])
        change.put(schemas.SUBJECTS, [SUBJECT | subject | {"real_id": "H730164259", "name": "Thorvaldsen^Ines"}])
        change.commit("test prediction")


def clip_of(workspace, patient):
    return workspace.read(schemas.CLIPS).set_index("patient_id").loc[patient, "clip_id"]


def frame_of(workspace, patient, index=0):
    return workspace.root / frames.frame_path(clip_of(workspace, patient), index)


def edit(workspace, manifest, change):
    """Rewrite a manifest with pandas, which keeps neither its types nor its metadata."""
    path = workspace.root / manifest.path
    change(pd.read_parquet(path)).to_parquet(path, index=False)


def update(workspace, manifest, where, **values):
    """Set columns, through lus, in the rows that have the values in `where`."""
    rows = manifest.records(workspace.read(manifest))
    with workspace.change() as change:
        change.write(manifest, manifest.rows(row | values if where.items() <= row.items() else row for row in rows))
        change.commit("test values")


def add_run(workspace, name, patient, role="train", labels=None):
    used = workspace.read(schemas.FRAMES).merge(workspace.read(schemas.CLIPS)).query("patient_id == @patient")
    used = used.assign(role=role, labels_sha256=[(labels or {}).get(frame_id) for frame_id in used["frame_id"]])
    (workspace.folder(f"runs/{name}") / "data.parquet").write_bytes(RUN_DATA.encode(used))


def findings(workspace):
    """The findings by check, without the one that every unsigned workspace has."""
    audit = audit_workspace(workspace=workspace)
    return {finding.check: finding for finding in audit.findings if finding.check != "pixels_unreviewed"}


def error_checks(workspace):
    return {finding.check for finding in audit_workspace(workspace=workspace).errors}
