"""The intervals of measures and gaps."""

import math
import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import ROOT

from fedfair.metrics.gaps import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE, Metrics
from fedfair.metrics.intervals import Cells, gain_interval, gap_intervals, level_interval
from fedfair.metrics.moments import Pairing
from fedfair.metrics.tabulator import ModelOutputs, Rules, Tabulator

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "intervals" / "interval_coverage.py"))
CLINICAL = runpy.run_path(str(ROOT / "benchmarks" / "intervals" / "metric_coverage.py"))
Scenario, METRICS, Z = BENCHMARK["Scenario"], Metrics(), stats.norm.ppf(0.975)
BY_LABEL = [TRUE_POSITIVE, FALSE_POSITIVE]


def moments(decisions, groups, seeds, units, labels=None, group_count=None):
    labels = np.zeros_like(groups) if labels is None else labels
    rules = Rules(METRICS, group_count or groups.max() + 1, 1)
    pairing = Pairing(Tabulator(labels, groups[:, None], rules), seeds, units, seeds.max() + 1)
    return pairing.moments(*(ModelOutputs(each, each) for each in decisions))[0]


def from_counts(hits, rows, shared=False):
    """The first hits[seed][model][group] of each group's rows are predicted positive."""
    seed, group, row = np.indices((len(hits), len(hits[0][0]), rows)).reshape(3, -1)
    units = group * rows + row if shared else np.arange(len(row))
    return moments((row[:, None] < np.array(hits)[seed, :, group]).T, group, seed, units)[
        [SELECTION]
    ]


def interval(found):
    return gap_intervals(Cells.of(found).at(None), found.units[None] > 0, binomial=True)[0]


def test_a_figures_covariance_is_that_of_its_rows():
    decisions = np.array([[1, 1, 0, 0, 1], [1, 0, 0, 0, 0]])
    found = moments(decisions, np.zeros(5, int), np.zeros(5, int), np.arange(5))[SELECTION, 0]
    np.testing.assert_allclose(found.values(), [0.6, 0.2])
    np.testing.assert_allclose(found.covariances()[0], np.cov(decisions) / 5)


@given(st.integers(0, 9999), st.integers(1, 59))
def test_parties_moments_add_up_to_those_of_their_rows(seed, cut):
    rng = np.random.default_rng(seed)
    decisions, groups, units = (
        rng.integers(2, size=(2, 60)),
        rng.integers(3, size=60),
        np.arange(60),
    )
    first, second, whole = (
        moments(decisions[:, part], groups[part], 0 * units[part], units[part], group_count=3)
        for part in (slice(cut), slice(cut, None), slice(None))
    )
    np.testing.assert_allclose((first + second).values(), whole.values())
    np.testing.assert_allclose((first + second).covariances(), whole.covariances(), atol=1e-12)


def test_copies_of_a_row_count_once():
    rng = np.random.default_rng(0)
    decisions, groups, units = (
        rng.integers(2, size=(2, 90)),
        rng.integers(2, size=90),
        np.arange(90),
    )
    once, tenfold = (
        moments(decisions[:, rows], groups[rows], rows % 3, rows)[[SELECTION]]
        for rows in (units, units.repeat(10))
    )
    assert interval(tenfold) == pytest.approx(interval(once))
    np.testing.assert_allclose(
        *(level_interval(each, False, True) for each in (once, tenfold)), atol=0.005
    )


def test_single_group_parties_have_a_gap_only_when_pooled():
    rows = np.arange(100)
    first, second = (
        moments(rows < np.array(hits)[:, None], 0 * rows + group, 0 * rows, rows, group_count=2)[
            [SELECTION]
        ]
        for group, hits in enumerate([[80, 60], [20, 40]])
    )
    assert math.isnan(interval(first).benefit)
    assert interval(first + second).benefit == pytest.approx(0.4)


def test_one_seed_with_clear_gaps_is_a_paired_z_interval():
    found = interval(from_counts([[[800, 200], [770, 210]]], 1000))
    # The models differ on 30 rows of one group and 10 of the other; each of 4 counts gains 1.
    error = math.sqrt((30 * 970 + 10 * 990) / 999 + 4) / 1000
    assert (found.low, found.high) == pytest.approx((0.04 - Z * error, 0.04 + Z * error))
    assert found.p_value == pytest.approx(2 * stats.norm.sf(0.04 / error))
    assert found.detectable == pytest.approx(2.8016 * error, rel=1e-4)


def test_folds_with_clear_gaps_are_a_t_interval_over_seeds():
    standalone = np.array([700, 760, 820, 690, 850])
    found = interval(from_counts([[[hits, 200], [700, 200]] for hits in standalone], 1000))
    oracle = stats.ttest_1samp((standalone - 700) / 1000, 0)
    assert (found.low, found.high) == pytest.approx(tuple(oracle.confidence_interval()))
    assert found.p_value == pytest.approx(oracle.pvalue)


