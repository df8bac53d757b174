"""The schema, which says how every party turns its columns into a model's inputs.

A column is one variable of the table. Encoding turns it into one or more features: one for a
number, and one for each category otherwise.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import astuple, replace

from fedfair.base.arrays import Array, ratio, subset
from fedfair.base.files import cache_folder


class Column(Struct, frozen=True):
    """A model input: one-hot if it has categories, otherwise a number."""

    name: str
    categories: tuple[str, ...] = ()
    binary: bool = False
    cuts: tuple[float, ...] = ()  # if the categories are bands of a number, where each starts
    decimal: str = "."
    symbol: str = ""  # a currency or per cent sign that its numbers carry
    missing: tuple[str, ...] = ()  # the user's own ways to write "missing"
    # If it is a given model's log-odds, what those tell; or else the margins by which one decides.
    tells: Literal["", "risk", "rank", "decision", "margin"] = ""
    span: tuple[float, ...] = ()  # of a score in points: where its risk is least, and most
    raw: bool = False  # it is never scaled

    @property
    def width(self) -> int:
        """How many features it is encoded as: one for each category, or else one."""
        return len(self.categories) or 1

    @property
    def is_standardised(self) -> bool:
        """Whether it is a number to standardise, and not a category, a 0/1 flag or a raw input."""
        return not (self.categories or self.binary or self.raw)


class Attribute(Struct, frozen=True):
    """A sensitive attribute: one column, or the intersection of several."""

    name: str
    columns: tuple[Column, ...]
    groups: tuple[str, ...]


class Scaler(Struct):
    """The mean to subtract from each encoded feature, and the scale to divide it by."""

    mean: np.ndarray
    scale: np.ndarray

    def scaled(self, features: Array) -> Array:
        """Standardise features shaped (row, feature), as float32. A missing one becomes 0."""
        found = ((features - self.mean) / self.scale).astype(np.float32)
        found[np.isnan(found)] = 0
        return found


class Sums(Struct, omit_defaults=True):
    """The count, mean and summed squared deviation of each encoded feature.

    Adding two parties' sums gives exactly those of their rows together, so a scaler can be fitted
    without pooling any rows.
    """

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    people: np.ndarray | None = None  # if rows have weights, so that the count is of those

    def __add__(self, other: "Sums") -> "Sums":
        count = self.count + other.count
        shift, share = other.mean - self.mean, np.nan_to_num(ratio(other.count, count))
        squares = self.squares + other.squares + shift**2 * self.count * share
        return Sums(count, self.mean + shift * share, squares)

    def only(self, features: Array) -> "Sums":
        """Zero the sums of all but the marked features, so that a scaler leaves the rest alone."""
        return Sums(*(each * features for each in astuple(self) if each is not None))

    def scaler(self) -> Scaler:
        """Make the scaler that gives each feature mean 0 and, if it varies, variance 1."""
        deviation = np.sqrt(ratio(self.squares, self.count))
        varies = deviation > 1e-12 * np.abs(self.mean)
        return Scaler(self.mean, np.where(varies, deviation, 1.0))


class Images(Struct, frozen=True):
    """Decoded images, or a backbone's features of them, in one cached array."""

    digest: str
    shape: tuple[int, ...]  # of one
    backbone: str | None
    size: int  # the side that each image was brought to

    @property
    def path(self) -> Path:
        """The cached `.npy` file, which is named after its content."""
        return cache_folder() / "images" / f"{self.digest}.npy"

    def at(self, values: Array) -> Array:
        """Load the images of some rows, whose one column of `values` is an index into the cache."""
        return np.load(self.path, mmap_mode="r")[values[:, 0].astype(np.intp)]


