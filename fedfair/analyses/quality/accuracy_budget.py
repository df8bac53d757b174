"""Chooses each method's point of a sweep, within one accuracy budget that all methods share.

The budget starts from FedAvg's validation accuracy. That is the comparison a paper states ("within
one point of FedAvg"), and adding a method to the run then changes no other method's point.
"""

import numpy as np
import pandas as pd

REFERENCE = "fedavg"
WITHIN, OUTSIDE = "within", "outside"
FIGURES = ["validation_accuracy", "validation_gap"]
ROUNDING = 1e-9  # a stored table has ten digits, and must give the choice that the run made


def choose(points: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Judge every point against the budget, and choose one for each strategy.

    A strategy gets its narrowest gap among its points within the budget. If it has none within the
    budget, it gets its most accurate point. A tie goes to the point that is listed first.

    Args:
        points: The models that compete, with the columns `strategy`, `validation_accuracy` and
            `validation_gap`.
        tolerance: How far accuracy may fall below that of FedAvg's most accurate point. If FedAvg
            is not among the points, the most accurate point of all takes its place.

    Returns:
        The points with four more columns. `against` is the strategy that sets the budget, and
        `least_accuracy` the accuracy that it asks for. `budget` is "within" or "outside", or is
        empty if the accuracy is unknown. `chosen` is true for at most one point of a strategy, and
        for none if all of its points within the budget have an unknown gap.
    """
    points = points.astype(dict.fromkeys(FIGURES, float)).reset_index(drop=True)
    accuracy, known = points["validation_accuracy"], points.dropna(subset="validation_accuracy")
    if known.empty:
        return points.assign(against="", least_accuracy=np.nan, budget="", chosen=False)
    by_accuracy = known.sort_values("validation_accuracy", ascending=False, kind="stable")
    reference = pd.concat([by_accuracy[by_accuracy["strategy"] == REFERENCE], by_accuracy]).iloc[0]
    least = reference["validation_accuracy"] - tolerance
    within = accuracy >= least - ROUNDING
    by_gap = (
        points[within].dropna(subset="validation_gap").sort_values("validation_gap", kind="stable")
    )
    short = by_accuracy[~by_accuracy["strategy"].isin(points.loc[within, "strategy"])]
    return points.assign(
        against=reference["strategy"],
        least_accuracy=least,
        budget=np.select([within, accuracy.notna()], [WITHIN, OUTSIDE], ""),
        chosen=points.index.isin(pd.concat([by_gap, short]).drop_duplicates("strategy").index),
    )


def budget_tables(judged: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Make the tables `sweep` and `accuracy_budget` from what `choose` returned.

    `accuracy_budget` has every model. `sweep` has those for which the column `swept` is true.
    """
    swept = judged[judged["swept"].astype(bool)].reset_index(drop=True)
    return {
        "sweep": swept.drop(columns=["swept", "against", "least_accuracy"]),
        "accuracy_budget": judged.drop(columns=["swept", "setting", "value", "chosen"]),
    }