def test_repeating_a_seed_on_the_same_rows_narrows_nothing():
    once, repeated = (
        interval(from_counts([[[80, 20], [70, 25]]] * seeds, 100, shared=True)) for seeds in (1, 10)
    )
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_two_groups_that_change_places_are_still_paired():
    found = interval(from_counts([[[502, 500], [500, 502]]], 1000))
    assert found.benefit == pytest.approx(0) and 0.004 < found.high < 0.012


@settings(max_examples=100)
@given(
    st.integers(0, 2**32), st.integers(1, 4), st.integers(2, 5), st.integers(4, 400), st.booleans()
)
def test_intervals_are_consistent(seed, seeds, group_count, rows, by_label):
    rng = np.random.default_rng(seed)
    groups, labels, seed_of = (rng.integers(most, size=rows) for most in (group_count, 2, seeds))
    decisions = rng.random((2, rows)) < rng.random((2, 2, group_count))[:, labels, groups]
    found, swapped = (
        interval(
            moments(each, groups, seed_of, np.arange(rows), labels)[
                BY_LABEL if by_label else [SELECTION]
            ]
        )
        for each in (decisions, decisions[::-1])
    )
    if not math.isnan(found.benefit):
        assert -1 <= found.low <= found.benefit <= found.high <= 1
        assert found.benefit == found.before - found.after and found.low < found.high
        assert (found.p_value < 0.05) == (found.low > 0 or found.high < 0)
        assert 0 < found.detectable <= 1
        assert (-swapped.high, -swapped.low) == pytest.approx((found.low, found.high))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("hits", "rows"), [([0, 0], 50), ([50, 50], 50), ([50, 0], 50), ([30, 10], 50), ([1, 0], 1)]
)
def test_identical_models_leave_doubt(hits, rows, shared):
    found = interval(from_counts([[hits, hits]] * 3, rows, shared))
    assert (found.benefit, found.p_value) == (0, 1)
    # The rule of three: no disagreement in n rows allows a true share of 3 / n.
    assert found.high == -found.low >= min(3 / (rows if shared else 3 * rows), 1)


def test_a_gain_by_hand():
    found, margin = (
        gain_interval(Cells.of(from_counts([[[70], [80]]], 100))),
        Z * math.sqrt(900 / 99 + 2) / 100,
    )
    assert (found.low, found.high) == pytest.approx((0.1 - margin, 0.1 + margin))
    assert gain_interval(Cells.of(from_counts([[[100], [100]]], 100))).high > 0.027


@pytest.mark.parametrize("hits", [0, 3, 40])
def test_a_rates_interval_is_clopper_and_pearsons(hits):
    found = np.array(level_interval(from_counts([[[hits], [hits]]], 40), False, True))[:, 0, 0, 0]
    assert tuple(found) == pytest.approx(tuple(stats.binomtest(hits, 40).proportion_ci()))


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario("one gap 0", (0.6, 0.2), (0.4, 0.4), 50, split="identical"),
        Scenario("small cells", (0.7, 0.3), (0.55, 0.45), 12, seeds=3, split="overlapping"),
        Scenario("sign flips", (0.4, 0.4), (0.45, 0.35), 300, seed_spread=(0.15, 0.01)),
        Scenario("tied groups", [0.5] * 9, [0.8, 0.2] + [0.5] * 7, 20),
        Scenario("equalized odds", ((0.8, 0.6), (0.4, 0.2)), ((0.8, 0.6), (0.2, 0.2)), 40, seeds=2),
    ],
    ids=lambda scenario: scenario.name,
)
def test_coverage(scenario):
    found = BENCHMARK["measure"](scenario, 200)
    assert min(found.coverage, found.own_coverage, 1 - found.changed) >= 0.93


def test_two_large_groups_are_not_overcovered():
    scenario = Scenario("census-like", (0.47, 0.3), (0.5, 0.28), 1000, seed_spread=(0.04, 0.01))
    outcome = BENCHMARK["measure"](scenario, 400)
    assert 0.93 <= outcome.coverage <= 0.98
    assert 0.4 <= outcome.called <= 0.6


def test_the_clinical_measures_intervals_cover_on_a_rare_outcome():
    found = CLINICAL["measure"](
        CLINICAL["Scenario"]("rare", -3, (600, 400)), 120, truth_rows=200_000
    )
    assert len(found) == 13 and min(found.values()) >= 0.9


@given(seed=st.integers(0, 999), binomial=st.booleans(), measures=st.sampled_from([1, 2]))
def test_a_gaps_interval_does_not_depend_on_the_others_that_are_judged_with_it(
    seed, binomial, measures
):
    rng, rows = np.random.default_rng(seed), np.arange(240)
    draws = [(rng.random((2, 240)) - 0.5, rng.integers(3, size=240)) for _ in range(4)]
    cases = [
        moments(*each, rows % 3, rows % 100, rows % 2, 3)[BY_LABEL[:measures]] for each in draws
    ]
    cells = Cells(*map(np.array, zip(*map(Cells.of, cases), strict=True)))
    present = rng.random(cells.values.shape) < 0.8
    alone = [gap_intervals(cells.at([at]), present[[at]], binomial)[0] for at in range(4)]
    np.testing.assert_allclose(gap_intervals(cells, present, binomial), alone, atol=1e-12)
