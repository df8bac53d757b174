"""Tables whose rows have weights, or follow-up times."""

import numpy as np
import pandas as pd
from support import people


def repeated(table, weight="w"):
    return table.loc[table.index.repeat(table[weight])].drop(columns=weight).reset_index(drop=True)


def surveyed(table=None, whole=False):
    """Men with the outcome weigh more, so that every figure and gap depends on the weights."""
    table = people() if table is None else table
    rng, heavy = np.random.default_rng(3), (table.sex == "m") & (table.outcome == 1)
    weights = rng.integers(1, 4, len(table)) if whole else rng.lognormal(8, 0.5, len(table))
    return table.assign(w=weights * (1 + 2 * heavy))


def cohort(sizes=(500, 420, 340), losses=(0.08, 0.24), seed=0):
    """Women and men have the same risks, and are lost at those rates. `risk` is at five years."""
    table, rng = people(sizes, seed).drop(columns="hours"), np.random.default_rng(seed + 1)
    rate = 0.04 * np.exp(0.09 * (table.score - 50))
    event = rng.exponential(1 / rate)
    lost = rng.exponential(1 / np.where(table.sex == "m", losses[1], losses[0]))
    return table.assign(
        outcome=1 * (event < lost), years=np.minimum(event, lost), risk=-np.expm1(-5 * rate)
    )


def numbers(table, keys, without=()):
    """A table's figures by those keys, less the columns that count people or rest on how many."""
    counting = "rows|cases$|_low$|_high$|_floor$|^(low|high|p_value|detectable)$"
    figures = table.set_index(keys).select_dtypes("number").astype(float)
    return figures.drop(
        columns=[*figures.filter(regex=counting), *without], errors="ignore"
    ).sort_index()


def assert_same_figures(first, second, keys, atol=1e-7, without=()):
    first, second = (numbers(each, keys, without) for each in (first, second))
    assert first.notna().any(axis=None)
    pd.testing.assert_frame_equal(first, second, rtol=0, atol=atol)
