"""The threshold that flags a given share of rows."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedfair.party.top import Top, WeightedTop

seeds, shares = st.integers(0, 10**6), st.floats(0.001, 0.999)


@given(seeds, shares, st.sampled_from([0, 1, 6]))
def test_whole_weights_are_cut_as_repeated_rows_are(seed, share, digits):
    rng = np.random.default_rng(seed)
    log_odds, weights = rng.normal(size=(3, 40)).round(digits), rng.integers(1, 5, 40)
    repeated = Top.of(share, weights.sum()).cut(log_odds.repeat(weights, axis=1))
    np.testing.assert_array_equal(WeightedTop.of(share, 1.0 * weights).cut(log_odds), repeated)


@given(seeds, shares)
def test_no_other_cut_flags_nearer_to_the_share_of_the_weight(seed, share):
    rng = np.random.default_rng(seed)
    log_odds, weights = rng.normal(size=50), rng.lognormal(4, 1, 50)
    weights /= weights.sum()
    cut = WeightedTop.of(share, weights).cut(log_odds)
    misses = [abs(weights[log_odds > each].sum() - share) for each in np.sort(log_odds)[:-1]]
    assert abs(weights[log_odds > cut].sum() - share) <= min(misses) + weights.min()


@given(seeds, shares)
def test_the_rows_near_the_cut_are_enough_to_find_it(seed, share):
    rng = np.random.default_rng(seed)
    margins, top = rng.normal(size=80), WeightedTop.of(share, 1.0 * rng.integers(1, 4, 80))
    others = margins + rng.uniform(-0.1, 0.1, (5, 80))
    low, high = top.neighbours(margins - 0.1)[0], top.neighbours(margins + 0.1)[1]
    (near,) = ((margins + 0.1 >= low) & (margins - 0.1 <= high)).nonzero()
    found = top.among(near, margins - 0.1 > high).cut(others[:, near])
    np.testing.assert_array_equal(found, top.cut(others))
