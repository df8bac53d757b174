"""CelebA's partitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfair.datasets import celeba


@given(st.integers(2, 12))
def test_the_partitions_share_the_minority_as_the_paper_says(parties):
    minority = np.arange(6000) % 5 == 0

    def shares(kind, among):
        owners = pd.Series(celeba.partition(minority, kind, parties)[among])
        return owners.value_counts(normalize=True).sort_index().to_numpy()

    assert shares("skewed", minority)[: parties // 2].sum() == pytest.approx(0.8, abs=0.002)
    assert shares("concentrated", minority)[0] == pytest.approx(0.5, abs=0.002)
    for kind, among in (("iid", minority), ("skewed", ~minority), ("concentrated", ~minority)):
        np.testing.assert_allclose(shares(kind, among), 1 / parties, atol=0.002)
