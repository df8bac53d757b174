"""The choice of each method's point, on made-up validation results."""

from math import nan

import pandas as pd
import pytest

from fedfair.analyses.quality.accuracy_budget import choose
from fedfair.report.charts.fronts import undominated

POINTS = [
    ("fedavg", 0.80, 0.20),
    ("good", 0.80, 0.15),
    ("good", 0.79, 0.05),
    ("good", 0.789, 0.01),
    ("poor", 0.70, 0.01),
    ("poor", 0.705, 0.09),
    ("personal", 0.83, 0.18),
    ("personal", 0.795, 0.10),
]


def judged(points):
    columns = ["strategy", "validation_accuracy", "validation_gap"]
    return choose(pd.DataFrame(points, columns=columns), 0.01)


def chosen(points):
    rows = judged(points).query("chosen")
    return {row.strategy: (row.validation_gap, row.budget) for row in rows.itertuples()}


def test_every_method_is_held_to_fedavgs_accuracy():
    assert chosen(POINTS) == {
        "fedavg": (0.20, "within"),
        "good": (0.05, "within"),
        "poor": (0.09, "outside"),
        "personal": (0.10, "within"),
    }
    assert judged(POINTS).least_accuracy.tolist() == pytest.approx([0.79] * len(POINTS))


def test_without_fedavg_the_most_accurate_point_sets_the_budget():
    assert set(judged(POINTS[1:]).against) == {"personal"}
    assert chosen(POINTS[1:]) == {
        "good": (0.15, "outside"),
        "poor": (0.09, "outside"),
        "personal": (0.18, "within"),
    }


def test_unknown_results_are_never_chosen():
    points = [("fedavg", nan, nan), ("a", 0.8, nan), ("a", 0.7, 0.1), ("b", 0.8, 0.2)]
    assert chosen(points) == {"b": (0.2, "within")}
    assert judged(points).budget.tolist() == ["", "within", "outside", "within"]
    assert not chosen(points[:1])


def test_a_front_keeps_ties_and_drops_a_point_that_is_only_as_good_in_one():
    gap, accuracy = pd.Series([1, 1, 1, 2, 3, 4]), pd.Series([70, 70, 69, 70, 75, 74])
    assert undominated(gap, accuracy).tolist() == [True, True, False, False, True, False]
