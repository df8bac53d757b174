import numpy as np
import pytest
import reference
from fairlearn.metrics import equal_opportunity_difference
from hypothesis import given, settings
from hypothesis import strategies as st

from fedfair.config import Groups
from fedfair.metrics import GAPS, shareable
from fedfair_clients.scoring import Scorer

SEEDS = st.integers(0, 2**32)


def rows(seed, group_counts=(2, 5)):
    """Every group has both labels, where Fairlearn would make up a rate of 0."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(20, 200))
    labels, groups = rng.integers(2, size=size), rng.integers(group_counts, size=(size, 2))
    labels[:10], groups[:10] = np.arange(10) // 5, np.arange(10)[:, None] % 5 % group_counts
    return labels, groups, rng.random(size) < rng.random()


def scorer(labels, groups, **floors):
    return Scorer(np.array(labels), np.array(groups).reshape(len(labels), -1), 5, Groups(**floors))


@settings(max_examples=15)
@given(SEEDS)
def test_gaps_equal_fairlearn(seed):
    labels, groups, predictions = rows(seed)
    found = scorer(labels, groups, min_rows=1).gaps(predictions)
    for gaps, attribute in zip(found, groups.T, strict=True):
        expected = reference.gaps(labels, predictions.astype(int), attribute)
        expected["opportunity_gap"] = equal_opportunity_difference(
            labels, predictions.astype(int), sensitive_features=attribute
        )
        assert dict(zip(GAPS, gaps, strict=True)) == pytest.approx(expected)


@given(SEEDS, st.integers(1, 19))
def test_tallies_add_up(seed, cut):
    labels, groups, predictions = rows(seed)
    first, second, whole = (
        scorer(labels[part], groups[part]).score(predictions[part]).groups
        for part in (slice(cut), slice(cut, None), slice(None))
    )
    np.testing.assert_array_equal((first + second).hits, whole.hits)
    np.testing.assert_array_equal((first + second).totals, whole.totals)


@given(SEEDS)
def test_gaps_after_flips_equal_scoring_each_variant(seed):
    labels, groups, predictions = rows(seed)
    flips = np.random.default_rng(seed).random((4, len(labels))) < 0.1
    groups[-3:] = -1
    each = scorer(labels, groups, min_rows=3)
    expected = [each.gaps(predictions ^ flipped) for flipped in flips] + [each.gaps(predictions)]
    np.testing.assert_array_equal(
        each.gaps_of(each.counts_after_flips(predictions, 4, *np.nonzero(flips))), expected
    )


def test_a_rate_with_no_rows_is_missing_rather_than_zero():
    gaps = scorer([1, 0, 0, 0], [0, 0, 1, 1], min_rows=1).gaps(np.array([1, 1, 1, 0], bool))[0]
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
    assert scorer([0] * 10, groups, **floors).gaps(predictions)[0, 0] == gap


def test_a_label_count_that_would_give_away_a_small_one_is_not_shareable():
    totals = np.array([[40, 40, 40, 9], [20, 3, 0, 9], [20, 37, 40, 0], [40, 40, 40, 9]])
    expected = [[1, 1, 1, 0], [1, 0, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0]]
    np.testing.assert_array_equal(shareable(totals, 10), expected)
