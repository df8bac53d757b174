"""Comparisons between two independent samples."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedfair.metrics.two_sample import discovered, holm


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=30))
def test_discoveries_are_scipys(p_values):
    adjusted = stats.false_discovery_control(p_values)
    clear = np.abs(adjusted - 0.05) > 1e-12
    assert (discovered(np.array(p_values)) == (adjusted < 0.05))[clear].all()


@given(st.lists(st.tuples(st.floats(0, 0.05), st.sampled_from([0.25, 1, 4])), max_size=20))
def test_holms_correction_passes_a_rejected_tests_share_on_to_the_rest(tests):
    left = dict(enumerate(tests))
    while rejected := [
        at
        for at, (p, weight) in left.items()
        if p / weight * sum(w for _, w in left.values()) < 0.05
    ]:
        del left[rejected[0]]
    found = holm(*np.array(tests).reshape(-1, 2).T, 0.05)
    assert list(found) == [at not in left for at in range(len(tests))]
