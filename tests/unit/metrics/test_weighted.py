"""A row of weight three is measured as three rows are, but counts as one person."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fedfair.analyses.quality import crowded_scores
from fedfair.analyses.quality.crowded_scores import Scores
from fedfair.metrics.bars import auroc_and_variance, spreads
from fedfair.metrics.gaps import CLINICAL, Metrics, load_metric
from fedfair.metrics.metric import Metric
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator, gap_ends, with_everyone
from fedfair.metrics.weighted import WeightedTabulator
from fedfair.protocol.policy import Policy


class Separation(Metric):
    name = "separation_gap"

    def value(self, counts):
        low, high = (counts.by_score(label) @ counts.scores for label in (0, 1))
        return high / counts.positives - low / counts.negatives


METRICS = Metrics([*map(load_metric, CLINICAL), Separation()], "auroc_gap")
RULES = Rules(METRICS, 3, 1, weighted=True)
seeds = st.integers(0, 10**6)


def drawn(seed, rows=90):
    """With ties, unknown labels and unknown groups."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(size=rows).round(1)
    labels = np.where(rng.random(rows) < 0.05, -1, rng.random(rows) < expit(log_odds))
    groups = with_everyone(rng.integers(-1, 3, (rows, 2)))
    return labels, groups, ModelOutputs(log_odds - 0.23, log_odds), rng.integers(1, 6, rows)


@given(seeds)
def test_whole_weights_give_the_figures_of_repeated_rows_and_the_people_of_plain_ones(seed):
    labels, groups, said, weights = drawn(seed)
    again = np.repeat(np.arange(len(labels)), weights)
    weighted = WeightedTabulator(labels, groups, RULES, weights.astype(float))
    repeated = Tabulator(labels[again], groups[again], RULES)
    ours, theirs = weighted.tally(said), repeated.tally(said.take(again))
    np.testing.assert_allclose([ours.hits, ours.totals], [theirs.hits, theirs.totals], atol=1e-9)
    np.testing.assert_array_equal(ours.rows, Tabulator(labels, groups, RULES).tally(said).rows)
    assert (ours.effective <= ours.rows + 1e-9).all()
    for method in ("histogram", "flagged", "smoothed"):
        found = getattr(weighted, method)(said), getattr(repeated, method)(said.take(again))
        np.testing.assert_allclose(*found, atol=1e-9)


@given(seeds)
def test_a_rows_slope_is_that_of_its_repeats_together(seed):
    labels, groups, said, weights = drawn(seed)
    again = np.repeat(np.arange(len(labels)), weights)
    weighted = WeightedTabulator(labels, groups, RULES, weights.astype(float))
    ends, anchors = gap_ends(METRICS, weighted.smoothed(said)), np.ones(len(labels), bool)
    apart = Tabulator(labels[again], groups[again], RULES).slopes(
        said.take(again), ends, anchors[again]
    )
    together = np.add.reduceat(apart, weights.cumsum() - weights, axis=-1)
    np.testing.assert_allclose(weighted.slopes(said, ends, anchors), together, atol=1e-5)


@given(seeds)
def test_counts_of_models_that_differ_on_a_few_rows_are_those_counted_afresh(seed):
    labels, groups, said, _ = drawn(seed)
    rng, near = np.random.default_rng(seed), np.arange(0, len(labels), 4)
    tabulator = WeightedTabulator(labels, groups, RULES, rng.lognormal(3, 1, len(labels)))
    decisions = np.tile(said.margins > 0, (4, 1))
    decisions[:3, near] = rng.random((3, len(near))) < 0.5
    found = tabulator.counts_of_others(said.margins, near, decisions[:3, near])
    np.testing.assert_allclose(
        found, [tabulator.counts(each - 0.5) for each in decisions], atol=1e-7
    )


@pytest.mark.parametrize("scale", [1, 0.003, 1e-5])
@pytest.mark.parametrize("route", ["plain", "secure"])
def test_crowded_weighted_scores_are_pooled_from_runs_of_ten_people(scale, route):
    rng, rules = np.random.default_rng(0), RULES._replace(groups=1)
    signals = rng.normal(size=(5, 1500))
    labels = 1 * (rng.logistic(size=signals.shape) < signals)
    weights = np.exp(signals * (2 * labels - 1) / 2) * 1e4  # which go with the scores
    policy, sites = Policy(rules, 10, {}), []
    for signal, own, weight in zip(signals, labels, weights, strict=True):
        tabulator = WeightedTabulator(own, np.zeros((len(own), 1), int), rules, weight)
        said = ModelOutputs(signal, 0.31 + scale * signal)
        sites.append(
            Scores(tabulator.histogram(said), tabulator.headcounts(said), tabulator.bars(said))
        )
    counts, people = (sum(each[at] for each in sites) for at in (0, 1))
    if route == "secure":
        sums = Scores(counts, people, sum(map(crowded_scores.summand, sites)))
        bars = crowded_scores.totalled(sums, counts, policy)
    else:
        bars = np.hstack([crowded_scores.released(each, each.counts, policy) for each in sites])
        bars = bars[:, np.argsort(bars[0], kind="stable")]
    ((_, *sides),) = spreads(counts, bars, np.ones((1, 1), bool))
    expected = roc_auc_score(labels.ravel(), signals.ravel(), sample_weight=weights.ravel())
    assert auroc_and_variance(*sides)[0] == pytest.approx(expected, abs=0.002)
    assert (bars[3] >= 10).all() and bars.shape[1] >= (scale < 1)


@given(seeds)
def test_a_blurred_histogram_keeps_its_weight_and_has_ten_people_to_a_bar(seed):
    rng = np.random.default_rng(seed)
    people = rng.poisson(0.8, (1, 60))
    counts = people * rng.lognormal(0, 1, people.shape)
    blurred = Policy(RULES, 10, {}).blurred(counts, 1, people)
    assert blurred.sum() == pytest.approx(counts.sum())
    assert np.count_nonzero(blurred) <= people.sum() // 10
    assert blurred[0] @ np.arange(60) == pytest.approx(
        counts[0] @ np.arange(60), abs=counts.sum() / 2
    )
