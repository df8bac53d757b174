"""FADE's probe of a representation."""

import numpy as np
import pytest

from fedfair_strategies.fade.probing import collapse, group_auc


def test_the_probe_finds_what_no_line_separates_and_nothing_in_noise():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2, 2000, 2))
    for groups, low, high in (
        ((points.prod(axis=2) > 0).astype(int), 0.95, 1),
        (rng.integers(2, size=(2, 2000)), 0.45, 0.55),
    ):
        assert low < group_auc(points[0], groups[0], points[1], groups[1], 0) <= high


def test_collapse_by_hand():
    parties = np.repeat([0, 1], 100)
    assert collapse(parties, parties, parties) == pytest.approx(0)
    assert collapse(parties, parties, np.tile([0, 1], 100)) == pytest.approx(1)
    assert np.isnan(collapse(parties, np.tile([0, 1], 100), parties))
