"""Read what a table says of each row's weight: its sampling weight, and its follow-up."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.base.arrays import Array
from fedfair.base.text import counted, in_prose
from fedfair.config.data import Data
from fedfair.data.columns.amounts import MEND
from fedfair.data.columns.cells import CODES, categorise, place
from fedfair.data.columns.encoding import column_values, require_columns
from fedfair.data.columns.inference import without_markers
from fedfair.data.columns.labels import label_index
from fedfair.data.columns.notation import as_numbers
from fedfair.data.columns.numbers import narrowed, parse
from fedfair.data.rows import Rows
from fedfair.errors import InputError

LIGHTEST, HEAVIEST = 1e-9, 1e9  # whose cubes a secure sum still holds
WIDEST_SCALES = 100  # between two parties' mean weights
OTHER_UNIT = 10  # as months are to years, or days to months


def with_weights(
    table: Rows,
    parties: dict[str, Array],
    frame: pd.DataFrame,
    data: Data,
    origin: str,
    notes: list[str],
) -> tuple[Rows, dict[str, Array]]:
    """Add any sampling weights and follow-up times to the rows.

    With a horizon, each label becomes whether the event happened by then.

    Returns:
        The table, and each party's row indices without the rows that have a weight of 0 or no time.
    """
    require_columns(frame, data.weighing_columns, origin)
    used = np.zeros(len(frame), bool)
    used[np.concatenate([*parties.values()])] = True
    if data.weight:
        table, used = _sampled(table, used, frame, data, origin, notes)
    if data.time:
        table, used = _followed(table, used, parties, frame, data, origin, notes)
    if emptied := [name for name, rows in parties.items() if len(rows) and not used[rows].any()]:
        wanted = ["a weight above 0"] * bool(data.weight) + ["a time"] * bool(data.time)
        raise InputError(
            f"{origin}: no row of {in_prose(emptied)} has {in_prose(wanted)}. Choose the other "
            "parties with data.parties."
        )
    return table, {name: rows[used[rows]] for name, rows in parties.items()}


def require_one_scale(weights: Array, parties: dict[str, Array], name: str, origin: str) -> None:
    """Refuse weights whose mean differs between parties by more than `WIDEST_SCALES` times.

    A party whose weights alone were scaled to a mean of 1 would count for next to nothing.
    """
    means = pd.Series({party: weights[rows].mean() for party, rows in parties.items()})
    if means.max() > WIDEST_SCALES * means.min():
        raise InputError(
            f"{origin}, column '{name}': the mean weight is {means.min():,.6g} at "
            f"{means.idxmin()}, and {means.max():,.6g} at {means.idxmax()}. Put all parties' "
            "weights on one scale. If they are, list the column under data.own_codes."
        )


def _sampled(
    table: Rows, used: Array, frame: pd.DataFrame, data: Data, origin: str, notes: list[str]
) -> tuple[Rows, Array]:
    assert data.weight
    weights = _exact_numbers(frame, data.weight, used, data, origin)
    fits = (weights == 0) | ((weights >= LIGHTEST) & (weights <= HEAVIEST))
    for row in np.flatnonzero(used & ~fits)[:1]:
        said = "is missing" if np.isnan(weights[row]) else f"{weights[row]:g} cannot be used"
        raise InputError(
            f"{place(frame[data.weight], row, origin)}: the weight {said}. Give 0 to leave a row "
            f"out, or else a number from {LIGHTEST:g} to {HEAVIEST:g}."
        )
    if zero := (used & (weights == 0)).sum():
        notes.append(f"Left out for a weight of 0: {counted(zero, 'row')} (data.weight).")
    used = used & (weights > 0)
    if len(own := weights[used]):
        notes.append(
            f"Each row counts as often as its '{data.weight}' says. The {len(own):,} rows are "
            f"worth {own.sum() ** 2 / (own @ own):,.0f} of equal weight (data.weight)."
        )
    return replace(table, weights=weights), used


def _followed(
    table: Rows,
    used: Array,
    parties: dict[str, Array],
    frame: pd.DataFrame,
    data: Data,
    origin: str,
    notes: list[str],
) -> tuple[Rows, Array]:
    assert data.time and data.horizon
    labelled = used & (table.labels >= 0)
    times = _exact_numbers(frame, data.time, labelled, data, origin)
    for row in np.flatnonzero(labelled & (times < 0))[:1]:
        cell = place(frame[data.time], row, origin)
        raise InputError(f"{cell}: a follow-up time cannot be {times[row]:g}. {MEND}")
    if blank := (untimed := labelled & np.isnan(times)).sum():
        notes.append(f"Left out for having no '{data.time}': {counted(blank, 'row')} (data.time).")
    labelled, competing = labelled & ~untimed, _competing(frame, data) & (times <= data.horizon)
    events = (table.labels == 1) & (times <= data.horizon)
    # Someone who was last seen at the horizon itself was followed to it.
    lost = labelled & (table.labels == 0) & ~competing & (times < data.horizon)
    kinds = {
        "have the event": events,
        "have a competing one, which counts as none": competing,
        "have it only later, which counts as none": (later := (table.labels == 1) & ~events),
        "were followed that long with none": ~(events | later | competing | lost),
        "were lost": lost,
    }
    said = [f"{n:,} {what}" for what, rows in kinds.items() if (n := (rows & labelled).sum())]
    if said:
        stand_in = " Within each party and group, the others are weighted to stand for the lost."
        notes.append(
            f"By {data.time} = {data.horizon:.12g}, {in_prose(said)} (data.horizon)."
            + stand_in * bool(lost.any())
        )
    notes += _doubted_units(pd.Series(times).where(labelled), parties, data)
    labels = np.where(table.labels < 0, -1, events).astype(np.int8)
    found = replace(table, labels=labels, times=np.fmin(times, data.horizon), lost=lost)
    return found, used & ~untimed


def _doubted_units(times: pd.Series, parties: dict[str, Array], data: Data) -> Iterator[str]:
    """A short horizon or a new party may be just that, so neither is refused."""
    assert data.horizon
    longest = pd.Series({name: times.iloc[rows].max() for name, rows in parties.items()})
    if longest.max() > OTHER_UNIT * longest.min():
        yield (
            f"Check the units of '{data.time}': the longest is {longest.min():g} at "
            f"{longest.idxmin()}, and {longest.max():g} at {longest.idxmax()}."
        )
    if longest.max() < data.horizon or times.median() > OTHER_UNIT * data.horizon:
        yield (
            f"Check that --horizon is in the unit of '{data.time}', whose median is "
            f"{times.median():g} and whose longest is {longest.max():g}."
        )


def _competing(frame: pd.DataFrame, data: Data) -> Array:
    """The rows whose label is one of the competing events."""
    cells = frame[data.label]
    codes, values = categorise(without_markers(cells, data), [], data.label in data.keep_case)
    named = [label_index(each, values, cells.attrs.get(CODES, {})) for each in data.competing]
    return np.isin(codes, named) & (codes >= 0)


def _exact_numbers(frame: pd.DataFrame, name: str, used: Array, data: Data, origin: str) -> Array:
    """An input's <5 or 5-24 is read as one number. That would not do for a weight or a time."""
    cells = frame[name]
    if pd.api.types.is_datetime64_any_dtype(cells) or pd.api.types.is_timedelta64_dtype(cells):
        raise InputError(f"{origin}, column '{name}' must hold plain numbers, such as days.")
    column = as_numbers(frame, name, data, origin)
    numbers = column_values(frame, [column], origin, MEND)[:, 0]
    written = column.decimal, column.symbol
    odd = np.flatnonzero(used & np.isfinite(numbers) & np.isnan(parse(cells, *written)))
    for row in odd[np.isnan(parse(narrowed(cells.iloc[odd]), *written))][:1]:
        raise InputError(
            f"{place(cells, row, origin)}: '{cells.iloc[row]}' is no one number. {MEND}"
        )
    return numbers
