"""The settings that say which rows there are, and how they are split."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fedfair.base.limits import MAX_PARTIES
from fedfair.base.settings import Names, Settings
from fedfair.config.scores import Scale
from fedfair.config.translation import Codes, Factor, Quantity

Source = Literal[
    "table",
    "acs",
    "demo",
    "heart",
    "tcga",
    "adult",
    "digits",
    "office",
    "images",
    "celeba",
    "isic",
    "arrays",
]

# Keys of `data` that say what is predicted of the label, and what each row weighs.
OF_THE_OUTCOME = ("above", "time", "horizon", "competing", "weight")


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
    redraw: bool = False  # for each of the run's seeds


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


def _column_and_range(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    column, equals, selection = value.rpartition("=")
    if not (column and equals and selection):
        raise ValueError(f"write COLUMN=FROM..TO, such as year=1991..1994, not '{value}'.")
    return {column.strip(): selection}


Period = Annotated[dict[str, str], BeforeValidator(_column_and_range), Field(max_length=1)]


class Data(Settings):
    source: Source = "table"
    options: dict[str, Any] = {}  # the source's own, which it validates
    path: Path | None = None
    party: str | None = None
    partition: Annotated[Partition | None, BeforeValidator(_by_name)] = None
    label: str | None = None
    positive: str | None = None  # the label's value that is predicted
    favourable: str | None = None  # the same, and that it is good
    adverse: str | None = None  # or bad
    above: FiniteFloat | None = None  # the label is an amount, and the outcome is more than this
    time: str | None = None  # how long each row was followed. The label says how that ended.
    horizon: Annotated[FiniteFloat, Field(gt=0)] | None = None  # by which the event counts
    competing: Names = []  # the label's values for other events, which rule out the first
    weight: str | None = None  # how many people each row stands for
    outcome: str | None = None
    titles: dict[str, str] = {}  # columns in words, for the report
    sensitive: Names = []
    columns: dict[str, Declared] = {}  # if given, nothing is inferred
    quantities: dict[str, Quantity] = {}  # the unit and the range of a number
    bands: dict[str, Cuts] = {}
    period: Period = {}  # only the rows that this column has in this range
    scales: dict[str, Scale] = {}  # of scores, by name
    rises_with: dict[str, str] = {}  # by score, the label's value that a higher one stands for
    features: Names = []  # what a model reads, if it does not name its columns
    unit: str | None = None
    repeats: Literal["together", "apart"] = "together"  # copies, and a key that recurs
    drop: Names = []
    categorical: Names = []
    numeric: Names = []
    keep_case: Names = []
    keep_extreme: Names = []
    own_codes: Names = []
    missing: Names = []
    not_missing: Names = []
    blank_is_no: Names = []  # columns that mark only the rows for which they hold
    decimal: Literal["point", "comma"] | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    encoding: str = "utf-8"
    header: Names = []  # of a file that has none
    header_row: PositiveInt | None = None
    sheet: str | None = None
    rename: dict[str, str] = {}  # from the table's own headings to those of the other settings
    recode: dict[str, Codes] = {}  # by column
    factor: dict[str, Factor] = {}  # by column, from its own unit to the study's
    parties: Names = []
    unlabelled: Names = []
    blank_party: Literal["refuse", "drop"] = "refuse"
    min_party_rows: PositiveInt = 1
    scaling: Literal["pooled", "per-party", "none"] = "pooled"
    unscaled: Names = []  # numbers that reach the model as they are, such as token ids

    @property
    def named_columns(self) -> list[str]:
        """Every column that a setting names, and the parts of an intersection."""
        parts = (part for name in self.sensitive for part in name.split("+"))
        roles = self.party, self.label, self.unit, *self.weighing_columns, *self.sensitive, *parts
        listed = *self.drop, *self.categorical, *self.numeric, *self.keep_case, *self.keep_extreme
        names = (
            *roles,
            *listed,
            *self.unscaled,
            *self.own_codes,
            *self.blank_is_no,
            *self.bands,
            *self.columns,
            *self.quantities,
            *self.period,
        )
        return list(dict.fromkeys(filter(None, names)))

    @property
    def weighing_columns(self) -> list[str]:
        """Those from which the rows' weights come."""
        return [name for name in (self.weight, self.time) if name]

    def renamed(self, heading: str) -> str:
        """What the settings call the table's column of that heading."""
        in_any_case = {theirs.casefold(): ours for theirs, ours in self.rename.items()}
        return self.rename.get(heading) or in_any_case.get(heading.casefold(), heading)

    @property
    def predicted(self) -> str | None:
        given = self.positive, self.favourable, self.adverse
        return next((value for value in given if value is not None), None)

    @model_validator(mode="after")
    def _one_predicted_value(self) -> Self:
        given = {self.positive, self.favourable, self.adverse} - {None}
        if len(given) > 1 or None not in (self.favourable, self.adverse):
            raise ValueError(
                "positive, favourable and adverse all name the predicted value. Set one."
            )
        return self

    @model_validator(mode="after")
    def _time_has_a_horizon(self) -> Self:
        if self.time and not self.horizon:
            raise ValueError(f"--time needs --horizon, in the unit of '{self.time}'.")
        if (self.horizon or self.competing) and not self.time:
            asked = "--horizon" if self.horizon else "--competing"
            raise ValueError(f"{asked} needs --time, the column of each row's follow-up.")
        if self.time and self.above is not None:
            raise ValueError("with --time the label is an event, and with --above an amount.")
        roles = [self.party, self.label, self.unit, *self.weighing_columns]
        roles += {part for name in self.sensitive for part in (name, *name.split("+"))}
        for name in (name for name in self.weighing_columns if roles.count(name) > 1):
            raise ValueError(f"'{name}' is the weight or the time, so it can have no other role.")
        return self

    @model_validator(mode="after")
    def _quantities_are_numbers(self) -> Self:
        for name in self.quantities:
            if self.columns and self.columns.get(name) != "number":
                raise ValueError(f"quantities.{name}: data.columns has no number of that name.")
        return self


class Split(Settings):
    """Relative shares of each party's rows."""

    train: PositiveFloat = 0.6
    test: PositiveFloat = 0.2
    validation: NonNegativeFloat = 0.2
    max_rows: PositiveInt | None = None
    by: str | None = None  # a column that says which rows are for testing, in every seed
    test_on: str = "test"  # its values there, or their range

    @model_validator(mode="after")
    def _column_decides(self) -> Self:
        if self.by is None and self.test_on != "test":
            raise ValueError("test_on needs the column that it is about, as split.by.")
        if self.by and self.max_rows:
            raise ValueError("a split by a column uses every row, so max_rows cannot be set.")
        return self
