"""Signs that a given score is being misread: backwards, in the wrong unit, or by wrong classes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fedfair.base.arrays import Array
from fedfair.config.scores import ROUNDING

BY_CHANCE = 0.005  # how seldom a sound score may fail one of these tests
BACKWARDS = 0.45  # the AUROC under which a score is more than merely useless
LEAST_EVENTS = 5
FAR_TOO_LOW = 10  # times the events that a score in per cent expects


class ScoredRows(NamedTuple):
    """Beside each score, its row's party, and its label as 1, 0 or -1 for unknown."""

    parties: Array
    labels: Array


class Backwards(NamedTuple):
    """A score that is clearly lower for those who have the outcome."""

    auroc: float
    parties: list[str]  # at which it is; none, if that is over all of them


def ranks_backwards(log_odds: Array, rows: ScoredRows) -> Backwards | None:
    """Test whether a score is lower for those who have the outcome. None if it is not.

    The Mann-Whitney test compares only rows of the same party. It is run over all parties together,
    and then at each.
    """
    codes, names = pd.factorize(rows.parties, sort=True)
    table = pd.DataFrame({"score": log_odds, "label": rows.labels, "party": codes})
    table = table[(rows.labels >= 0) & ~np.isnan(log_odds)]
    by_party = table.groupby("party")
    ranks = by_party["score"].rank() - (by_party["score"].transform("size") + 1) / 2
    terms = {"rows": 1, "cases": table["label"], "lead": ranks * table["label"], "spread": ranks**2}
    sums = pd.DataFrame(terms).groupby(table["party"]).sum().rename(lambda at: names[at])
    sums["pairs"] = sums["cases"] * (sums["rows"] - sums["cases"])
    sums = sums[sums["pairs"] > 0]
    sums["variance"] = sums["spread"] * sums["pairs"] / sums["rows"] / (sums["rows"] - 1)

    def fails(own: pd.Series, tests: int) -> bool:
        clear = own["lead"] < ndtri(BY_CHANCE / tests) * np.sqrt(own["variance"])
        return bool(clear and 0.5 + own["lead"] / own["pairs"] < BACKWARDS)

    everywhere = fails(sums.sum(), 1)
    failing = [] if everywhere else [name for name, own in sums.iterrows() if fails(own, len(sums))]
    if not (everywhere or failing):
        return None
    total = (sums.loc[failing] if failing else sums).sum()
    return Backwards(0.5 + total["lead"] / total["pairs"], failing)


def better_order(predicted: Array, labels: Array, count: int) -> list[int]:
    """Look for another numbering of the `count` predicted classes that fits the labels far better.

    Returns the true class for each predicted one, or an empty list if there is no such numbering.
    """
    from scipy.optimize import linear_sum_assignment  # which is slow to import

    known, confusion = (predicted >= 0) & (labels >= 0), np.zeros((count, count))
    np.add.at(confusion, (predicted[known].astype(int), labels[known]), 1)
    order = linear_sum_assignment(confusion, maximize=True)[1]
    (moved,) = (order != np.arange(count)).nonzero()
    gained, lost = confusion[moved, order[moved]].sum(), confusion[moved, moved].sum()
    is_clear = gained - lost > -ndtri(BY_CHANCE / count**2) * np.sqrt(gained + lost)
    return order.tolist() if is_clear and gained > 2 * lost else []


def in_mixed_units(numbers: Array, rows: ScoredRows) -> tuple[list[str], list[str]]:
    """Return the parties that seem to write risks in per cent, and those that write 0 to 1.

    Both lists are empty unless there are parties of both kinds.
    """
    if np.nanmin(numbers) < 0 or not 1 + ROUNDING < np.nanmax(numbers) <= 100:
        return [], []
    known = pd.Series(numbers, rows.parties).dropna()
    above = (known > 1 + ROUNDING).groupby(level=0).agg(["sum", "size"])
    fractional = (known % 1 > 0).groupby(level=0).any()
    large = above[above["sum"] > 1]
    if large.empty:
        return [], []
    below = 1 - large["sum"].sum() / large["size"].sum()
    small = (above["sum"] == 0) & fractional & (below ** above["size"] < BY_CHANCE / len(above))
    return (list(large.index), list(above.index[small])) if small.any() else ([], [])


def no_percentages(numbers: Array, rows: ScoredRows) -> list[str]:
    """List the parties whose scores cannot be percentages.

    None of their scores is above 1, and they have far too many events for risks of 1% or less.
    """
    table = pd.DataFrame({"score": numbers, "event": rows.labels == 1}, rows.parties).dropna()
    by_party = table.groupby(level=0)
    events, expected = by_party["event"].sum(), by_party["score"].sum() / 100
    too_low = (events >= LEAST_EVENTS) & (events > FAR_TOO_LOW * expected)
    return list(events.index[too_low & (by_party["score"].max() <= 1 + ROUNDING)])
