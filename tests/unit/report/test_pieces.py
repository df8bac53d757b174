"""Pieces of the report that need no run."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

from fedfair.report.charts import chart, groups
from fedfair.report.charts.figures import file_stems


def test_control_characters_never_reach_a_chart():
    assert chart.short("a\x1b[2J\x00b").isprintable()


@pytest.mark.parametrize(
    "names", [["a/b", "a b"], ["Ward", "ward"], ["北京", "上海"], ["..", "x"], ["NUL", "x" * 300]]
)
def test_file_names_are_safe_and_distinct(names):
    stems = [stem.lower() for stem in file_stems(names).values()]
    assert len(set(stems)) == len(names)
    assert all(re.fullmatch(r"\w[\w-]{0,70}", stem, re.ASCII) and stem != "nul" for stem in stems)


def test_curves_match_scikit_learn():
    random = np.random.default_rng(0)
    score = (random.integers(20, size=500) + 0.5) / 20
    label = random.random(500) < score
    counts = pd.DataFrame({"score": score, "favourable": label, "unfavourable": ~label})
    wrong, recall, precision = groups.operating_points(counts.groupby("score").sum().reset_index())
    expected = roc_curve(label, score, drop_intermediate=False)
    np.testing.assert_allclose([wrong, recall], expected[:2])
    expected = precision_recall_curve(label, score)
    np.testing.assert_allclose([precision[:0:-1], recall[:0:-1]], np.array(expected[:2])[:, :-1])
