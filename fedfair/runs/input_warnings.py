"""Prepares new rows for `predict`, and warns of each row whose score should not be trusted."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fedfair.base.arrays import Array
from fedfair.base.text import listed
from fedfair.config.data import Data
from fedfair.config.translation import Quantity
from fedfair.data.columns.declared import as_written
from fedfair.data.columns.encoding import read_cells, require_columns
from fedfair.data.flaws.ranges import outside
from fedfair.data.schema import Column
from fedfair.errors import InputError
from fedfair.runs.predictor import Predictor
from fedfair.runs.seed_ensemble import SeedEnsemble

FAR = 5  # standard deviations from the training rows' mean
MOST_TRIED = 20  # of a missing category's values

Doubt = tuple[Array, list[str]]  # some rows, and what is said of each


def readable(
    frame: pd.DataFrame, model: Predictor, data: Data, origin: str, grouping: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The model's columns with each cell that it cannot read made missing, and those cells."""
    attributes = model.schema.attributes if grouping else model.reads
    grouped = [c for each in attributes for c in each.columns]
    inputs = [Column("file")] if model.schema.images else model.schema.columns
    # A band's column is read as the number that it is cut from.
    plain = [replace(c, categories=(), cuts=()) if c.cuts else c for c in (*grouped, *inputs)]
    columns = list({column.name: column for column in plain}.values())
    require_columns(frame, [column.name for column in columns], origin)
    clean, unread = frame[[c.name for c in columns]].copy(), pd.DataFrame(index=frame.index)
    for column in as_written(frame, columns[: -1 if model.schema.images else None], data, origin):
        missing = (*column.missing, *data.missing)
        values, bad = read_cells(cells := frame[column.name], replace(column, missing=missing))
        if len(bad) > 1 and np.isnan(values).all():
            known = f"one of {listed(column.categories)}" if column.categories else "a number"
            raise InputError(
                f"{origin}, column '{column.name}': no cell is {known}. It has "
                f"{listed(cells.iloc[bad].unique(), 6)}. Recode it."
            )
        names = np.array([*column.categories, None], object)
        clean[column.name] = (
            names[np.nan_to_num(values, nan=-1).astype(int)] if column.categories else values
        )
        unread[column.name] = cells.astype(object).where(np.isin(np.arange(len(cells)), bad))
    return clean, unread


def input_warnings(
    clean: pd.DataFrame,
    unread: pd.DataFrame,
    model: SeedEnsemble,
    quantities: Mapping[str, Quantity],
) -> list[str]:
    """For each row, why its score should not be trusted, or nothing."""
    said: list[list[str]] = [[] for _ in range(len(clean))]
    found = [*_unreadable(unread), *_out_of_range(clean, quantities)]
    if not model.schema.images:
        found += [*_far_out(clean, model.members[0]), *_missing(clean, unread, model)]
    for rows, texts in found:
        for row, text in zip(rows, texts, strict=True):
            said[row].append(text)
    return ["; ".join(each) for each in said]


def _unreadable(unread: pd.DataFrame) -> Iterator[Doubt]:
    for name, cells in unread.items():
        texts = [f"{name} = {cell} is unknown to the model" for cell in cells.dropna()]
        yield np.flatnonzero(cells.notna()), texts


def _out_of_range(clean: pd.DataFrame, quantities: Mapping[str, Quantity]) -> Iterator[Doubt]:
    for name in clean.columns.intersection(list(quantities)):
        values, wanted = clean[name].to_numpy(), quantities[name].in_words()
        rows = np.flatnonzero(outside(values, quantities[name]))
        yield rows, [f"{name} = {value:g} is not {wanted}" for value in values[rows]]


def _far_out(clean: pd.DataFrame, model: Predictor) -> Iterator[Doubt]:
    for column, span in model.schema.spans():
        if column.categories:
            continue
        values, mean = clean[column.name].to_numpy(), model.scaler.mean[span.start]
        if column.binary:
            far, usual = ~np.isin(values, (0, 1)) & ~np.isnan(values), "is neither 0 nor 1"
        else:
            far = np.abs(values - mean) > FAR * model.scaler.scale[span.start]
            usual = f"is far from the usual {mean:.4g}"
        yield np.flatnonzero(far), [f"{column.name} = {value:g} {usual}" for value in values[far]]


def _missing(clean: pd.DataFrame, unread: pd.DataFrame, model: SeedEnsemble) -> Iterator[Doubt]:
    """A blank matters if most are blank, or if an ordinary value there would decide otherwise."""
    blank = clean[[column.name for column in model.schema.columns]].isna()
    count, inputs = blank.sum(axis=1).to_numpy(), len(blank.columns)
    most = count > inputs / 2
    yield np.flatnonzero(most), [f"{each} of {inputs} inputs are missing" for each in count[most]]
    scaler = model.members[0].scaler
    for column, span in model.schema.spans():
        name = column.name
        if not len(rows := np.flatnonzero(blank[name] & unread[name].isna() & ~most)):
            continue
        around = scaler.mean[span.start] + np.array([-1, 1]) * scaler.scale[span.start]
        values = column.categories[:MOST_TRIED] or ((0, 1) if column.binary else around)
        own = clean.iloc[rows]
        decided = model.decide(own)
        turns = np.any([model.decide(own.assign(**{name: v})) != decided for v in values], axis=0)
        yield rows[turns], [f"{name} is missing, and could change the decision"] * turns.sum()
