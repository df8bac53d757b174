"""The sums behind the question of who is worse served."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.special import logit

from fedfair.analyses.joining.service import BRIER, Service, SubgroupSums, row_values
from fedfair.analyses.joining.subgroups import Grouping, safe_in_a_cross_table
from fedfair.metrics.tabulator import ModelOutputs

BY_GROUP = Grouping((0,), "g", ["a", "b"], (2,))


def sums(risks, labels, groups=None, units=None, cut=0.3):
    first, second = (ModelOutputs(logit(each) - logit(cut), logit(each)) for each in risks)
    groups = np.zeros((len(labels), 1), int) if groups is None else groups
    values = row_values(first, second, labels, np.full(len(labels), cut))
    return SubgroupSums.of(BY_GROUP, values, groups, labels == 1, units)


def drawn(seed, count=200):
    rng = np.random.default_rng(seed)
    risks = rng.uniform(0.02, 0.7, (2, count))
    return risks, rng.binomial(1, risks[0]), rng.integers(-1, 2, (count, 1))


@given(st.integers(0, 999), st.integers(1, 199))
def test_parties_sums_add_up_to_those_of_all_rows(seed, size):
    risks, labels, groups = drawn(seed)
    parts = [sums(risks[:, at], labels[at], groups[at]) for at in (np.s_[:size], np.s_[size:])]
    pooled = Service.pooled([Service({"0": each}, "test", True) for each in parts]).groupings["0"]
    whole = sums(risks, labels, groups)
    np.testing.assert_array_equal(pooled.counts, whole.counts)
    np.testing.assert_allclose(pooled.changes, whole.changes)


@given(st.integers(0, 999))
def test_an_error_is_never_less_than_the_paired_one_and_copies_add_no_certainty(seed):
    risks, labels, _ = drawn(seed)
    differences = np.diff((risks - labels) ** 2, axis=0)[0]
    copied = sums(risks.repeat(5, axis=1), labels.repeat(5), units=np.arange(200).repeat(5))
    for each in (sums(risks, labels), copied):
        change, error = each.changes[0, BRIER]
        assert change == pytest.approx(differences.mean())
        assert 1 - 1e-9 <= error / stats.sem(differences) < 1.3


@pytest.mark.parametrize("expected", [1, 3, 6, 10, 14, 30])
def test_a_chance_lack_of_cases_is_no_surer_than_the_binomial_says(expected):
    """The true risk lies midway between the models', so that neither is better."""
    count = 2000
    risks = np.outer([0.5, 1.5], np.full(count, expected / count))
    for cases in range(expected):
        change, error = sums(risks, (np.arange(count) < cases) * 1).changes[0, BRIER]
        exact = stats.binom.cdf(cases, count, expected / count)
        assert stats.norm.sf(change / error) > exact / 3.5


@given(arrays(int, (4, 3, 2), elements=st.sampled_from([0, 1, 6, 10, 25, 40, 90])))
def test_no_small_count_follows_from_a_cross_table_and_its_margins(counts):
    shown = safe_in_a_cross_table(counts, np.ones((4, 3), bool), 10)
    hidden = counts * ~shown[..., None]
    assert not ((counts[shown] > 0) & (counts[shown] < 10)).any()
    # Hidden cells are whole rows or columns, and the other margin gives only their sum.
    across = 0 if (shown == shown[:, :1]).all() else 1
    rest = hidden.sum(axis=across)
    assert not shown.any() or ((rest == 0) | (rest >= 10)).all()
