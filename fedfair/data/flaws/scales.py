"""A site's numbers that are on another scale than the federation's, as kPa are among mmHg.

A site knows only its own rows, and the mean and deviation of all sites' rows. It takes those to be
a mixture of rows like its own and rows that are some factor larger, and solves for the factor and
the share. So a site in the usual unit does not stop because another site has pulled the mean.
"""

from collections.abc import Iterator

import numpy as np

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.data.flaws.codes import ENOUGH
from fedfair.data.schema import Scaler, Schema

LEAST_FACTOR = 2  # kilograms and pounds are the nearest units in common use
LEAST_FACTOR_AT_ZERO = 10  # where many numbers are 0, as counts are, whose means differ more
LEAST_SHARE = 0.45  # of all rows, on the other scale. Of two halves, both then stop.


def other_scales(
    values: Array, schema: Schema, pooled: Scaler, data: Data
) -> Iterator[tuple[str, str]]:
    """Each input that is on another scale, with a sentence on it for the site alone.

    A declared range takes the place of this test. With a factor of 1, the site vouches for its own.
    """
    vouched = [data.renamed(name) for name, factor in data.factor.items() if factor == 1]
    vouched += [name for name, each in data.quantities.items() if each.range]
    for (column, span), cells in zip(() if schema.images else schema.spans(), values.T):  # noqa: B905
        if not column.is_standardised or column.name in (*vouched, *data.own_codes):
            continue
        mean, deviation, name = pooled.mean[span.start], pooled.scale[span.start], column.name
        if factor := scale_factor(own := cells[~np.isnan(cells)], mean, deviation):
            yield (
                name,
                f"'{name}' has a mean of {own.mean():.4g} here, and of {mean:.4g} over all sites, "
                f"as if others' numbers were {'larger' if factor > 1 else 'smaller'} by a fixed "
                f"factor. If it is in another unit here, give data.factor.{name} in table.yaml. If "
                "the unit is the study's and your people differ, give a factor of 1.",
            )


def scale_factor(own: Array, mean: float, deviation: float) -> float | None:
    """What most of the pool's numbers are to a site's `own`, if that is plainly another scale."""
    if len(own) < ENOUGH or own.mean() <= 0 or mean <= 0:
        return None
    low, high = np.quantile(own, [0.1, 0.9])
    if low <= mean <= high:
        return None
    # With a share s of the rows at a factor f, these are 1 + s(f - 1) and 1 + s(f^2 - 1).
    first, second = mean / own.mean(), (mean**2 + deviation**2) / (own**2).mean()
    with np.errstate(all="ignore"):
        factor = (second - 1) / (first - 1) - 1
        share = (first - 1) / (factor - 1)
    if low <= 0:
        apart = factor > LEAST_FACTOR_AT_ZERO and mean > own.max()
    else:  # the middle four fifths of the two would not overlap
        apart = not 1 / (least := max(LEAST_FACTOR, high / low)) <= factor <= least
    return max(float(factor), 1e-9) if apart and share > LEAST_SHARE else None
