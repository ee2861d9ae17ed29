import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lusdata.simulate.stills import MOST_LINES, draw_still


@given(st.integers(0, 2**32))
def test_a_still_has_its_size_and_its_lines_lie_in_the_frame(seed):
    still = draw_still(np.random.default_rng(seed), 96, 64)
    assert (still.picture.shape, still.picture.dtype) == ((64, 96), np.uint8)
    assert len(still.lines) <= MOST_LINES
    for x0, y0, x1, y1 in (line.box_xyxy for line in still.lines):
        assert 0 <= x0 < x1 <= 616
        assert 0 <= y0 < y1 <= 480


def test_an_outline_is_brighter_than_what_lies_beside_it():
    brighter = []
    for seed in range(40):
        still = draw_still(np.random.default_rng(seed), 616, 480)
        for line in still.lines:
            if not (line.crowd or line.confluent):
                corners = np.reshape(line.polygons[0], (-1, 2)).round().astype(np.int32)
                inside = cv2.fillPoly(np.zeros((480, 616), np.uint8), [corners], 1)
                beside = cv2.dilate(inside, np.ones((1, 21), np.uint8)) > inside
                brighter.append(still.picture[inside > 0].mean() > still.picture[beside].mean())
    assert len(brighter) > 25
    assert np.mean(brighter) > 0.9
