"""Bars, and their table for secure sums."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fedfair.analyses import crowded_scores
from fedfair.metrics.bar_sums import as_table, from_table
from fedfair.metrics.bars import LAST_STEP, auroc_and_variance, bars_of, merged, spreads
from fedfair.metrics.gaps import Metrics
from fedfair.metrics.histogram import Predictions
from fedfair.protocol.policy import Policy

SEEDS = st.integers(0, 9999)


def counted(labels, log_odds):
    """One group's histogram and bars."""
    counts = Predictions(labels, log_odds > 0, log_odds).histogram().counts[None, None]
    return counts, bars_of(log_odds, labels, np.zeros((len(labels), 1), int), 1)


def auroc(counts, bars):
    ((_, *sides),) = spreads(counts, bars, np.ones((1, 1), bool))
    return auroc_and_variance(*sides)[0]


@given(
    seed=SEEDS,
    centre=st.sampled_from([0, -0.6, 3.3, -8, 8, -20]),
    scale=st.sampled_from([5, 1, 0.02, 1e-3, 1e-4]),
    shape=st.sampled_from([np.positive, np.exp, np.round, np.sign]),
    sizes=st.lists(st.integers(5, 400), min_size=1, max_size=5),
)
def test_parties_bars_pool_to_scikit_learns_auroc(seed, centre, scale, shape, sizes):
    rng = np.random.default_rng(seed)
    signals = [rng.normal(rng.normal(), size=size) for size in (60, *sizes)]
    labels = [1 * (rng.logistic(size=len(each)) < each) for each in signals]
    log_odds = [centre + scale * shape(each) for each in signals]
    counts, bars = zip(*map(counted, labels, log_odds), strict=True)
    expected = roc_auc_score(np.concatenate(labels), np.concatenate(log_odds))
    assert auroc(sum(counts), merged(bars)) == pytest.approx(expected, abs=0.002)


@given(seed=SEEDS, sizes=st.lists(st.integers(0, 200), min_size=1, max_size=4))
def test_a_sum_of_tables_gives_back_every_sites_bars(seed, sizes):
    rng = np.random.default_rng(seed)
    middles = rng.integers(1, LAST_STEP, 300)
    sites = [
        np.array([rng.integers(4, size=n), rng.choice(middles, n), rng.integers(10, 9999, n)])
        for n in sizes
    ]
    total = sum(as_table(each, 3600) for each in sites)
    np.testing.assert_array_equal(from_table(total), merged(sites))


def test_more_sites_than_the_fine_table_holds_are_pooled_from_the_rough_one():
    rng, policy = np.random.default_rng(0), Policy(Metrics(), 10)
    signals = rng.normal(size=(20, 2000)) + rng.normal(size=(20, 1))
    labels = 1 * (rng.logistic(size=signals.shape) < signals)
    sites = list(map(counted, labels, 0.31 + 1e-3 * signals))
    table = sum(crowded_scores.summand(bars, counts, policy) for counts, bars in sites)
    assert not from_table(table[:, : crowded_scores.FINE[1]]).size
    counts = sum(counts for counts, _ in sites)
    expected = roc_auc_score(labels.ravel(), signals.ravel())
    assert auroc(counts, crowded_scores.totalled(table, counts)) == pytest.approx(
        expected, abs=5e-3
    )
