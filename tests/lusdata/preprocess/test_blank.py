import numpy as np
import pytest

from lusdata.preprocess.frames import is_blank
from tests.lusdata.preprocess.screens import lung


@pytest.mark.parametrize("level", [0, 16, 128, 255])
def test_a_flat_picture_is_blank_with_its_padding_and_masks(level):
    frame = np.zeros((480, 616), np.uint8)
    frame[:, 68:548] = level + np.random.default_rng(0).integers(0, 2, (480, 480)) * (1 if level < 255 else -1)
    frame[40:60, 100:300] = 0
    assert is_blank(frame)


def test_a_dark_lung_is_not_blank():
    frame = lung(1, 616, 480)[0] // 6
    frame[160:] = 0
    assert not is_blank(frame)
