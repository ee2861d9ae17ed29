import json
from collections import Counter

import numpy as np
import pytest

from lusdata.errors import LusError
from lusdata.labels.exporting import export_labels
from lusdata.labels.importing import import_labels
from lusdata.labels.selecting import Guess, select_frames
from lusdata.manifests.schemas import FRAMES, REVIEWS, SPLITS
from lusdata.workspace.exports import read_exports
from tests.lusdata.labels.making import BOX, coco
from tests.workspaces import add_clips, append, texture


def guess(frames):
    slanted = (np.abs(np.subtract.outer(np.arange(28), np.arange(28))) < 9).astype(np.float32)
    lines = [Guess((100.6, 50.7, 140.4, 400.3), 0.9), Guess((300.9, 60.2, 380.8, 500), 0.8, slanted)]
    return [[*lines, Guess((700, 0, 720, 90), 0.7)] for _ in frames]


def through_a_tool(path):
    """Renumbered, with only COCO's own fields and whole pixels."""
    document = json.loads(path.read_text())
    pictures = {image["id"]: [image["file_name"]] for image in document["images"]}
    for shape in document["annotations"]:
        outline = [[int(value) for value in part] for part in shape["segmentation"]]
        pictures[shape["image_id"]].append({"bbox": [int(value) for value in shape["bbox"]], "segmentation": outline})
    return coco(*pictures.values())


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
    with pytest.raises(LusError, match="lus split"):
        select_frames(tmp_path / "a", workspace=workspace)
    splits = zip("ABCD", ("train", "val", "test", "pretrain"), strict=True)
    append(workspace, SPLITS, [{"patient_id": patient, "split": split} for patient, split in splits])
    selection = select_frames(tmp_path / "a", workspace=workspace, n=7)
    frames = workspace.read(FRAMES).set_index("frame_id").loc[list(selection.frame_ids)]
    assert Counter(map(clip_ids.index, frames["clip_id"])) == {0: 3, 1: 1, 2: 1, 3: 1, 4: 1}
    assert sorted(frames.loc[frames["clip_id"] == clip_ids[0], "frame_index"] // 4) == [0, 1, 2]
    assert not frames["blank"].any()
    assert len(list((tmp_path / "a/images").iterdir())) == 7
    assert select_frames(tmp_path / "b", workspace=workspace, n=7).frame_ids == selection.frame_ids
    assert len({select_frames(tmp_path / str(n), workspace=workspace, n=2, seed=n).frame_ids for n in range(3)}) > 1
    assert read_exports(workspace)[0].clip_ids == sorted(clip_ids[:5])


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


def test_only_training_patients_get_guesses_and_they_train_nothing_yet(lab):
    selection = select_frames(lab.folder / "job", workspace=lab.workspace, guess=guess)
    assert selection.frame_ids == select_frames(lab.folder / "plain", workspace=lab.workspace).frame_ids
    guesses = json.loads((selection.folder / "labels.json").read_text())["annotations"]
    assert Counter(shape["image_id"] for shape in guesses) == {lab.frame_id(0): 2, lab.frame_id(1): 2}
    assert 6 <= len(guesses[1]["segmentation"][0]) <= 24
    assert lab.workspace.read(REVIEWS).empty


def test_unedited_guesses_stay_model_labelled_after_a_tool_has_rounded_them(lab):
    select_frames(lab.folder / "job", workspace=lab.workspace, guess=guess, model="net")
    document = through_a_tool(lab.folder / "job/labels.json")
    assert lab.load(document).labellers == (("net", "model"),)
    assert not import_labels(lab.folder / "job", workspace=lab.workspace).changed
    document["annotations"][0]["bbox"][0] += 5
    result = lab.load(document, labeller="ann", kind="human")
    assert (result.labellers, result.unedited_guesses) == ((("ann", "human"), ("ann", "model")), 3)
    rows = zip(*map(lab.column, ("labeller", "labeller_kind", "guessed_by")), strict=True)
    assert Counter(rows) == {("net", "model", None): 4, ("ann", "model", "net"): 3, ("ann", "human", None): 1}
    assert not lab.load(document, labeller="ann").changed
    out = export_labels(lab.folder / "out.json", workspace=lab.workspace).path
    assert not import_labels(out, workspace=lab.workspace).changed


def test_edits_count_even_where_a_tool_keeps_our_fields(lab):
    select_frames(lab.folder / "job", workspace=lab.workspace, guess=guess, model="net")
    document = json.loads((lab.folder / "job/labels.json").read_text())
    document["annotations"][1]["segmentation"][0] += [305, 300]
    del document["annotations"][2]
    result = lab.load(document, labeller="ann", kind="human")
    assert result.labellers == (("ann", "human"),)
    assert Counter(lab.column("labeller_kind")) == {"model": 2, "human": 1}