class Schema(Struct, frozen=True):
    """What a run's data means: the model's inputs, the sensitive attributes and the label.

    It holds no rows, and every party has the same one.
    """

    columns: tuple[Column, ...]
    attributes: tuple[Attribute, ...]
    label: str
    favourable: str  # the positive value, good or bad; empty if there are classes
    classes: tuple[str, ...] = ()  # of a label with more than two values
    images: Images | None = None  # if so, the one column is an index into them
    derived: str | UnsetType = UNSET  # the outcome in words, if it is more than a label's value

    @property
    def logits(self) -> int:
        """The number of classes, and so of a model's outputs. It is 2 for a yes-or-no outcome."""
        return len(self.classes) or 2

    @property
    def outcome(self) -> str:
        """What is predicted, in words, such as "readmitted = yes"."""
        return self.label if self.classes else self.derived or f"{self.label} = {self.favourable}"

    def place(self, name: str, margin: bool = False) -> int | None:
        """Return the index of the column that holds a given model's scores, or None.

        With `margin`, it is the column of that model's margins, which are above 0 where it flags.
        """
        fitting = (c.name == name and (c.tells == "margin") == margin for c in self.columns)
        return next((at for at, fits in enumerate(fitting) if fits), None)

    def leading_cut(self, rule: str) -> Column | None:
        """Return the given score, if any, that decides how many people the other models flag.

        Under the rule "prevalence" that is a column of decisions, whose threshold cannot be moved.
        Under "points" it is a score in points, since those points mean nothing to another model.
        """
        kind = {"prevalence": "decision", "points": "rank"}.get(rule)
        return next((column for column in self.columns if column.tells == kind), None)

    def is_opposed(self, column: Column) -> bool:
        """Whether attributions measure the column against its opposite value, not its mean."""
        stated = (replace(each, raw=column.raw) for a in self.attributes for each in a.columns)
        return column.width == 2 and column in stated

    @property
    def pixels(self) -> Images | None:
        """The images, if the model reads pixels. None for a table or a backbone's features."""
        return self.images if self.images and len(self.images.shape) > 1 else None

    @property
    def widths(self) -> list[int]:
        """How many features each column is encoded as."""
        frozen = self.images and not self.pixels
        return [*self.images.shape] if self.images and frozen else [c.width for c in self.columns]

    @property
    def width(self) -> int:
        """The number of encoded features, which is the length of a model's input."""
        return sum(self.widths)

    @property
    def group_count(self) -> int:
        """The length of every group axis; attributes with fewer groups are padded."""
        return max(len(attribute.groups) for attribute in self.attributes)

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Yield each column with the slice of the encoded features that it becomes."""
        start = 0
        for column, width in zip(self.columns, self.widths, strict=True):
            yield column, slice(start, start + width)
            start += width

    def features_of(self, attribute: Attribute) -> Array:
        """Mark the encoded features that come from the attribute's columns, if those are inputs."""
        names = {column.name for column in attribute.columns}  # a banded input is still a number
        stated = [column.name in names for column in self.columns]
        return np.repeat(stated, self.widths)

    def continuous(self) -> Array:
        """Mark the encoded features that are numbers to standardise: not 0/1 flags, and not raw."""
        kinds = [column.is_standardised for column in self.columns]
        return np.repeat(kinds, self.widths)

    def scaled(self) -> Array:
        """Mark the encoded features that may be scaled, which is all but those of raw columns."""
        return np.repeat([not c.raw for c in self.columns], self.widths)

    def leaving_raw(self, names: Collection[str]) -> "Schema":
        """Return a copy in which the named columns are never scaled."""
        columns = tuple(replace(c, raw=True) if c.name in names else c for c in self.columns)
        return replace(self, columns=columns)

    def sums(self, values: Array, weights: Array | None = None) -> Sums:
        """Compute each encoded feature's `Sums`, from `values` shaped (row, column)."""
        people, count, mean, squares = np.zeros((4, self.width))
        if self.images and not self.pixels and len(values):
            people[:] = len(values)
            count[:], mean[:], squares[:] = _spread(self.images.at(values).astype(float), weights)
            return Sums(count, mean, squares, None if weights is None else people)
        total = len(values) if weights is None else weights.sum()
        for (column, span), cells in zip(self.spans(), values.T, strict=True):
            known, own = cells[is_known := ~np.isnan(cells)], subset(weights, is_known)
            if column.categories and cells.size:
                share = np.bincount(known.astype(np.intp), own, column.width) / total
                people[span], count[span], mean[span] = cells.size, total, share
                squares[span] = total * share * (1 - share)
            elif known.size:
                people[span] = known.size
                count[span], mean[span], squares[span] = _spread(known, own)
        return Sums(count, mean, squares, None if weights is None else people)

    def encode(self, values: Array, scaler: Scaler) -> Array:
        """Turn `values` shaped (row, column) into model inputs shaped (row, feature), as float32.

        A missing number becomes 0 after scaling. A missing category is encoded as none of them.
        """
        if self.images and not self.pixels:
            return scaler.scaled(self.images.at(values))
        absent, present = scaler.scaled(np.repeat([[0.0], [1.0]], self.width, axis=1))
        features = np.empty((len(values), self.width), np.float32)
        features[:] = absent
        for (column, span), cells in zip(self.spans(), np.ascontiguousarray(values.T), strict=True):
            if column.categories:
                (rows,) = ((cells >= 0) & (cells < column.width)).nonzero()
                places = span.start + cells[rows].astype(np.intp)
                features[rows, places] = present[places]
            else:
                features[:, span] = Scaler(scaler.mean[span], scaler.scale[span]).scaled(
                    cells[:, None]
                )
        return features


def _spread(numbers: Array, weights: Array | None) -> tuple[float, Array, Array]:
    """The count, the mean and the summed squared deviation, over the first axis."""
    count = len(numbers) if weights is None else weights.sum()
    mean = np.average(numbers, axis=0, weights=weights)
    return count, mean, count * np.average((numbers - mean) ** 2, axis=0, weights=weights)
