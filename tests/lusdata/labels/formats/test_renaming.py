import cv2
import numpy as np
import pytest

from tests.lusdata.labels.making import BOX, coco, refusal
from tests.workspaces import add_clips, texture


@pytest.fixture
def clip_id(lab):
    stills = [{"patient_id": "P5", "path": f"/x/{name}", "frames": [texture(1)]} for name in ("é (1).png", "é (1).jpg")]
    return add_clips(lab.workspace, stills)[1][0]


@pytest.mark.parametrize(
    "image",
    [
        "é-1-_png.rf.ab12ab12ab12ab12ab12ab12ab12ab12.jpg",
        {"file_name": "-1-_png.rf.ab12.jpg", "extra": {"name": "é (1).png"}},
        "images/3fa91c07-é_1.png",
        "/data/upload/3/3fa91c07__%C3%A9_1.png",
    ],
)
def test_a_renamed_picture_finds_its_original(lab, clip_id, image):
    lab.clips = {"renamed": clip_id}
    lab.load(coco((image, BOX)))
    assert lab.column("image_id") == [lab.frame_id(0, "renamed")]


def test_only_roboflows_copy_may_have_other_bytes(lab):
    names = "Stíll_png.rf.ab12.jpg", "3fa91c07-Stíll.png"
    for name in names:
        lab.write(f"images/{name}", "saved anew")
    assert lab.load("0 .5 .5 .1 .5", "labels/Stíll_png.rf.ab12.txt").b_lines == 1
    with refusal("has not been ingested"):
        lab.load("0 .5 .5 .1 .5", "labels/3fa91c07-Stíll.txt")


def test_a_date_is_no_prefix_and_augmented_copies_are_not_picked_from(lab):
    with refusal("matches no ingested file"):
        lab.load(coco(("20240301-Stíll.png", BOX)))
    with refusal("labels differently"):
        lab.load(coco(("Stíll_png.rf.ab12.jpg", BOX), ("Stíll_png.rf.cd34.jpg", [700, 100, 40, 300])))


@pytest.mark.parametrize("move", [np.fliplr, np.flipud, lambda pixels: cv2.resize(pixels[40:, 50:], (616, 480))])
def test_an_augmented_picture_is_refused_and_a_brightened_one_is_not(lab, move):
    name = f"{lab.png(0).removesuffix('.png')}_png.rf.ab12"
    frame = cv2.imread(str(next(lab.workspace.root.glob(f"frames/*/{lab.png(0)}"))))
    lab.write(f"images/{name}.jpg", cv2.imencode(".jpg", move(frame))[1].tobytes())
    with refusal("no augmentation"):
        lab.load("0 .3 .5 .1 .5", f"labels/{name}.txt")
    lab.write(f"images/{name}.jpg", cv2.imencode(".jpg", frame[::2, ::2] + 40)[1].tobytes())
    assert lab.load("0 .3 .5 .1 .5", f"labels/{name}.txt").b_lines == 1
