"""A party's first reply: how many rows it has, of which groups and labels."""

from typing import Annotated, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fedfair.base.arrays import Array, ratio, share
from fedfair.data.schema import Sums
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Counted, axes

ROUNDING = 1e-14  # of a sum of squares; a spread under that is none


class Weighed(Struct):
    """The weights of the rows that an `Introduction` counts under the same names."""

    rows: float
    train_rows: list[float]
    make_up: np.ndarray
    class_rows: np.ndarray
    fitting_rows: np.ndarray


class Introduction(Counted):
    """A party's rows: how many there are, by group and by label, and sums of numeric columns."""

    labelled: bool
    rows: int
    train_rows: list[int]  # by seed
    sums: Annotated[list[Sums], axes("feature")]  # by seed, of the shielded training rows
    make_up: Annotated[np.ndarray, axes("attribute figure group")]  # the measures' denominators
    class_rows: Annotated[np.ndarray, axes("class")]
    fitting_rows: Annotated[np.ndarray, axes("seed class")]  # for training or validation
    weighed: Weighed | None = None
    # With a horizon, its further rows, with everyone last: those who were lost before it, and
    # those of a group in which too few were followed for anyone to be counted.
    unfollowed: Annotated[np.ndarray | None, axes("lost-or-left-out attribute group")] = None
    # What a site sends in place of those: blurred, where a combination of groups has few.
    unfollowed_shown: np.ndarray | None = None

    def release(self, policy: Policy) -> Self:
        sizes = self.train_rows, (self.weighed or self).train_rows
        sums = [_sums(*each, policy.floor) for each in zip(self.sums, *sizes, strict=False)]
        withheld = {
            "make_up": policy.withheld_cells(self.make_up, "whole"),
            "class_rows": policy.withheld_classes(self.class_rows, "whole"),
            "fitting_rows": policy.withheld_classes(self.fitting_rows, "fitting"),
        }

        def shown(sizes: Introduction | Weighed) -> dict[str, Array]:
            return {name: getattr(sizes, name) * ~cells for name, cells in withheld.items()}

        found = replace(self, sums=sums, withheld=withheld, **shown(self))
        found.weighed = self.weighed and replace(self.weighed, **shown(self.weighed))
        found = found._as_shown()
        if found.unfollowed is not None:
            found.unfollowed = found.unfollowed * (found.unfollowed >= policy.floor)
        return found

    def summand(self, policy: Policy) -> Self:
        """The introduction with each column's raw sum and sum of squares, since those add up."""
        raw = [
            replace(s, mean=s.count * s.mean, squares=s.squares + s.count * s.mean**2)
            for s in self.sums
        ]
        return replace(self, sums=raw)._as_shown()

    def totalled(self, policy: Policy) -> Self:
        return replace(self, sums=list(map(_centred, self.sums))).release(policy)

    def _as_shown(self) -> Self:
        if self.unfollowed_shown is None:
            return self
        return replace(self, unfollowed=self.unfollowed_shown, unfollowed_shown=None)


def _centred(raw: Sums) -> Sums:
    mean = np.nan_to_num(ratio(raw.mean, raw.count))
    squares = raw.squares - raw.count * mean**2
    return replace(raw, mean=mean, squares=squares * (squares > ROUNDING * raw.squares))


def _sums(sums: Sums, rows: int, weight: float, floor: int) -> Sums:
    """A column with few values is withheld, and one with few missing is counted as full."""
    people = sums.count if sums.people is None else sums.people
    count = np.where(rows - people < floor, weight, sums.count) * (people >= floor)
    return Sums(count, sums.mean * (count > 0), sums.squares * share(count, sums.count))
