"""What `deploy check` shows a site of its own table: its groups, its events and its ranges."""

from collections.abc import Iterator

import numpy as np
from msgspec import UNSET

from fedfair.base.text import counted, printable
from fedfair.config.data import Data
from fedfair.data.rows import Rows
from fedfair.data.schema import Schema
from fedfair.workflow.check import group_counts

FEW = "few: its gaps may have no verdict"


def overview(rows: Rows, schema: Schema, data: Data, floor: int) -> Iterator[str]:
    """Lines for the site's operator. A group with under `floor` rows of a label is marked."""
    events = "" if schema.classes else f", and events ({schema.outcome})"
    known = ", without the lost or any group that too few were followed in" * bool(data.time)
    yield printable(f"Its groups{events}{known}. These counts stay here")
    for each in group_counts("", rows, schema).itertuples():
        said, fewest = counted(each.rows, "row"), each.rows
        if not schema.classes:
            said += f", {counted(each.events, 'event')}"
            fewest = min(each.events, each.rows - each.events)
        yield printable(
            f"  - {each.attribute} = {each.group}: {said}" + f" ({FEW})" * (fewest < floor)
        )
    if ranges := list(_ranges(rows, schema, data)):
        yield "Its numbers, as the model would get them. Check each one's unit"
        yield from map(printable, ranges)


def weighing(rows: Rows, data: Data) -> Iterator[str]:
    """A line on its sampling weights, if any, since no other site can see their scale."""
    if rows.weights is not UNSET:
        yield printable(
            f"Its mean '{data.weight}' is {rows.weights.mean():,.6g}. Check that every site's "
            "weights are on one scale."
        )


def _ranges(rows: Rows, schema: Schema, data: Data) -> Iterator[str]:
    for column, cells in zip(schema.columns, rows.values.T, strict=True):
        if column.categories or column.binary or column.tells:
            continue
        known, said = cells[~np.isnan(cells)], []
        if len(known):
            said.append("{:.4g} to {:.4g}, median {:.4g}".format(*np.quantile(known, [0, 1, 0.5])))
        said += [f"{len(cells) - len(known):,} missing"] * (len(known) < len(cells))
        declared = data.quantities.get(column.name)
        wanted = f" (the study's: {declared.in_words()})" if declared else ""
        yield f"  - {column.name}: {', '.join(said)}{wanted}"
