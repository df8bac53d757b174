"""Bars, and their table for secure sums."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fedfair.analyses.quality import crowded_scores
from fedfair.analyses.quality.crowded_scores import Scores
from fedfair.metrics.bar_sums import folded
from fedfair.metrics.bars import LAST_STEP, auroc_and_variance, bars_of, merged, spreads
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
def test_a_sum_of_tables_is_the_same_however_the_rows_are_dealt(seed, sizes):
    rng = np.random.default_rng(seed)
    sites = [
        np.array([rng.integers(4, size=n), rng.integers(1, LAST_STEP, n), rng.integers(1, 99, n)])
        for n in sizes
    ]
    np.testing.assert_array_equal(sum(folded(each, 4) for each in sites), folded(merged(sites), 4))


@pytest.mark.parametrize("scale", [0.03, 1e-3, 1e-5])
def test_many_sites_crowded_scores_are_pooled_from_their_sum(scale):
    rng, policy = np.random.default_rng(0), Policy(None, 10, {})
    signals = rng.normal(size=(50, 400)) + rng.normal(size=(50, 1))
    labels = 1 * (rng.logistic(size=signals.shape) < signals)
    sites = list(map(counted, labels, 0.31 + scale * signals))
    table = sum(crowded_scores.summand(Scores(counts, None, bars)) for counts, bars in sites)
    counts = sum(counts for counts, _ in sites)
    found = auroc(counts, crowded_scores.totalled(Scores(counts, None, table), counts, policy))
    assert found == pytest.approx(roc_auc_score(labels.ravel(), signals.ravel()), abs=0.002)
