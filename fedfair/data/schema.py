"""The one encoding that all parties share."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec import Struct

from fedfair.arrays import Array, ratio
from fedfair.cache import cache_folder


class Column(Struct, frozen=True):
    """A model input: one-hot if it has categories, otherwise a number."""

    name: str
    categories: tuple[str, ...] = ()
    binary: bool = False
    cuts: tuple[float, ...] = ()  # if the categories are bands of a number, where each starts
    decimal: str = "."
    symbol: str = ""  # a currency or per cent sign that its numbers carry
    missing: tuple[str, ...] = ()  # the user's own ways to write "missing"

    @property
    def width(self) -> int:
        return len(self.categories) or 1


class Attribute(Struct, frozen=True):
    """A sensitive attribute: one column, or the intersection of several."""

    name: str
    columns: tuple[Column, ...]
    groups: tuple[str, ...]


class Scaler(Struct):
    mean: np.ndarray
    scale: np.ndarray


class Sums(Struct):
    """Count, mean and summed squared deviation of each encoded feature; they merge exactly."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    def __add__(self, other: "Sums") -> "Sums":
        count = self.count + other.count
        shift, share = other.mean - self.mean, np.nan_to_num(ratio(other.count, count))
        squares = self.squares + other.squares + shift**2 * self.count * share
        return Sums(count, self.mean + shift * share, squares)

    def only(self, features: Array) -> "Sums":
        """Empty for all other features, which a scaler then leaves as they are."""
        return Sums(self.count * features, self.mean * features, self.squares * features)

    def scaler(self) -> Scaler:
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
        return cache_folder() / "images" / f"{self.digest}.npy"


class Schema(Struct, frozen=True):
    columns: tuple[Column, ...]
    attributes: tuple[Attribute, ...]
    label: str
    favourable: str  # empty if there are classes
    classes: tuple[str, ...] = ()  # of a label with more than two values
    images: Images | None = None  # if so, the one column is an index into them

    @property
    def logits(self) -> int:
        return len(self.classes) or 2

    @property
    def outcome(self) -> str:
        return self.label if self.classes else f"{self.label} = {self.favourable}"

    def is_opposed(self, column: Column) -> bool:
        """Whether attributions measure the column against its opposite value, not its mean."""
        return column.width == 2 and any(column in each.columns for each in self.attributes)

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def group_count(self) -> int:
        """The length of every group axis; attributes with fewer groups are padded."""
        return max(len(attribute.groups) for attribute in self.attributes)

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Each column with the encoded features it becomes."""
        start = 0
        for column in self.columns:
            yield column, slice(start, start + column.width)
            start += column.width

    def features_of(self, attribute: Attribute) -> Array:
        """Which encoded features state the attribute. None do if it is not an input."""
        names = {column.name for column in attribute.columns}  # a banded input is still a number
        stated = [column.name in names for column in self.columns]
        return np.repeat(stated, [column.width for column in self.columns])

    def continuous(self) -> Array:
        """Which encoded features are numbers other than 0/1 flags."""
        kinds = [not (column.categories or column.binary) for column in self.columns]
        return np.repeat(kinds, [column.width for column in self.columns])

    def sums(self, values: Array) -> Sums:
        count, mean, squares = np.zeros((3, self.width))
        for (column, span), cells in zip(self.spans(), values.T, strict=True):
            known = cells[~np.isnan(cells)]
            if column.categories and cells.size:
                share = np.bincount(known.astype(np.intp), minlength=column.width) / cells.size
                count[span], mean[span] = cells.size, share
                squares[span] = cells.size * share * (1 - share)
            elif known.size:
                count[span], mean[span] = known.size, known.mean()
                squares[span] = known.size * known.var()
        return Sums(count, mean, squares)

    def encode(self, values: Array, scaler: Scaler) -> Array:
        """Model inputs. A missing number becomes 0 after scaling; a missing category, no one."""
        features = np.empty((len(values), self.width))
        for (column, span), cells in zip(self.spans(), values.T[:, :, None], strict=True):
            features[:, span] = cells == np.arange(column.width) if column.categories else cells
        scaled = (features - scaler.mean) / scaler.scale
        return np.where(np.isnan(scaled), 0, scaled).astype(np.float32)
