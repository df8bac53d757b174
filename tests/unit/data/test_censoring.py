"""Weights for the people who were lost to follow-up."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedfair.data.censoring import FollowUpTimes, censoring_weights, followed_enough


def follow_up(times, lost, groups=0, sampled=1.0):
    times = np.array(times, float)
    groups = np.broadcast_to(np.transpose(groups), (np.ndim(groups) or 1, len(times))).T
    return FollowUpTimes(times, np.array(lost, bool), groups, np.broadcast_to(sampled, times.shape))


def weights_of(*rows):
    return censoring_weights(follow_up(*rows))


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
    ample, groups = [5] * 100, [0] * 100 + [1] * 23
    none_left = follow_up([*ample, 1, *[2] * 22], [0] * 101 + [1] * 22, groups)
    two_left = follow_up([*ample, *[2] * 21, 5, 5], [0] * 100 + [1] * 21 + [0] * 2, groups)
    for rows in (none_left, two_left):
        np.testing.assert_array_equal(followed_enough(rows, 5, 10), np.equal(groups, 0))
    assert followed_enough(two_left, 5, floor=2).all()
    np.testing.assert_allclose(censoring_weights(two_left)[-2:], 11.5)
    all_had_it = follow_up([1, 2, 3], [0, 0, 0])
    assert followed_enough(all_had_it, 5, 10).all() and (censoring_weights(all_had_it) == 1).all()


@given(st.integers(0, 10**6))
def test_a_combination_with_nobody_left_keeps_its_events_and_each_group_its_size(seed):
    rng = np.random.default_rng(seed)
    groups, (event, end) = rng.integers(3, size=(600, 2)), rng.exponential([[15], [12]], (2, 600))
    end = np.where((groups == 0).all(axis=1), np.fmin(end, 3), end)
    rows = follow_up(np.fmin(event, end).clip(0, 5), (end < event) & (end < 5), groups)
    assert followed_enough(rows, 5, 10).all()
    weights = censoring_weights(rows)
    np.testing.assert_array_equal(weights > 0, ~rows.lost)
    for each in groups.T:
        np.testing.assert_allclose(np.bincount(each, weights), np.bincount(each), rtol=0.002)
