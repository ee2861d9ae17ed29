from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lusdata.simulate.anatomy import MAX_B_LINES, draw_anatomy
from lusdata.simulate.probe import draw_probe
from lusdata.simulate.screen import SCANNERS


@given(st.integers(0, 10**6), st.sampled_from(SCANNERS), st.booleans(), st.integers(0, MAX_B_LINES), st.floats(0, 5))
def test_b_lines_stay_apart_between_the_ribs_and_on_the_screen(seed, scanner, convex, b_lines, time_s):
    rng = np.random.default_rng(seed)
    anatomy = draw_anatomy(rng, draw_probe(rng, scanner.area, convex=convex), wall_mm=22, b_lines=b_lines)
    edges = [
        line.across + anatomy.slid(time_s) + side * line.half_width for line in anatomy.b_lines for side in (-1, 1)
    ]
    assert all(right - left > 0.05 for left, right in pairwise([anatomy.window[0], *edges, anatomy.window[1]]))
    outlines = anatomy.outlines(time_s)
    assert len(outlines) == b_lines
    for outline in outlines:
        assert (outline > scanner.area[:2]).all()
        assert (outline < scanner.area[2:]).all()
