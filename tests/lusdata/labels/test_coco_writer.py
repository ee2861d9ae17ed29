import json

from pycocotools.coco import COCO

from lusdata.labels.coco_writer import CATEGORIES, image_entry, is_unedited, result_entry, with_checksum, write_coco

CLIP = "C" + "0" * 16


def test_streamed_results_load_into_streamed_images(tmp_path):
    images = (image_entry(CLIP, index, reviewed=False) for index in range(3))
    write_coco(tmp_path / "images.json", {"info": {}, "categories": CATEGORIES, "annotations": [], "images": images})
    frame_id = image_entry(CLIP, 1)["id"]
    detection = result_entry(frame_id, [1.004, 2, 3, 4], [[1, 2], [4, 2], [4, 6]], 0.5)
    write_coco(tmp_path / "results.json", iter([detection]))
    results = COCO(tmp_path / "images.json").loadRes(str(tmp_path / "results.json"))
    (found,) = results.imgToAnns[frame_id]
    assert (len(results.imgs), found["bbox"], found["segmentation"]) == (3, [1, 2, 3, 4], [[1, 2, 4, 2, 4, 6]])


def test_the_checksum_outlasts_writing_and_shows_an_edit(tmp_path):
    write_coco(tmp_path / "a.json", with_checksum({"lus_kind": "export"}, {"categories": CATEGORIES, "images": []}))
    document = json.loads((tmp_path / "a.json").read_text())
    assert is_unedited(document, "export")
    assert not is_unedited(document, "selection")
    assert not is_unedited(document | {"images": [{}]}, "export")
