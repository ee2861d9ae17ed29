import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lusdata.curation.splits.assign import deal


@given(st.lists(st.integers(1, 30), min_size=3, max_size=100), st.integers(0, 9))
def test_a_deal_leaves_no_bin_empty_or_further_from_its_share_than_the_largest_groups(amounts, seed):
    shares, rng = np.array([0.56, 0.3, 0.14]), np.random.default_rng(seed)
    column = np.array(amounts, float)[:, None]
    bins = deal(column, np.zeros((3, 1)), shares, weights=np.ones(1), needs=np.array([1000.0]), rng=rng)
    held = np.bincount(bins, amounts, minlength=3)
    assert held.all()
    assert np.abs(held - shares * sum(amounts)).max() <= max(amounts)
