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
    """How to deal the rows of a table that has no party column to simulated parties.

    `partition: label` is short for `partition: {by: label}`.
    """

    by: Literal["iid", "label", "attribute", "planted"] = "iid"
    """How rows are dealt. `iid` deals them at random. `label` gives the parties uneven shares of
    each label, and `attribute` uneven shares of each group of the first sensitive attribute.
    `planted` deals them at random, and then has some parties record one group's positive labels as
    negative, to see whether the audit finds them.
    """

    parties: int = Field(10, ge=2, le=MAX_PARTIES)
    """The number of parties to make."""

    alpha: PositiveFloat = 0.5
    """For `label` and `attribute`: the parameter of the Dirichlet distribution that the shares are
    drawn from. A lower number makes the parties less alike.
    """

    planted: PositiveInt = 1
    """For `planted`: how many parties, counting from the first, record labels wrongly."""

    share: float = Field(0.9, gt=0, le=1)
    """For `planted`: the share of the group's positive labels that those parties record as
    negative.
    """

    group: str | None = None
    """For `planted`: the group of the first sensitive attribute whose labels are changed.

    Default: the group with the lowest rate of positive labels.
    """

    seed: NonNegativeInt = 0
    """The seed of the random deal."""

    redraw: bool = False
    """Whether each of the audit's seeds deals the rows anew, so that the intervals also cover the
    luck of the deal.
    """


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
    """Where the rows are, what their columns mean, and how the file is read.

    Most tables need only `path`, `party`, `label` and `sensitive`. The audit prints what it
    inferred about the rest, with the setting that changes each decision. See
    docs/how-to/own-data.md.
    """

    source: Source = "table"
    """The kind of data. `table` is a table of your own, and `images` is a table that names an image
    file in each row. `arrays` is set for you when you give arrays in Python. The others read the
    data sets of the built-in experiments.
    """

    options: dict[str, Any] = {}
    """The source's own options, such as `size` and `backbone` for images. See
    docs/how-to/models.md.
    """

    path: Path | None = None
    """The table, or a folder with one table for each party. In an experiment file, a relative path
    starts from that file's folder.
    """

    party: str | None = None
    """The column that says which party, such as a hospital, holds each row. Leave it out if `path`
    is a folder of tables.
    """

    partition: Annotated[Partition | None, BeforeValidator(_by_name)] = None
    """Deals the rows to simulated parties, if the table has no party column."""

    label: str | None = None
    """The column that the model predicts."""

    positive: str | None = None
    """The value of the label that is predicted. The report then calls it neither good nor bad. Set
    only one of `positive`, `favourable` and `adverse`.

    Default: a value such as `1`, `yes` or `true`, or else the rarer value.
    """

    favourable: str | None = None
    """The value of the label that is predicted, if it is good for the person, as an approved loan
    is.
    """

    adverse: str | None = None
    """The value of the label that is predicted, if it is bad for the person, as a death is."""

    above: FiniteFloat | None = None
    """For a label that is an amount, such as days in hospital: predict whether it is more than this
    number. See docs/how-to/weights.md.
    """

    time: str | None = None
    """The column that says how long each person was followed. The label then says how the follow-up
    ended. It needs `horizon`. See docs/how-to/weights.md.
    """

    horizon: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """With `time`: predict whether the event happens by this time, in the unit of that column."""

    competing: Names = []
    """With `time`: the label's values for other events that rule out the predicted one, as death
    rules out a relapse.
    """

    weight: str | None = None
    """The column of sampling weights, which say how many people each row stands for."""

    outcome: str | None = None
    """The predicted outcome in words, for the report, such as `death within 14 days`."""

    titles: dict[str, str] = {}
    """Readable names for columns, for the report, as in `{WKHP: hours worked}`. The census and
    heart data have theirs built in.
    """

    sensitive: Names = []
    """The sensitive attributes: the columns whose groups are compared, such as sex. `sex+ethnicity`
    is the intersection of two. The report opens on the first one, and strategies act on it unless
    you tell them otherwise.
    """

    columns: dict[str, Declared] = {}
    """Each column's kind: `number`, `flag` (0 or 1, never scaled), or the list of its categories.
    If you give this, nothing is inferred, and other columns are ignored. Real sites need it, to
    encode their rows alike. See docs/how-to/deployment.md.

    Default: inferred from the table.
    """

    quantities: dict[str, Quantity] = {}
    """The unit and the possible range of columns of numbers, as in `{RSBP: {unit: mmHg, range: [60,
    300]}}`.
    """

    bands: dict[str, Cuts] = {}
    """For a sensitive attribute that is a number: where each band after the first starts. `{age:
    [40, 65]}` makes three groups: under 40, from 40 to under 65, and 65 or over.

    Default: a number with more than 20 values is divided into thirds.
    """

    period: Period = {}
    """Read only the rows in which one column lies in a range, as in `{year: 1991..1994}`. Both ends
    count, and either may be left out. See docs/how-to/using-a-model.md.

    Default: all rows are read.
    """

    scales: dict[str, Scale] = {}
    """For an audit of given scores: what each score's numbers mean, by the score's name. A pair of
    numbers is the least and the most points. See docs/how-to/scores.md.

    Default: inferred from the score.
    """

    rises_with: dict[str, str] = {}
    """For an audit of given scores: the value of the label that a higher score stands for, by the
    score's name.

    Default: the predicted value.
    """

    features: Names = []
    """The columns that a given model reads, in order, if its file does not name them.

    Default: the columns that have no other role, if their number fits the model.
    """

    unit: str | None = None
    """The column that says which rows belong to one person, or to another unit such as a household.
    A unit's rows stay on one side of the split, and count once in intervals.

    Default: a key such as `patient_id`, if the table has one that repeats.
    """

    repeats: Literal["together", "apart"] = "together"
    """Whether copies of a row, and rows that share an inferred key, are kept `together` as one
    unit, or taken `apart` as different people.
    """

    drop: Names = []
    """Columns that the model must not read. A sensitive attribute that is listed here is still
    audited.
    """

    categorical: Names = []
    """Columns to read as categories, whatever they look like. Listing a column also keeps it as an
    input if the audit would have left it out.
    """

    numeric: Names = []
    """Columns to read as numbers, whatever they look like. Listing a column also keeps it as an
    input if the audit would have left it out.
    """

    keep_case: Names = []
    """Columns in which `Female`, `FEMALE` and `F` are different values. In other columns, such
    spellings are merged.
    """

    keep_extreme: Names = []
    """Columns whose extreme numbers are real. In other columns, an absurd number such as 9999999 is
    taken to be missing.
    """

    own_codes: Names = []
    """Columns whose values truly differ from party to party. The audit then does not refuse them as
    being coded or scaled differently.
    """

    missing: Names = []
    """Further cell values that mean missing, such as `-999`."""

    not_missing: Names = []
    """Cell values that would be taken to mean missing, but are real, such as `NA` for Namibia."""

    blank_is_no: Names = []
    """Columns in which an empty cell means no, because only a yes is ever recorded."""

    decimal: Literal["point", "comma"] | None = None
    """The decimal mark of the file's numbers.

    Default: inferred from the file.
    """

    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """The character between the cells of a text file.

    Default: inferred from the file.
    """

    encoding: str = "utf-8"
    """The encoding of a text file, such as `cp1252`."""

    header: Names = []
    """The names of the columns, for a file that has no header row."""

    header_row: PositiveInt | None = None
    """The row of the file that holds the columns' names, counting from 1.

    Default: inferred from the file.
    """

    sheet: str | None = None
    """The sheet of a workbook to read.

    Default: inferred, if only one sheet fits.
    """

    rename: dict[str, str] = {}
    """New names for the table's columns, as in `{SESSO: SEX}`. The other settings use the new
    names. See docs/how-to/year.md.
    """

    recode: dict[str, Codes] = {}
    """New codes for the cells of a column, as in `{SEX: {1: M, 2: F}}`. Other codes stay as they
    are, and a code that maps to `null` becomes missing.
    """

    factor: dict[str, Factor] = {}
    """What to multiply a column by to change its unit, as in `{RSBP: 7.5}`. It may be a fraction,
    such as `1/12`.
    """

    parties: Names = []
    """The parties that take part.

    Default: all of them.
    """

    unlabelled: Names = []
    """Parties that do not train on labels. Any labels that they have are used only to score the
    models.
    """

    blank_party: Literal["refuse", "drop"] = "refuse"
    """What to do with rows that name no party: `refuse` the table, or `drop` those rows."""

    min_party_rows: PositiveInt = 1
    """Parties with fewer rows than this are left out."""

    scaling: Literal["pooled", "per-party", "none"] = "pooled"
    """How numbers are standardised for the model. `pooled` uses the mean and spread of all parties'
    training rows, though a baseline uses those of its own party. `per-party` standardises every
    column over all of each party's own rows, as Chang and Shokri (2023) do. `none` leaves numbers
    as they are.
    """

    unscaled: Names = []
    """Columns of numbers that reach the model as they are, such as token ids.

    Default: if your network has an embedding, the columns of whole numbers that could be its ids.
    """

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
        """The label's value that is predicted, whichever of the three settings names it."""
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
    """How each party's rows are divided among training, validation and testing.

    The three shares are relative, so they need not add up to 1. Under a privacy budget with one
    seed, they default to 0.55 for training, 0.3 for testing and 0.15 for validation.
    """

    train: PositiveFloat = 0.6
    """The share of rows that models learn from."""

    test: PositiveFloat = 0.2
    """The share of rows that models are judged on. Each seed holds out different rows, so by
    default five seeds test every row once.
    """

    validation: NonNegativeFloat = 0.2
    """The share of rows that is used to choose among models, such as the best round or the best
    point of a sweep.
    """

    max_rows: PositiveInt | None = None
    """The most rows of one party that a seed uses.

    Default: all of them.
    """

    by: str | None = None
    """A column that gives the split, in place of a random draw. Every seed then tests the same
    rows, which `test_on` picks. Rows marked `validation` are used for that, and the others for
    training. See docs/how-to/using-a-model.md.
    """

    test_on: str = "test"
    """The values of that column that mark the test rows, or their range, such as `2024-07-01..`."""

    @model_validator(mode="after")
    def _column_decides(self) -> Self:
        if self.by is None and self.test_on != "test":
            raise ValueError("test_on needs the column that it is about, as split.by.")
        if self.by and self.max_rows:
            raise ValueError("a split by a column uses every row, so max_rows cannot be set.")
        return self
