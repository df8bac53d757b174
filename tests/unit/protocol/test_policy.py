"""The rules of release."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedfair.protocol.policy import Policy, enough

FLOOR = 10


@given(st.lists(st.integers(0, 25), min_size=1, max_size=30))
def test_a_blurred_histogram_keeps_its_rows_and_their_mean(counts):
    counts = np.array([counts])
    at_a_site = Policy(None, FLOOR, {})
    found, bins = at_a_site.blurred(counts, apart=1), np.arange(counts.shape[1])
    assert found.sum() == counts.sum()
    assert abs((found - counts) @ bins) <= counts.sum() / 2
    assert (found[found > 0] >= min(FLOOR, counts.sum())).all()


def test_a_label_count_that_would_give_away_a_small_one_is_not_shareable():
    totals = np.array([[40, 40, 40, 9], [20, 3, 0, 9], [20, 37, 40, 0], [40, 40, 40, 9]])
    expected = [[1, 1, 1, 0], [1, 0, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0]]
    np.testing.assert_array_equal(enough(totals, FLOOR), expected)
