import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from lusdata.geometry import Rect
from lusdata.preprocess.frames import encode_png, fit, footprint, is_blank, place
from tests.lusdata.preprocess.screens import lung

areas = st.builds(
    lambda x, y, width, height: Rect(x, y, x + width, y + height),
    *(st.integers(0, 50),) * 2,
    *(st.integers(60, 1700),) * 2,
)


@given(areas)
def test_the_whole_area_fits_and_fills_one_direction(area):
    (x0, y0), (x1, y1) = fit(area).to_frame([area[:2], area[2:]])
    assert min(x0, y0) > -1e-6
    assert x1 <= 616 + 1e-6
    assert y1 <= 480 + 1e-6
    assert x1 - x0 == pytest.approx(616) or y1 - y0 == pytest.approx(480)


@given(areas, st.floats(0, 1), st.floats(0, 1))
def test_a_spot_lands_where_the_placement_says(area, across, down):
    placement = fit(area)
    spread = max(1.2, 1.5 / placement.scale)
    margin = 4 * spread  # A spot that the area cuts has its centre elsewhere.
    x, y = area.x0 + margin + across * (area.width - 2 * margin), area.y0 + margin + down * (area.height - 2 * margin)
    columns, rows = (np.exp(-(((np.arange(n) + 0.5 - at) / spread) ** 2) / 2) for n, at in ((area.x1, x), (area.y1, y)))
    frame = place(np.rint(250 * np.outer(rows, columns)).astype(np.uint8), area, placement).astype(float)
    centre = [np.average(np.arange(size) + 0.5, weights=frame.sum(axis)) for axis, size in ((0, 616), (1, 480))]
    assert centre == pytest.approx(placement.to_frame([x, y]), abs=0.15)


@given(areas, st.integers(0, 55), st.integers(0, 55))
def test_a_footprint_covers_every_pixel_that_its_rectangle_touches(area, x, y):
    rect = Rect(area.x0 + x, area.y0 + y, area.x0 + x + 5, area.y0 + y + 5)
    source = np.full((area.y1 + 3, area.x1 + 3), 255, np.uint8)
    source[area.slices] = 0
    source[rect.slices] = 255
    frame = place(source, area, fit(area))
    frame[footprint(rect, fit(area)).slices] = 0
    assert not frame.any()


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


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_another_reader_gets_the_same_grey_pixels(picture):
    data = encode_png(picture.T)
    Image.open(io.BytesIO(data)).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(data)), picture.T, strict=True)
