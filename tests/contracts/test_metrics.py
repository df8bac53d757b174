"""What every registered metric must do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair.base.registry import registered
from fedfair.metrics.gaps import CORE, Metrics, load_metric
from fedfair.metrics.histogram import Predictions, ScoreHistogram
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator

SEEDS = st.integers(0, 9999)
GROUPS = 3


@pytest.fixture(scope="module", params=sorted(registered("metric")))
def metric(request):
    return load_metric(request.param)


@pytest.fixture(scope="module")
def metrics(metric):
    return Metrics([] if metric.name in CORE else [metric], metric.name)


def rows(seed, size=300):
    """Labels, of which a few are unknown, groups and margins."""
    rng = np.random.default_rng(seed)
    labels = rng.choice([-1, 0, 1], size, p=[0.1, 0.5, 0.4])
    return labels, rng.integers(GROUPS, size=(size, 1)), rng.normal(size=size) + labels - 0.5


def tabulator(metrics, labels, groups):
    return Tabulator(labels, groups, Rules(metrics, GROUPS, min_rows=1))


def gap(metrics, labels, groups, margins):
    gaps = tabulator(metrics, labels, groups).gaps(ModelOutputs(margins, margins))
    return gaps[0, metrics.names.index(metrics.leading)]


def test_it_has_words_for_the_report(metric):
    assert metric.name in registered("metric")
    assert all([metric.title, metric.short, metric.meaning, metric.rows])


@given(seed=SEEDS, cut=st.integers(1, 299))
def test_two_parties_counts_add_up_to_the_figures_of_their_rows(metrics, seed, cut):
    labels, groups, margins = rows(seed)
    parts = [
        (tabulator(metrics, labels[part], groups[part]), ModelOutputs(margins[part], margins[part]))
        for part in (slice(cut), slice(cut, None), slice(None))
    ]
    first, second, whole = (each.tally(said) for each, said in parts)
    pooled = metrics.rebinned(first + second, sum(each.histogram(said) for each, said in parts[:2]))
    np.testing.assert_array_equal(pooled.totals, whole.totals)
    np.testing.assert_allclose(pooled.rates(), whole.rates(), atol=0.003)


@given(seed=SEEDS)
def test_effects_equal_finite_differences(metric, seed):
    labels, _, margins = rows(seed, 60)
    counts = Predictions(labels, margins > 0, margins).histogram().counts
    step, places = (
        1e-3 * counts * np.random.default_rng(seed).normal(size=counts.shape),
        np.flatnonzero(counts),
    )
    for part in metric.parts:
        effects = part.effects(ScoreHistogram(counts), places)
        above, below = (part.value(ScoreHistogram(counts + sign * step)) for sign in (1, -1))
        assert effects @ step.take(places) == pytest.approx((above - below) / 2, rel=1e-3, abs=1e-8)


@given(seed=SEEDS)
def test_the_gap_is_the_widest_spread_of_its_figures(metric, metrics, seed):
    labels, groups, margins = rows(seed)
    counts = ScoreHistogram(
        tabulator(metrics, labels, groups).histogram(ModelOutputs(margins, margins))[0]
    )
    expected = max(np.ptp(part.value(counts)) for part in metric.parts)
    found = gap(metrics, labels, groups, margins)
    assert found == pytest.approx(expected, abs=0.006 * bool(metrics.scored) + 1e-12)
    assert gap(metrics, labels, (groups + 1) % GROUPS, margins) == pytest.approx(found)
    assert all((part.support(counts) <= counts.rows).all() for part in metric.parts)


def test_groups_that_are_alike_have_a_gap_of_zero_and_one_group_has_none(metrics):
    labels, groups, margins = rows(0)
    twins = np.repeat([0, 1], len(labels))[:, None]
    assert gap(metrics, np.tile(labels, 2), twins, np.tile(margins, 2)) == 0
    assert np.isnan(gap(metrics, labels, 0 * groups, margins))
