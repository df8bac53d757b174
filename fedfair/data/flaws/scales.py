"""A site's numbers that are on another scale than the others', as kPa are among mmHg.

A site knows only its own rows, and a mean and a deviation over all sites. It takes those to be of a
mixture of numbers like its own and numbers that are some factor larger, and solves for the factor
and the share. So a site in the usual unit does not stop because another has pulled the mean.
"""

from collections.abc import Iterator

import numpy as np

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.data.flaws.codes import ENOUGH
from fedfair.data.schema import Column, Scaler, Schema
from fedfair.errors import InputError, Refusal

LEAST_FACTOR = 2  # kilograms and pounds are the nearest units in common use
LEAST_FACTOR_AT_ZERO = 10  # where many numbers are 0, as counts are, whose means differ more
LEAST_SHIFT = 1.5  # of the mean, since sites' people differ by less
LEAST_SHARE = 0.4  # on the other scale. Of two halves, both then stop.
MEND = (
    "If it is in another unit, give data.factor.{} in table.yaml. If the unit is right and your "
    "people differ, give a factor of 1."
)


def measurements(values: Array, schema: Schema) -> Iterator[tuple[Column, int, Array]]:
    """Yield each numeric input with its index among the encoded features, and its known values."""
    if not schema.images:
        for (column, span), cells in zip(schema.spans(), values.T, strict=True):
            if not (column.categories or column.binary or column.tells):
                yield column, span.start, cells[~np.isnan(cells)]


def other_scales(
    values: Array, schema: Schema, usual: Scaler, data: Data, whose: str
) -> dict[str, str]:
    """Return a message, by column, for each input that is on another scale than the `usual` one.

    The messages give the site's own means, so they are for the site alone. `whose` names the owner
    of the usual scale, as in "other sites'". A column is not tested if it has a declared range, or
    if the site vouches for its unit with a factor of 1.
    """
    vouched = [data.renamed(name) for name, factor in data.factor.items() if factor == 1]
    vouched += [*data.own_codes, *(name for name, each in data.quantities.items() if each.range)]
    found = {}
    for column, at, own in measurements(values, schema):
        name = column.name
        if name not in vouched and (factor := scale_factor(own, usual.mean[at], usual.scale[at])):
            found[name] = (
                f"'{name}' has a mean of {own.mean():.4g} here, and {whose} numbers are "
                f"{'larger' if factor > 1 else 'smaller'}, as if by a factor. {MEND.format(name)}"
            )
    return found


def require_same_scales(
    values: Array, schema: Schema, usual: Scaler, data: Data, whose: str
) -> None:
    """Raise a `Refusal` if `other_scales` finds any. It tells the coordinator only their names."""
    if odd := other_scales(values, schema, usual, data, whose):
        said = "; ".join(f"its column '{name}' is on another scale than {whose}" for name in odd)
        cause = InputError("\n".join(odd.values()))
        raise Refusal(f"{said}. It can convert a unit in its table.yaml") from cause


def scale_factor(own: Array, mean: float, deviation: float) -> float | None:
    """Estimate the factor from a site's `own` numbers to the other sites', or None if they agree.

    `mean` and `deviation` are over all sites.
    """
    if len(own) < ENOUGH or own.mean() <= 0 or mean <= 0:
        return None
    low, high = np.quantile(own, [0.1, 0.9])
    if low <= mean <= high or 1 / LEAST_SHIFT < mean / own.mean() < LEAST_SHIFT:
        return None
    # With a share s of the pool at a factor f, these are 1 + s(f - 1) and 1 + s(f^2 - 1).
    first, second = mean / own.mean(), (mean**2 + deviation**2) / (own**2).mean()
    with np.errstate(all="ignore"):
        factor = (second - 1) / (first - 1) - 1
        share = (first - 1) / (factor - 1)
    if low <= 0:
        apart = factor > LEAST_FACTOR_AT_ZERO and mean > own.max()
    else:  # the middle four fifths of the two would not overlap
        apart = not 1 / (least := max(LEAST_FACTOR, high / low)) <= factor <= least
    return max(float(factor), 1e-9) if apart and share > LEAST_SHARE else None
