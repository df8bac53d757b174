"""Gaps between groups, from their counts."""

import numpy as np
import pytest
import reference
from fairlearn.metrics import equal_opportunity_difference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit

from fedfair.metrics.counting import bins_of
from fedfair.metrics.gaps import CORE, Metrics
from fedfair.metrics.histogram import EDGES
from fedfair.metrics.tabulator import TEMPERATURE, ModelOutputs, Rules, Tabulator, gap_ends

SEEDS = st.integers(0, 2**32)
METRICS = Metrics()


def rows(seed, group_counts=(2, 5)):
    """Every group has both labels, where Fairlearn would make up a rate of 0."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(20, 200))
    labels, groups = rng.integers(2, size=size), rng.integers(group_counts, size=(size, 2))
    labels[:10], groups[:10] = np.arange(10) // 5, np.arange(10)[:, None] % 5 % group_counts
    return labels, groups, rng.random(size) < rng.random()


def said(margins):
    return ModelOutputs(margins, margins)


def tabulator(labels, groups, min_rows=10, min_share=0):
    rules = Rules(METRICS, 5, min_rows, min_share)
    return Tabulator(np.array(labels), np.array(groups).reshape(len(labels), -1), rules)


@settings(max_examples=15)
@given(SEEDS)
def test_gaps_equal_fairlearn(seed):
    labels, groups, predictions = rows(seed)
    found = tabulator(labels, groups, min_rows=1).gaps(said(predictions))
    for gaps, attribute in zip(found, groups.T, strict=True):
        expected = reference.gaps(labels, predictions.astype(int), attribute)
        expected["opportunity_gap"] = equal_opportunity_difference(
            labels, predictions.astype(int), sensitive_features=attribute
        )
        assert dict(zip(CORE, gaps, strict=True)) == pytest.approx(expected)


@given(SEEDS, st.integers(1, 19))
def test_tallies_add_up(seed, cut):
    labels, groups, predictions = rows(seed)
    first, second, whole = (
        tabulator(labels[part], groups[part]).tally(said(predictions[part]))
        for part in (slice(cut), slice(cut, None), slice(None))
    )
    np.testing.assert_array_equal((first + second).hits, whole.hits)
    np.testing.assert_array_equal((first + second).totals, whole.totals)


@given(SEEDS)
def test_gaps_after_flips_equal_scoring_each_model(seed):
    labels, groups, predictions = rows(seed)
    flips = np.random.default_rng(seed).random((4, len(labels))) < 0.1
    groups[-3:] = -1
    each = tabulator(labels, groups, min_rows=3)
    expected = [each.gaps(said(predictions ^ flipped)) for flipped in flips] + [
        each.gaps(said(predictions))
    ]
    near = np.flatnonzero(flips.any(axis=0))
    counts = each.counts_of_others(predictions, near, (predictions ^ flips)[:, near] > 0)
    np.testing.assert_array_equal(each.gaps_of(counts), expected)


def test_a_rate_with_no_rows_is_missing_rather_than_zero():
    gaps = tabulator([1, 0, 0, 0], [0, 0, 1, 1], min_rows=1).gaps(said(np.array([1, 1, 1, 0])))[0]
    np.testing.assert_array_equal(gaps, [0.5, np.nan, 0, np.nan])


@pytest.mark.parametrize(
    ("floors", "gap"),
    [
        ({"min_rows": 1}, 1),
        ({"min_rows": 2}, 0.5),
        ({"min_rows": 1, "min_share": 0.1}, 0.5),
        ({"min_rows": 1, "min_share": 0.09}, 1),
    ],
)
def test_small_groups_and_unknown_ones_are_left_out(floors, gap):
    groups = [0, 0, 0, 0, 1, 1, 1, 1, 2, -1]
    predictions = np.array([1, 1, 1, 1, 1, 1, 0, 0, 0, 0], bool)
    assert tabulator([0] * 10, groups, **floors).gaps(said(predictions))[0, 0] == gap


@pytest.mark.parametrize("moving_cut", [False, True])
def test_smoothed_slopes_equal_finite_differences(moving_cut):
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(2, size=90), rng.integers(3, size=(90, 1))
    margins = rng.normal(0, 0.2, 90)
    share = expit(margins / TEMPERATURE).sum()

    def smoothed(margins):
        cut = brentq(lambda c: expit((margins - c) / TEMPERATURE).sum() - share, -1, 1, xtol=1e-15)
        soft = expit((margins - cut * moving_cut) / TEMPERATURE)
        found = reference.quick_gaps(labels, soft, groups[:, 0])
        right = reference.quick_gaps(labels, np.where(labels, soft, 1 - soft), groups[:, 0])[
            "dp_gap"
        ]
        return np.array([found["dp_gap"], found["eo_gap"], right])

    expected = [(smoothed(margins + step) - smoothed(margins)) / 1e-7 for step in np.eye(90) * 1e-7]
    each = tabulator(labels, groups, min_rows=1)
    ends = gap_ends(METRICS, each.smoothed(said(margins)))
    found = each.slopes(said(margins), ends, np.ones(90, bool) if moving_cut else None)[0]
    np.testing.assert_allclose(found.T, expected, atol=1e-5)


@given(SEEDS)
def test_bins_are_those_that_a_search_finds(seed):
    near = [np.nextafter(EDGES, side) for side in (-np.inf, np.inf)]
    drawn = np.random.default_rng(seed).normal(0, 6, 500)
    values = np.concatenate([EDGES, *near, drawn, [-np.inf, np.inf, np.nan]])
    np.testing.assert_array_equal(bins_of(values, EDGES), np.searchsorted(EDGES, values))
