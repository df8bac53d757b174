"""The settings that say which rows there are, and how they are split."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from fedfair.data.limits import MAX_PARTIES
from fedfair.settings import Names, Settings

Source = Literal[
    "table", "acs", "demo", "heart", "adult", "digits", "office", "images", "celeba", "isic"
]


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int | float) else value


def _rising(cuts: list[float]) -> list[float]:
    if not cuts or any(low >= high for low, high in pairwise(cuts)):
        raise ValueError("list where each band starts, in rising order, such as 40,65.")
    return cuts


Cuts = Annotated[list[float], BeforeValidator(_as_list), AfterValidator(_rising)]


class Partition(Settings):
    """How to deal rows to simulated parties."""

    by: Literal["iid", "label", "attribute", "planted"] = "iid"
    parties: int = Field(10, ge=2, le=MAX_PARTIES)
    alpha: PositiveFloat = 0.5
    planted: PositiveInt = 1
    share: float = Field(0.9, gt=0, le=1)
    group: str | None = None
    seed: NonNegativeInt = 0


def _by_name(value: Any) -> Any:
    return {"by": value} if isinstance(value, str) else value


def _kind_or_categories(value: Any) -> Any:
    if value in ("number", "flag"):
        return value
    if not (isinstance(value, list | tuple) and value):
        raise ValueError("write number, flag, or a list of its categories, such as [female, male].")
    if len(set(texts := [str(each) for each in value])) < len(texts):
        raise ValueError("a category is listed twice.")
    return texts


Declared = Annotated[Literal["number", "flag"] | list[str], BeforeValidator(_kind_or_categories)]


class Data(Settings):
    source: Source = "table"
    options: dict[str, Any] = {}  # the source's own, which it validates
    path: Path | None = None
    party: str | None = None
    partition: Annotated[Partition | None, BeforeValidator(_by_name)] = None
    label: str | None = None
    favourable: str | None = None
    outcome: str | None = None
    sensitive: Names = []
    columns: dict[str, Declared] = {}  # if given, nothing is inferred
    bands: dict[str, Cuts] = {}
    unit: str | None = None
    drop: Names = []
    categorical: Names = []
    numeric: Names = []
    keep_case: Names = []
    missing: Names = []
    not_missing: Names = []
    decimal: Literal["point", "comma"] | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    encoding: str = "utf-8"
    header_row: PositiveInt | None = None
    sheet: str | None = None
    parties: Names = []
    unlabelled: Names = []
    min_party_rows: PositiveInt = 1
    scaling: Literal["pooled", "per-party"] = "pooled"


class Split(Settings):
    """Relative shares of each party's rows."""

    train: PositiveFloat = 0.6
    test: PositiveFloat = 0.2
    validation: NonNegativeFloat = 0.2
    max_rows: PositiveInt | None = None
