"""Finds the rows of a later table that a run has already seen, so that they are not tested again.

Rows are matched by their fingerprints. Different people can have identical rows, so matches count
only if there are more than chance explains.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fedfair.base.arrays import Array
from fedfair.data.columns.repeats import LEAST_DIFFERING, MOST_DIFFERING
from fedfair.data.fingerprints import NOBODY, Fingerprints
from fedfair.errors import InputError

FINE = 0.01  # rows hardly coincide by chance if no more than this share has a twin
CORRECTED = 0.005  # a cumulative extract may lack this share of the last one's rows
EDITED = 0.1  # the labels or groups that may differ, as a share of those that would by chance
SHIFTS = 25  # the longest pattern of labels that is known for one
DEVIATIONS, UNLIKELY = 4, 1e-3  # beyond which chance does not explain the rows that match


class Overlap(NamedTuple):
    """How many of the run's rows a table has again, beside what chance gives among new people."""

    repeated: Array  # marks as many rows of each kind as the run had
    surplus: float  # the rows that it has again beyond chance
    variance: float  # of that, by chance
    is_real: bool | None  # or else they are new people who look alike. None if nothing tells.


class Recognised(NamedTuple):
    """Which rows of each party a run has seen, as a boolean array for each party.

    `is_estimate` is true if different people have identical rows, so that the marks may be on the
    wrong ones.
    """

    seen: dict[str, Array]
    is_estimate: bool


def recognised(
    new: Mapping[str, Fingerprints],
    old: Mapping[str, Fingerprints],
    spelled: Mapping[str, str | None],
    may_repeat_rows: bool = True,
) -> Recognised:
    """Mark the `new` rows that the `old` table had, or whose person it had.

    Args:
        new: The later table's fingerprints, by party.
        old: The run's fingerprints, by party.
        spelled: Each new party's name in the old table, or None if it had no such party.
        may_repeat_rows: False if the table is of another period. Its rows then cannot repeat the
            old ones, though its people may return.
    """
    rows, trained = _as_table(new), _as_table(old)
    rows["party"] = rows["party"].map(spelled).fillna("")
    seen, is_estimate = _same_people(rows, trained), False
    if may_repeat_rows:
        twins, first = trained["rows"].duplicated(keep=False).mean(), _same_beginning(rows, trained)
        seen |= first
        is_estimate = twins > FINE and not seen.any()
        if twins:
            seen |= _same_rows(rows[~rows["party"].isin(rows["party"][first])], trained, seen)
        if twins <= FINE:
            seen[~seen] = _same_inputs(rows[~seen], trained, twins)
    ends = np.cumsum([len(each.rows) for each in new.values()])
    return Recognised(dict(zip(new, np.split(seen, ends[:-1]), strict=True)), is_estimate)


def _as_table(parties: Mapping[str, Fingerprints]) -> pd.DataFrame:
    fields = "rows", "people", "labels", "groups"
    table = {name: np.concatenate([getattr(e, name) for e in parties.values()]) for name in fields}
    owners = np.repeat(np.array(list(parties), object), [len(e.rows) for e in parties.values()])
    kinds = table["rows"] + table["labels"].astype(np.uint64)
    return pd.DataFrame(table).assign(party=owners, kind=kinds)


def _same_people(rows: pd.DataFrame, trained: pd.DataFrame) -> Array:
    """By their keys: at the same party, and then at any other.

    Each extract, or each party, may number its people anew. Their groups then disagree.
    """
    seen, left = np.zeros(len(rows), bool), rows[rows["people"] != NOBODY].reset_index()
    for keys in (["party", "people"], ["people"]):
        pairs = left.merge(trained.drop_duplicates(keys), on=keys, suffixes=("", "_then"))
        for _, own in pairs.groupby("party"):
            now, then = (own[n].value_counts(normalize=True) for n in ("groups", "groups_then"))
            by_chance = 1 - now.mul(then, fill_value=0).sum()
            seen[own["index"]] = (own["groups"] != own["groups_then"]).mean() <= (
                MOST_DIFFERING * by_chance
            )
        left = left[~left["index"].isin(pairs["index"])]
    return seen


