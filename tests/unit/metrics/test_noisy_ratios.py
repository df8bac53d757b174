"""Intervals from noisy counts, against SciPy's, brute force and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from fedfair.metrics.noisy_ratios import Ratios, gap

HIT, COUNTED = np.array([0, 1]), np.ones(2)


def shares(counts, deviation):
    return Ratios.of_cells(np.array(counts, float), np.array(deviation**2), HIT, COUNTED)


@given(st.integers(0, 500), st.integers(1, 500))
def test_without_noise_a_shares_interval_is_wilsons(hits, misses):
    expected = binomtest(hits, hits + misses).proportion_ci(method="wilson")
    np.testing.assert_allclose(shares([misses, hits], 0).ends(), expected, atol=1e-9)


@given(st.floats(-50, 500), st.floats(-50, 500), st.floats(1, 100))
def test_an_interval_spans_every_value_that_the_counts_do_not_refute(misses, hits, deviation):
    rates, ratios = np.linspace(0, 1, 2001), shares([misses, hits], deviation)
    variance = deviation**2 * (rates**2 + (1 - rates) ** 2)
    variance += max(hits + misses, 0) * rates * (1 - rates)
    kept = (hits - rates * (hits + misses)) ** 2 <= 1.959964**2 * variance
    held = np.append(rates[kept], ratios.values())
    np.testing.assert_allclose(ratios.ends(), [held.min(), held.max()], atol=1e-3)


@pytest.mark.parametrize("deviation", [1, 10, 25, 70])
@pytest.mark.parametrize("rates", [(0.3, 0.3, 0.3), (0.15, 0.3, 0.45), (0.02, 0.9, 0.5)])
def test_a_gaps_interval_covers_however_small_a_group_is(rates, deviation):
    rng, sizes, held = np.random.default_rng(0), np.array([40, 190, 180]), []
    for _ in range(600):
        hits = rng.binomial(sizes, rates)
        counts = np.stack([sizes - hits, hits], -1) + rng.normal(0, deviation, (3, 2))
        value, low, high = gap(shares(counts[None], deviation), np.ones((1, 3), bool))
        assert low <= value <= high
        held.append(low <= np.ptp(rates) <= high)
    assert np.mean(held) >= 0.93


def test_a_gap_needs_two_groups_for_each_figure():
    ratios = shares([[[50, 50], [70, 30]]] * 2, 1)
    assert gap(ratios, np.ones((2, 2), bool))[0] == pytest.approx(0.2)
    assert np.isnan(gap(ratios, np.array([[True, True], [True, False]]))).all()
