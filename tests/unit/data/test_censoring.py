import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedfair.data.censoring import censoring_weights


def weights_of(times, lost, strata=0, sampled=1.0, floor=10):
    times = np.array(times, float)
    strata, sampled = (np.broadcast_to(each, times.shape) for each in (strata, sampled))
    return censoring_weights(times, np.array(lost, bool), strata, sampled, 5, floor)


def test_by_hand_each_lost_person_is_shared_among_those_who_outlast_them():
    # The event at 2 comes before the loss at 2, so it gets no share of that.
    found = weights_of([1, 2, 2, 3, 5, 5], [1, 0, 1, 0, 0, 0])
    np.testing.assert_allclose(found, [0, 1.2, 0, 1.6, 1.6, 1.6])


@given(st.integers(0, 10**6))
def test_each_groups_weighted_rate_is_kaplan_and_meiers(seed):
    rng = np.random.default_rng(seed)
    event, end = rng.geometric([[0.1], [0.12]], (2, 150))
    times, strata, sampled = np.fmin(event, end), rng.integers(2, size=150), rng.integers(1, 4, 150)
    had, lost = (event <= end) & (times <= 5), (end < event) & (times < 5)
    weights = sampled * weights_of(times.clip(0, 5), lost, strata, sampled)
    for stratum in (0, 1):
        rows = np.repeat(np.arange(150), sampled * (strata == stratum))
        curve = stats.ecdf(stats.CensoredData.right_censored(times[rows], (end < event)[rows]))
        own = weights * (strata == stratum)
        assert own.sum() == pytest.approx(len(rows))
        assert own @ had / own.sum() == pytest.approx(curve.cdf.evaluate(5))


def test_a_group_is_left_out_if_nobody_or_next_to_nobody_is_left_to_stand_for_it():
    ample, strata = [5] * 100, [0] * 100 + [1] * 23
    assert not weights_of([*ample, 1, *[2] * 22], [0] * 101 + [1] * 22, strata)[100:].any()
    two_left = [*ample, *[2] * 21, 5, 5], [0] * 100 + [1] * 21 + [0] * 2, strata
    assert not weights_of(*two_left)[100:].any()
    np.testing.assert_allclose(weights_of(*two_left, floor=2)[-2:], 11.5)
    np.testing.assert_array_equal(weights_of([1, 2, 3], [0, 0, 0]), 1)  # all had the event
