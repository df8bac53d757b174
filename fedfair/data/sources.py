"""Load the federation that an experiment names."""

from collections.abc import Sequence
from importlib import import_module
from typing import get_args

import numpy as np
import pandas as pd

from fedfair.data.declared import declared_schema
from fedfair.data.federation import Federation
from fedfair.data.rows import Rows
from fedfair.data.settings import Data, Source
from fedfair.data.wording import listed
from fedfair.errors import InputError, suggest

# Each has `load(frame, data)`, and is imported only when used, since some need an extra.
MODULES = {name: f"fedfair.data.{name}" for name in get_args(Source)}
PLAIN_TABLES = ("table", "demo", "heart")  # which real sites can hold, too


def load_federation(data: Data, frame: pd.DataFrame | None = None) -> Federation:
    if data.options and data.source in PLAIN_TABLES:
        raise InputError(
            f"data.options.{next(iter(data.options))}: the source '{data.source}' takes no options."
        )
    if data.columns and data.source not in PLAIN_TABLES:
        raise InputError(f"data.columns: the source '{data.source}' has its own.")
    return import_module(MODULES[data.source]).load(frame, data)


def agreed_federation(data: Data, admitted: Sequence[str]) -> Federation:
    """As a coordinator knows it: the schema and the sites, with no rows."""
    if data.source not in PLAIN_TABLES:
        raise InputError(f"The source '{data.source}' is for simulation. Sites hold tables.")
    if not data.columns:
        raise InputError(
            "Sites must agree on columns and categories, under data.columns. "
            "`fedfair deploy schema` drafts them from a table."
        )
    for name in (*data.parties, *data.unlabelled):
        if name not in admitted:
            raise InputError(f"The site '{name}' is not admitted. {suggest(name, admitted)}")
    if len(names := sorted(data.parties or admitted)) < 2 or not {*names} - {*data.unlabelled}:
        known = listed(admitted) or "none"
        raise InputError(f"An audit needs two sites or more, and labels at one. Admitted: {known}.")
    nothing = Rows(np.zeros(0), np.zeros(0), np.zeros(0), labelled=True)
    return Federation(
        declared_schema(data),
        dict.fromkeys(names, nothing),
        [f"The sites are {listed(names, 100)}."],
    )
