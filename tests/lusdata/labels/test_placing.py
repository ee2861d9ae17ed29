import numpy as np
import pytest

from lusdata.errors import LusError
from tests.lusdata.labels.making import BOX, coco


def test_source_pixels_are_mapped_and_cut_to_the_kept_area(lab):
    lab.load(coco(({"file_name": "scan.mp4", "frame_index": 1}, [200, 100, 40, 300], [50, 0, 150, 1000])))
    assert lab.column("image_id") == [lab.frame_id(1, "video")] * 2
    assert lab.boxes() == [[108, 0, 50, 480], [158, 50, 20, 150]]


def test_an_even_resize_is_undone_and_any_other_size_is_refused(lab):
    lab.load(coco(({"file_name": lab.png(), "width": 308, "height": 240}, np.divide(BOX, 2).tolist())))
    assert lab.boxes() == [BOX]
    with pytest.raises(LusError, match=r"616x480, which is not an even resize of its 1000x960"):
        lab.load(coco(({"file_name": "Stíll.png", "width": 616, "height": 480}, BOX)))


@pytest.mark.parametrize(("index", "message"), [(None, "which frame"), (2, "0 to 1"), (-1, "0 to 1")])
def test_a_clips_frame_is_never_guessed(lab, index, message):
    with pytest.raises(LusError, match=message):
        lab.load(coco(({"file_name": "scan.mp4", "frame_index": index}, BOX)))
