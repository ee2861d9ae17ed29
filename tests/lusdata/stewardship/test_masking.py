import shutil

import cv2
import pytest

from lusdata import audit_workspace, exclude_clips, forget_patients, mask_clips, restore_clips, split_by_patient
from lusdata.errors import LusError
from lusdata.ingestion.job import ingest
from lusdata.workspace.cohort import usable_frames
from lusdata.workspace.workspace import Workspace
from tests.exports import clip_of, public_bytes, table
from tests.workspaces import add_clips, texture


def frames_of(ws, clip_id):
    return [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted(ws.glob(f"frames/{clip_id}/*"))]


def test_a_mask_replaces_frames_keeps_labels_and_names_the_runs(ws, export, lus):
    clip_id, labels = clip_of(ws, export / "Bodufe/b1")["clip_id"], table(ws, "annotations")
    expected = frames_of(ws, clip_id)
    result = lus("clips", "mask", clip_id, "--mask", "10,20,110,60", "-w", ws)
    assert "finetune" in result.out
    for before, after in zip(expected, frames_of(ws, clip_id), strict=True):
        assert before[20:60, 10:110].all()
        before[20:60, 10:110] = 0
        assert (before == after).all()
    assert table(ws, "annotations").equals(labels)
    assert not list(ws.glob(f"runs/*/{clip_id}*"))
    masked = public_bytes(ws)
    next(ws.glob(f"frames/{clip_id}/*")).unlink()
    ingest(export, workspace=ws, repair=True)
    assert public_bytes(ws) == masked


def test_an_excluded_clip_is_black_and_unused(ws, export, lus):
    assert lus("clips", "exclude", "b1", "-w", ws).code == 0
    clip_id = clip_of(ws, export / "Bodufe/b1")["clip_id"]
    assert [frame.max() for frame in frames_of(ws, clip_id)] == [0, 0]
    assert clip_id not in set(usable_frames(Workspace.open(ws))["clip_id"])
    assert len(table(ws, "annotations")) == len(table(ws, "frames"))


def test_a_rectangle_given_as_x_y_width_height_is_refused(ws, lus):
    result = lus("clips", "mask", "b1", "--mask", "300,200,50,20", "-w", ws)
    assert result.code == 2
    assert "top left corner" in result.err


def test_an_exclusion_is_undone_without_the_source_file(ws, export, lus):
    before = public_bytes(ws)
    shutil.rmtree(export)
    for _ in range(2):
        exclude_clips(["b1"], workspace=ws)
    assert lus("clips", "restore", "b1", "-w", ws).code == 0
    assert (public_bytes(ws), list(ws.glob("private/excluded/*"))) == (before, [])
    assert restore_clips(["b1"], workspace=ws) == ()


@pytest.mark.parametrize("mask", [(10, 20, 110, 60), (0, 0, 616, 480)])
def test_what_is_masked_while_a_clip_is_excluded_stays_erased(ws, tmp_path, mask):
    mask_clips(["b1"], [mask], workspace=shutil.copytree(ws, tmp_path / "only masked"))
    exclude_clips(["b1"], workspace=ws)
    mask_clips(["b1"], [mask], workspace=ws)
    restore_clips(["b1"], workspace=ws)
    assert public_bytes(ws) == public_bytes(tmp_path / "only masked")


def test_a_restored_duplicate_is_linked_again(tmp_path):
    same = {"frames": [texture(1), texture(2)]}
    _, (one, _) = add_clips(tmp_path, [same | {"patient_id": "P1"}, same | {"patient_id": "P2"}])
    split_by_patient(workspace=tmp_path)
    links = table(tmp_path, "links")
    exclude_clips([one], workspace=tmp_path)
    assert (len(links), len(table(tmp_path, "links"))) == (1, 0)
    restore_clips([one], workspace=tmp_path)
    assert table(tmp_path, "links").equals(links)
    assert audit_workspace(workspace=tmp_path).ok


def test_kept_frames_go_with_their_patient_and_none_are_made_up(ws):
    exclude_clips(["b1", "z1"], workspace=ws)
    forget_patients(["H1007"], workspace=ws)
    (kept,) = ws.glob("private/excluded/*")
    shutil.rmtree(kept)
    with pytest.raises(LusError, match="does not have the frames"):
        restore_clips(["z1"], workspace=ws)
