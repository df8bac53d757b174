import math
import runpy
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray
from scipy import stats

from fedfair.stats.benefit import (
    Interval,
    Moments,
    benefit_interval,
    mean_interval,
    noise_floor,
    paired_moments,
)

BENCHMARK = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "interval_coverage.py"))
Scenario = BENCHMARK["Scenario"]
Z = stats.norm.ppf(0.975)

shapes = st.tuples(st.integers(1, 4), st.integers(1, 2), st.integers(2, 5))
random_seeds = st.integers(0, 2**32 - 1)
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def random_rows(
    seed: int, seeds: int, kinds: int, groups: int, rows: int
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    rng = np.random.default_rng(seed)
    group = rng.integers(groups, size=rows)
    hit = rng.random((seeds, 2, kinds, rows)) < rng.random((2, kinds, groups))[..., group]
    return hit, np.where(rng.random((seeds, kinds, rows)) < 0.7, group, -1)


def from_counts(hits: list[list[list[int]]], rows: int, shared: bool = False) -> Moments:
    """One rate kind in which the first hits[seed][model][group] of each group's rows are hits."""
    seeds, _, groups = np.shape(hits)
    hit = (np.arange(rows) < np.array(hits)[..., None]).reshape(seeds, 2, 1, -1)
    cell = np.tile(np.repeat(np.arange(groups), rows), (seeds, 1, 1))
    if not shared:
        fold = np.repeat(np.eye(seeds, dtype=bool), groups * rows, axis=1)[:, None]
        hit, cell = np.tile(hit, seeds), np.where(fold, np.tile(cell, seeds), -1)
    return paired_moments(hit, cell, groups)


def found(interval: Interval | None) -> Interval:
    assert interval is not None
    return interval


def test_moments_by_hand() -> None:
    hit = np.array([[[[1, 1, 0, 0, 1, 1]], [[1, 0, 0, 0, 0, 1]]]], dtype=bool)
    moments = paired_moments(hit, np.array([[[0, 0, 0, 0, 1, -1]]]), groups=3)
    assert moments.hits.tolist() == [[[[2, 1, 0]], [[1, 0, 0]]]]
    assert moments.totals.tolist() == [[[4, 1, 0]]]
    # Four rows: 4 * sample covariance. One row: residuals of 1/2. Both: 1 more on the diagonal.
    expected = [[[7 / 3, 2 / 3], [2 / 3, 2]], [[1.25, -0.25], [-0.25, 1.25]], [[0, 0], [0, 0]]]
    np.testing.assert_allclose(moments.covariance[0], np.array(expected))


def test_seeds_covary_only_through_shared_rows() -> None:
    counts = [[[6, 2], [7, 1]]] * 2
    assert not from_counts(counts, 10).covariance[..., :2, 2:].any()
    shared = from_counts(counts, 10, shared=True).covariance
    np.testing.assert_allclose(shared[..., :2, 2:], shared[..., :2, :2])


@repeatable
@given(random_seeds, shapes, st.integers(0, 40), st.integers(0, 40))
def test_parties_add_as_strata(
    seed: int, shape: tuple[int, int, int], rows: int, other_rows: int
) -> None:
    groups = shape[-1]
    hit, cell = random_rows(seed, *shape, rows)
    other_hit, other_cell = random_rows(seed + 1, *shape, other_rows)
    pooled = paired_moments(hit, cell, groups) + paired_moments(other_hit, other_cell, groups)

    all_hit = np.concatenate([hit, other_hit], axis=-1)
    merged = paired_moments(all_hit, np.concatenate([cell, other_cell], axis=-1), groups)
    np.testing.assert_array_equal(pooled.hits, merged.hits)
    np.testing.assert_array_equal(pooled.totals, merged.totals)

    own_groups = np.where(other_cell < 0, -1, other_cell + groups)
    strata = paired_moments(all_hit, np.concatenate([cell, own_groups], axis=-1), 2 * groups)
    expected = strata.covariance[:, :groups] + strata.covariance[:, groups:]
    np.testing.assert_allclose(pooled.covariance, expected, atol=1e-12)


def test_single_group_parties_have_a_gap_only_when_pooled() -> None:
    hit = np.arange(100) < np.array([[80, 60], [20, 40]])[:, None, :, None, None]
    first, second = (paired_moments(hit[g], np.full((1, 1, 100), g), 2) for g in range(2))
    assert benefit_interval(first) is None
    assert found(benefit_interval(first + second)).benefit == pytest.approx(0.4)


def test_select_equals_measuring_those_kinds_alone() -> None:
    hit, cell = random_rows(0, 3, 4, 3, 200)
    selected = paired_moments(hit, cell, 3).select((3, 1))
    alone = paired_moments(hit[:, :, [3, 1]], cell[:, [3, 1]], 3)
    for field in Moments.__struct_fields__:
        np.testing.assert_array_equal(getattr(selected, field), getattr(alone, field))


def test_mismatched_input_is_refused() -> None:
    hit, cell = random_rows(0, 2, 1, 3, 50)
    with pytest.raises(ValueError, match="there are 2 groups"):
        paired_moments(hit, cell, 2)
    with pytest.raises(ValueError, match="hit has shape"):
        paired_moments(hit[..., 1:], cell, 3)
    with pytest.raises(ValueError, match="cannot pool"):
        paired_moments(hit, cell, 3) + paired_moments(hit[:1], cell[:1], 3)
    with pytest.raises(ValueError, match="one rate kind and one group"):
        mean_interval(paired_moments(hit, cell, 3))


def test_one_seed_with_clear_gaps_is_a_paired_z_interval() -> None:
    interval = found(benefit_interval(from_counts([[[800, 200], [770, 210]]], 1000)))
    # The models differ on 30 rows of one group and 10 of the other; each of 4 counts gains 1.
    error = math.sqrt((30 * 970 + 10 * 990) / 999 + 4) / 1000
    assert (interval.low, interval.high) == pytest.approx((0.04 - Z * error, 0.04 + Z * error))
    assert interval.p_value == pytest.approx(2 * stats.norm.sf(0.04 / error))
    assert interval.detectable == pytest.approx(2.8016 * error, rel=1e-4)


def test_folds_with_clear_gaps_are_a_t_interval_over_seeds() -> None:
    standalone = np.array([700, 760, 820, 690, 850])
    moments = from_counts([[[hits, 200], [700, 200]] for hits in standalone], 1000)
    interval = found(benefit_interval(moments))
    oracle = stats.ttest_1samp((standalone - 700) / 1000, 0)
    assert (interval.low, interval.high) == pytest.approx(tuple(oracle.confidence_interval()))
    assert interval.p_value == pytest.approx(oracle.pvalue)


def test_repeating_a_seed_on_the_same_rows_narrows_nothing() -> None:
    once, repeated = (
        found(benefit_interval(from_counts([[[80, 20], [70, 25]]] * seeds, 100, shared=True)))
        for seeds in (1, 10)
    )
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_gap_is_the_wider_of_two_rate_kinds() -> None:
    hits = np.array([[[[90.0, 50.0], [20.0, 10.0]], [[80.0, 70.0], [5.0, 30.0]]]])
    moments = Moments(hits, np.full((1, 2, 2), 100.0), np.tile(np.eye(2), (2, 2, 1, 1)))
    assert found(benefit_interval(moments)).benefit == pytest.approx(0.4 - 0.25)


def test_seeds_without_two_groups_do_not_count() -> None:
    hit, cell = random_rows(1, 3, 2, 3, 300)
    cell[1, 1][cell[1, 1] > 0] = -1
    without = benefit_interval(paired_moments(hit[::2], cell[::2], 3))
    with_seed = found(benefit_interval(paired_moments(hit, cell, 3)))
    assert with_seed.benefit == pytest.approx(found(without).benefit)
    assert with_seed.low == pytest.approx(found(without).low, abs=1e-3)
    assert benefit_interval(paired_moments(hit[1:2], cell[1:2], 3)) is None


@repeatable
@given(random_seeds, shapes, st.integers(0, 400))
def test_intervals_are_consistent(seed: int, shape: tuple[int, int, int], rows: int) -> None:
    hit, cell = random_rows(seed, *shape, rows)
    interval = benefit_interval(paired_moments(hit, cell, shape[-1]))
    if interval is None:
        return
    assert -1 <= interval.low <= interval.benefit <= interval.high <= 1
    assert interval.low < interval.high
    assert (interval.p_value < 0.05) == (interval.low > 0 or interval.high < 0)
    assert 0 < interval.detectable <= 1
    swapped = found(benefit_interval(paired_moments(hit[:, ::-1], cell, shape[-1])))
    assert (-swapped.high, -swapped.low) == pytest.approx((interval.low, interval.high))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("hits", "rows"), [([0, 0], 50), ([50, 50], 50), ([50, 0], 50), ([30, 10], 50), ([1, 0], 1)]
)
def test_identical_models_leave_doubt(hits: list[int], rows: int, shared: bool) -> None:
    interval = found(benefit_interval(from_counts([[hits, hits]] * 3, rows, shared)))
    assert (interval.benefit, interval.p_value) == (0, 1)
    # The rule of three: no disagreement in n rows allows a true share of 3 / n.
    distinct_rows = rows if shared else 3 * rows
    assert interval.high == -interval.low >= min(3 / distinct_rows, 1)


def test_mean_interval_by_hand() -> None:
    interval = found(mean_interval(from_counts([[[70], [80]]], 100)))
    margin = Z * math.sqrt(10 * 90 / 99 + 2) / 100
    assert (interval.low, interval.high) == pytest.approx((0.1 - margin, 0.1 + margin))
    assert found(mean_interval(from_counts([[[100], [100]]], 100))).high > 0.027
    untested = paired_moments(np.ones((2, 2, 1, 5), dtype=bool), np.full((2, 1, 5), -1), 1)
    assert mean_interval(untested) is None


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
def test_coverage(scenario: Any) -> None:
    assert BENCHMARK["measure"](scenario, 400).coverage >= 0.93


def test_two_large_groups_are_not_overcovered() -> None:
    scenario = Scenario("census-like", (0.47, 0.3), (0.5, 0.28), 1000, seed_spread=(0.04, 0.01))
    outcome = BENCHMARK["measure"](scenario, 1000)
    assert 0.93 <= outcome.coverage <= 0.975
    assert 0.4 <= outcome.called <= 0.6
