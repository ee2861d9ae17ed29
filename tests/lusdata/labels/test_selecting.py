import errno
from collections import Counter

import numpy as np

from lusdata.disk import UNFINISHED
from lusdata.labels.importing import import_labels
from lusdata.labels.selecting import select_frames
from lusdata.manifests.schemas import FRAMES, SPLITS
from lusdata.workspace.exports import read_exports
from tests.lusdata.labels.making import BOX, coco, refusal
from tests.workspaces import add_clips, append, signed, texture


def test_frames_are_spread_over_patients_clips_and_time(tmp_path):
    blank, frozen = np.zeros((480, 616), np.uint8), texture(99)
    clips = [
        {"patient_id": "A", "frames": [texture(100 + seed) for seed in range(12)]},
        *({"patient_id": "B"} for _ in range(3)),
        {"patient_id": "C", "frames": [blank, frozen, frozen, blank]},
        {"patient_id": "C", "mode": "doppler"},
        {"patient_id": "C", "excluded": True},
        {"patient_id": "D"},
    ]
    workspace, clip_ids = add_clips(tmp_path / "ws", clips)
    with refusal("lus split"):
        select_frames(tmp_path / "a", workspace=workspace)
    splits = zip("ABCD", ("train", "val", "test", "pretrain"), strict=True)
    append(workspace, SPLITS, [{"patient_id": patient, "split": split} for patient, split in splits])
    with refusal(r"signed off, and those of 5 clips .* are unreviewed"):
        select_frames(tmp_path / "a", workspace=workspace, n=7)
    assert (list(tmp_path.glob("a")), read_exports(workspace)) == ([], [])
    selection = select_frames(tmp_path / "a", workspace=signed(workspace), n=7)
    frames = workspace.read(FRAMES).set_index("frame_id").loc[list(selection.frame_ids)]
    assert Counter(map(clip_ids.index, frames["clip_id"])) == {0: 3, 1: 1, 2: 1, 3: 1, 4: 1}
    assert sorted(frames.loc[frames["clip_id"] == clip_ids[0], "frame_index"] // 4) == [0, 1, 2]
    assert not frames["blank"].any()
    assert len(list((tmp_path / "a/images").iterdir())) == 7
    assert select_frames(tmp_path / "b", workspace=workspace, n=7).frame_ids == selection.frame_ids
    assert len({select_frames(tmp_path / str(n), workspace=workspace, n=2, seed=n).frame_ids for n in range(3)}) > 1
    assert read_exports(workspace)[0].clip_ids == sorted(clip_ids[:5])


def test_a_detectors_path_is_refused_with_the_way_to_load_it(lab, tmp_path):
    with refusal("not a loaded detector.*load_detector"):
        select_frames(tmp_path / "a", workspace=lab.workspace, detector="runs/finetune")


def test_labelled_frames_and_earlier_work_are_left_alone(lab, lus):
    lab.load(coco((lab.png(0), BOX)))
    command = ("labels", "select", "--out", lab.folder / "job", "-w", lab.workspace.root)
    assert "4 frames (all that are left)" in lus(*command).out
    assert not (lab.folder / "job/images" / lab.png(0)).exists()
    assert "someone's work" in lus(*command).err


def test_an_untouched_folder_teaches_nothing_and_a_tools_files_in_it_are_found(lab):
    folder = select_frames(lab.folder / "job", workspace=lab.workspace).folder
    result = import_labels(folder, workspace=lab.workspace)
    assert (result.changed, result.unreviewed) == (False, 5)
    box = {"label": "B-line", "shape_type": "rectangle", "points": [[200, 100], [240, 400]]}
    lab.write(f"job/images/{lab.png()[:-4]}.json", {"shapes": [box], "imagePath": lab.png()})
    assert import_labels(folder, workspace=lab.workspace).format == "labelme"
    assert lab.boxes() == [BOX]
    assert import_labels(folder, workspace=lab.workspace, empty_is_negative=True).negatives == 4


def test_a_selection_that_fails_or_is_killed_does_not_block_the_next(lab, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("lusdata.labels.exporting.write_coco", full_disk)
        with refusal("No space left.*--out"):
            select_frames(lab.folder / "job", workspace=lab.workspace, n=1)
    assert not (lab.folder / "job").exists()
    lab.write(f"job/{UNFINISHED}/images/half.png", b"")
    folder = select_frames(lab.folder / "job", workspace=lab.workspace, n=1).folder
    assert sorted(path.name for path in folder.iterdir()) == [".gitignore", "images", "labels.json"]
