import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_masks
from scipy.ndimage import binary_fill_holes

from lusdata.labels import shapes
from lusdata.labels.outlines import main_outline


@given(arrays(bool, (7, 9)).filter(np.any))
def test_a_masks_outline_covers_exactly_its_pixels(mask):
    mask = binary_fill_holes(mask)
    drawn = coco_masks.merge(coco_masks.frPyObjects([list(part) for part in shapes.from_mask(mask).polygons], 7, 9))
    assert drawn["counts"] == coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"]


def test_a_detectors_outline_is_that_of_its_largest_patch():
    probabilities = np.full((28, 28), 0.5, np.float32)
    assert len(main_outline(probabilities, (28, 28), 1)) == 0
    probabilities[:3, :3] = probabilities[5:25, 10:14] = 0.9
    assert sorted(main_outline(probabilities, (28, 28), 1).tolist()) == [[10, 5], [10, 24], [13, 5], [13, 24]]
