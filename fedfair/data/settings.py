"""The settings that say which rows there are, and how they are split."""

from pathlib import Path
from typing import Literal

from pydantic import (
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from fedfair.settings import Names, Settings


class Data(Settings):
    source: Literal["table", "acs", "demo"] = "table"
    path: Path | None = None
    party: str | None = None
    label: str | None = None
    favourable: str | None = None
    outcome: str | None = None
    sensitive: Names = []
    drop: Names = []
    categorical: Names = []
    parties: Names = []
    unlabelled: Names = []
    scaling: Literal["pooled", "per-party"] = "pooled"


class Split(Settings):
    """Relative shares of each party's rows."""

    train: PositiveFloat = 0.6
    test: PositiveFloat = 0.2
    validation: NonNegativeFloat = 0.2
    max_rows: PositiveInt | None = None
