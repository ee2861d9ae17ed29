import shutil

import pytest

from lusdata.ingestion import dispatch
from lusdata.ingestion.job import ingest
from lusdata.manifests import schemas
from lusdata.manifests.schemas import RUN_DATA
from lusdata.workspace.workspace import Workspace
from tests.exports import picture, scan, table
from tests.workspaces import append


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A workspace knows its files by their paths, so each test gets a fresh copy in the same place."""
    place, kept = tmp_path_factory.mktemp("stewardship"), tmp_path_factory.mktemp("kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "run_locally", lambda work, tasks, count: ((task, work(task)) for task in tasks))
        make_workspace(place / "ws", make_export(place / "export"))
    return place, shutil.copytree(place, kept, dirs_exist_ok=True)


@pytest.fixture
def export(original):
    place, kept = original
    shutil.rmtree(place)
    return shutil.copytree(kept, place) / "export"


@pytest.fixture
def ws(export, in_process):
    """With a label on every frame, and a run that used them all."""
    return export.with_name("ws")


def make_export(folder):
    scan(folder / "Bodufe/b1", "H1007", PatientName="Bodufe^Kalira", PatientBirthDate="19500102", StudyDate="20200101")
    scan(folder / "Bodufe/b2", "H1007", PatientName="Bodufe^Kalira", PatientBirthDate="19500102", StudyDate="20200101")
    scan(folder / "Zemuta/z1", "007", PatientName="Zemuta^Rofa", StudyDate="20200111")
    picture(folder / "v1.png")
    picture(folder / "v2.png")
    return folder


def make_workspace(root, export):
    ingest(export, workspace=root)
    workspace, frames = Workspace.open(root), table(root, "frames").merge(table(root, "clips"), on="clip_id")
    by = {"labeller": "a model", "labeller_kind": "model"}
    line = {"category_id": 1, "bbox": [1, 2, 3, 4], "area": 12, "segmentation": [], "iscrowd": 0}
    append(workspace, schemas.REVIEWS, [by | {"frame_id": frame_id} for frame_id in frames["frame_id"]])
    append(workspace, schemas.ANNOTATIONS, [by | line | {"id": i, "image_id": i} for i in frames["frame_id"]])
    run = workspace.folder("runs/finetune")
    (run / "data.parquet").write_bytes(RUN_DATA.encode(frames.assign(role="train", labels_sha256=None)))
    for clip_id in frames["clip_id"]:
        (run / f"{clip_id}_00000.png").write_bytes(b"a picture")
