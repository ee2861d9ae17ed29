import cv2

from lusdata.ingestion.job import ingest
from lusdata.workspace.cohort import usable_frames
from lusdata.workspace.workspace import Workspace
from tests.exports import clip_of, public_bytes, table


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
