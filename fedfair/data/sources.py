"""Load the federation that an experiment names."""

import pandas as pd

from fedfair.data import acs, demo, table
from fedfair.data.federation import Federation
from fedfair.data.rows import MIN_PARTY_ROWS
from fedfair.data.settings import Data
from fedfair.errors import InputError


def load_federation(data: Data, frame: pd.DataFrame | None = None) -> Federation:
    federation = _load(data, frame)
    for name, rows in federation.parties.items():
        if len(rows.labels) < MIN_PARTY_ROWS:
            raise InputError(
                f"Party '{name}' has a single row, too few to train and test on. "
                "Remove it, or list the parties to audit under data.parties."
            )
    return federation


def _load(data: Data, frame: pd.DataFrame | None) -> Federation:
    if data.source == "acs":
        return acs.load(frame, data)
    if data.source == "demo":
        if frame is not None or data.path is not None:
            raise InputError("The demo makes its own data. To audit yours, name no experiment.")
        return table.load(demo.table(), data, "the synthetic demo table")
    if frame is not None:
        return table.load(frame, data, "the DataFrame")
    if data.path is None:
        raise InputError("The experiment names no table. Give one with --data.")
    return table.load(table.read_table(data.path), data, str(data.path))
