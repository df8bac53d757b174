import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedfair.metrics.two_sample import against_the_rest, discovered


def standing(parties):
    rows = np.array(list(map(len, parties)))
    return against_the_rest(
        rows,
        np.array(list(map(np.mean, parties))),
        np.array([p.var(ddof=1) for p in parties]) / rows,
    )


@given(st.integers(0, 9999), st.floats(0.2, 5))
def test_two_parties_get_the_more_careful_of_welchs_and_students_statistics(seed, spread):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(0.1, spread, 500), rng.normal(0, 1, 4000)
    both = [stats.ttest_ind(first, second, equal_var=equal).statistic for equal in (False, True)]
    assert standing([first, second]).z == pytest.approx(
        min(both, key=abs) * np.array([1, -1]), rel=0.003
    )


def test_skewed_scores_of_identical_parties_seldom_accuse_anyone():
    rng, accused = np.random.default_rng(0), 0
    for _ in range(400):
        found = standing(
            [(rng.random(n) < 0.02) * rng.exponential(size=n) for n in (200, 500, 2000)]
        )
        accused += (found.discovered & (found.z < 0)).any()
    assert accused <= 0.05 * 400


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=30))
def test_discoveries_are_scipys(p_values):
    adjusted = stats.false_discovery_control(p_values)
    clear = np.abs(adjusted - 0.05) > 1e-12
    assert (discovered(np.array(p_values)) == (adjusted < 0.05))[clear].all()
