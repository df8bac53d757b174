"""How a party cuts its rows into batches."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedfair.party.planning import batch_bounds


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 3))
def test_batches_cover_each_epoch_and_leave_no_row_alone(rows, size, epochs):
    bounds = batch_bounds(rows, size, epochs)
    assert set(range(0, rows * epochs + 1, rows)) <= set(bounds)
    assert min(2, rows, size) <= np.diff(bounds).min() <= np.diff(bounds).max() <= size + 1