def _same_beginning(rows: pd.DataFrame, trained: pd.DataFrame) -> Array:
    """A party's first rows, if their labels and groups come in the run's very order.

    That finds an extract which was added to, even if its inputs were rounded or edited.
    """
    seen, by_party = np.zeros(len(rows), bool), dict(iter(trained.groupby("party")))
    for party, own in rows.groupby("party"):
        if party in by_party and len(own) >= (count := len(earlier := by_party[party])):
            now, then = (each[["labels", "groups"]].to_numpy()[:count] for each in (own, earlier))
            # A table that is sorted, or repeats a pattern, agrees with itself when shifted, too.
            shifted = [(now != np.roll(then, by, axis=0)).sum(axis=0) for by in range(1, SHIFTS)]
            by_chance, differing = np.min(shifted, axis=0), (now != then).sum(axis=0)
            is_same = by_chance[0] >= LEAST_DIFFERING and (differing <= EDITED * by_chance).all()
            seen[own.index[:count]] = is_same
    return seen


def _same_rows(rows: pd.DataFrame, trained: pd.DataFrame, by_key: Array) -> Array:
    """Party by party, where different people may have the same row. `rows` may be only some."""
    seen, by_party, overlaps = np.zeros(len(by_key), bool), trained.groupby("party").indices, []
    for party, own in rows.groupby("party"):
        earlier = trained.iloc[by_party.get(party, slice(None))]
        if by_key[own.index].any():  # its keys have told, but for the rows that had none
            own, earlier = own[~by_key[own.index]], earlier[earlier["people"] == NOBODY]
        if len(own) and len(earlier):
            overlaps.append((own.index, _overlap(own["kind"], earlier["kind"])))
    told = {each.is_real for _, each in overlaps} | ({True} if by_key.any() else set())
    if told == {None}:
        raise InputError(
            "This table has so few kinds of row that new people cannot be told from the run's. "
            "Put the run's rows first, as they were. Or give only new rows, with --all-new."
        )
    # A few old rows at each of many parties show only in their sum.
    rest = np.array([(e.surplus, e.variance) for _, e in overlaps if not e.is_real]).reshape(-1, 2)
    in_sum = rest[:, 0].sum() > DEVIATIONS * np.sqrt(rest[:, 1].sum())
    for own, each in overlaps:  # a party that cannot tell goes with the others
        seen[own] = each.repeated & (
            each.is_real or in_sum or (each.is_real is None and True in told)
        )
    return seen


def _same_inputs(rows: pd.DataFrame, trained: pd.DataFrame, twins: float) -> Array:
    """Where few rows coincide: those that may have been given another label or party since.

    By Good and Turing, the share of `twins` is the chance that a new row is like an earlier one.
    """
    alike, by_chance = rows["rows"].isin(trained["rows"]).to_numpy(), twins * len(rows)
    deviation = np.sqrt(by_chance * (1 + 2 * len(rows) / len(trained)))
    return alike & (alike.sum() > by_chance + DEVIATIONS * deviation)


def _overlap(kinds: pd.Series, earlier: pd.Series) -> Overlap:
    """Whether fewer of the `earlier` rows are missing from the new `kinds` than chance would leave.

    Were all of them different people, the rows of a kind would fall to the two tables binomially.
    """
    then, now = earlier.value_counts().align(kinds.value_counts(), fill_value=0)
    repeated = (kinds.groupby(kinds).cumcount() < then.reindex(kinds).to_numpy()).to_numpy()
    totals, share = (then + now).astype(int), len(earlier) / (len(earlier) + len(kinds))
    mean = variance = log_none = 0.0
    for total, count in totals[totals > 1].value_counts().items():
        drawn = np.arange(total + 1)
        chances = np.diff(bdtr(drawn, total, share), prepend=0)
        short = np.maximum(2 * drawn - total, 0)
        mean += count * (chances @ short)
        variance += count * (chances @ short**2 - (chances @ short) ** 2)
        log_none += count * np.log(max(chances[short == 0].sum(), 1e-300))
    missing = (then - now).clip(lower=0)
    surplus, variance = mean - missing[totals > 1].sum(), max(variance, 0)
    is_real: bool | None = None if missing.sum() <= CORRECTED * len(earlier) else False
    if surplus > DEVIATIONS * np.sqrt(variance) or (
        not missing.any() and log_none < np.log(UNLIKELY)
    ):
        is_real = True
    return Overlap(repeated, surplus, variance, is_real)
