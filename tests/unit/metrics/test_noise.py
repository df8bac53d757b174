"""The gap that a fair model would show by chance."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair.metrics.noise import noise_floor


def test_noise_floor_by_hand() -> None:
    # Two hits among 2 + 2 rows fall in one group, a gap of 1, in 2 of 6 arrangements.
    floor = noise_floor(np.array([[2, 0, 0]]), np.array([[2, 2, 0]]))
    assert floor == pytest.approx(1 / 3, abs=0.04)
    assert noise_floor(np.array([[0, 0]]), np.array([[9, 5]])) == 0
    assert math.isnan(noise_floor(np.array([[3, 1], [2, 0]]), np.array([[5, 5], [5, 0]])))


@pytest.mark.parametrize(
    ("hits", "totals"),
    [
        ([[450, 250]], [[1000, 900]]),
        ([[3, 0, 1]], [[40, 3, 12]]),
        ([[200, 30, 9, 4], [60, 5, 0, 2]], [[300, 50, 15, 10], [400, 80, 0, 12]]),
    ],
)
def test_noise_floor_matches_shuffling_rows(hits: list[list[int]], totals: list[list[int]]) -> None:
    rng = np.random.default_rng(0)
    gaps = []
    for kind_hits, kind_totals in zip(hits, totals, strict=True):
        group = np.repeat(np.arange(len(kind_totals)), kind_totals)
        predictions = np.arange(len(group)) < sum(kind_hits)
        shuffled = rng.permuted(np.tile(predictions, (3000, 1)), axis=1)
        gaps.append(np.ptp([shuffled[:, group == g].mean(axis=1) for g in set(group)], axis=0))
    floor = noise_floor(np.array(hits, dtype=float), np.array(totals, dtype=float))
    assert floor == pytest.approx(np.max(gaps, axis=0).mean(), rel=0.08)
    assert floor == noise_floor(np.array(hits), np.array(totals))


def test_fractions_of_rows_never_round_to_more_hits_than_rows():
    assert noise_floor(np.array([[10.4, 10.4]]), np.array([[10.4, 10.4]])) == 0


@given(st.lists(st.tuples(st.floats(0.01, 30), st.floats(0, 1)), min_size=2, max_size=5))
def test_any_estimated_counts_have_a_floor(groups):
    totals, rates = np.array(groups).T[:, None]
    assert 0 <= noise_floor(rates * totals, totals) <= 1
