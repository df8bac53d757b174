"""Load the federation that an experiment names."""

from importlib import import_module
from typing import get_args

import pandas as pd

from fedfair.data.federation import Federation
from fedfair.data.settings import Data, Source
from fedfair.errors import InputError

# Each has `load(frame, data)`, and is imported only when used, since some need an extra.
MODULES = {name: f"fedfair.data.{name}" for name in get_args(Source)}
WITHOUT_OPTIONS = ("table", "demo", "heart")


def load_federation(data: Data, frame: pd.DataFrame | None = None) -> Federation:
    if data.options and data.source in WITHOUT_OPTIONS:
        raise InputError(
            f"data.options.{next(iter(data.options))}: the source '{data.source}' takes no options."
        )
    return import_module(MODULES[data.source]).load(frame, data)
