"""Each figure of two runs, with the interval of its change and whether that is for the better."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.metrics.two_sample import change, discovered
from fedfair.report.view import report_views
from fedfair.runs.finished import FinishedRun

FIGURES = {
    "outcome_rate": "Recorded outcome",
    "selection_rate": "Predicted positive",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "auroc": "AUROC",
    "brier": "Brier score",
    "calibration": "Calibration",
}
KEYS = ["party", "attribute", "group", "metric"]
MOVED = ("rose", "fell")
ENDS = ["value", "low", "high"]
WORSE, BETTER, NEITHER = "worse", "better", "neither"
# By figure, the sign of a change for the better. Calibration is better nearer to 0.
GOOD = dict.fromkeys(["accuracy", "sensitivity", "specificity", "ppv", "auroc"], 1) | {"brier": -1}
WATCHED = ("sensitivity", "auroc", "calibration")
# Of the error rate: for all other figures, and for these over all parties, by party and by group.
SHARES = np.array([1, 1, 2, 1])


def changes(
    first: FinishedRun, other: FinishedRun, pairs: Sequence[tuple[str, str]], attributes: list[str]
) -> pd.DataFrame:
    """For `pairs` of a model of the `first` run and one of the `other`, the leading pair first."""
    both = pd.concat(
        _levels(first, was)
        .merge(_levels(other, now), on=KEYS, suffixes=("_was", ""))
        .assign(model=now, first_model=was, leads=not at)
        for at, (was, now) in enumerate(pairs)
    )
    both = both[both["attribute"].isin(["", *attributes])].reset_index(drop=True)
    was, now = (both[[f"{each}{end}" for each in ENDS]].to_numpy(float).T for end in ("_was", ""))
    low, high, p_values = change(was, now)
    verdict = np.select([low > 0, high < 0, low <= 0], ["rose", "fell", "unclear"], "not estimable")
    found = both[["model", "first_model", *KEYS]]
    found = found.assign(before=was[0], after=now[0], change=now[0] - was[0], low=low, high=high)
    stands = _discoveries(both, p_values, np.isfinite(low)) & np.isin(verdict, MOVED)
    found = found.assign(verdict=verdict, discovery=stands)
    # Levelling down narrows a gap too, so that is for the better only where it is the goal.
    wanted = {first.manifest["metric"]: -1} if first.experiment.goal == "parity" else {}
    gain = found["change"] * found["metric"].map(GOOD | wanted).astype(float)
    nearer = found["before"].abs() - found["after"].abs()
    gain = gain.mask(found["metric"] == "calibration", nearer)
    direction = np.select([gain > 0, gain < 0], [BETTER, WORSE], NEITHER)
    return found.assign(direction=np.where(found["verdict"].isin(MOVED), direction, ""))


def levels_at(result: FinishedRun, figures: pd.DataFrame) -> Array:
    """That run's own value of each of those `changes`' figures, if it has one."""
    own = pd.concat(
        _levels(result, model).assign(model=model) for model in figures["model"].unique()
    )
    return figures[["model", *KEYS]].merge(own, "left", ["model", *KEYS])["value"].to_numpy(float)


def _discoveries(figures: pd.DataFrame, p_values: Array, tested: Array) -> Array:
    """One correction for the whole table, since the headline has every discovery.

    Most of the error rate goes to the leading model's `WATCHED` figures, so that the hundreds of
    others, which mostly follow from those, do not drown a change in one.
    """
    is_pooled = (figures["party"] == POOLED) | (POOLED not in set(figures["party"]))
    is_watched = figures["leads"] & figures["metric"].isin(WATCHED)
    kinds = np.select([~is_watched, is_pooled, figures["group"] == ""], [0, 1, 2], 3)[tested]
    weights, found = SHARES[kinds] / np.bincount(kinds)[kinds], np.zeros(len(figures), bool)
    if tested.any():
        found[tested] = discovered(p_values[tested] * weights.mean() / weights)
    return found


def _levels(result: FinishedRun, model: str) -> pd.DataFrame:
    """Each figure and gap with its interval. A run of format 1 has no intervals."""
    frames, gaps = [], list(result.manifest["metrics"])
    for at, view in enumerate(report_views(result)):
        levels = view.levels(model).reset_index().assign(group="")
        frames.append(_long(levels.assign(attribute=view.attribute), gaps))
        frames += [_long(levels.assign(attribute=""), list(FIGURES))] * (not at)
        frames.append(_long(view.table("groups", model=model), list(FIGURES)))
    return pd.concat(frames, ignore_index=True).dropna(subset="value")


def _long(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return pd.concat(
        table.reindex(columns=[*KEYS[:-1], name, f"{name}_low", f"{name}_high"])
        .set_axis([*KEYS[:-1], *ENDS], axis=1)
        .assign(metric=name)
        for name in names
    )
