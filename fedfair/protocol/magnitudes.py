"""The rough size of each site's numeric columns, by which a site finds that its unit differs.

For example, one site may record creatinine in mg/dL where the others use micromoles a litre.
"""

from typing import Annotated, Self

import numpy as np

from fedfair.base.arrays import Array, ratio
from fedfair.config.experiment import Experiment
from fedfair.data.flaws.codes import ENOUGH
from fedfair.data.flaws.scales import measurements
from fedfair.data.schema import Scaler, Schema
from fedfair.data.shield import shielded_values
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Additive, axes

STEPS = 4  # to each doubling


class Magnitudes(Additive):
    """The mean and the spread of each numeric column, rounded to about a fifth of their size.

    They come before any exact sum. One that was sent again after a site had converted its unit
    would differ from the first by a multiple of that site's own. Each site counts once, whatever
    its size, so that a large one in another unit does not outvote the rest.
    """

    sites: Annotated[np.ndarray, axes("feature")]
    means: Annotated[np.ndarray, axes("feature")]
    squares: Annotated[np.ndarray, axes("feature")]  # the mean's square, and the deviation's

    @classmethod
    def of(cls, values: Array, schema: Schema, floor: int) -> Self:
        """Round one site's means and spreads, leaving out a column of few numbers or only 0s."""
        found = cls(*np.zeros((3, schema.width)))
        for _, at, own in measurements(shielded_values(values, schema, floor), schema):
            if len(own) >= max(floor, ENOUGH) and own.any():
                mean, deviation = _rounded(own.mean()), _rounded(own.std())
                found.sites[at], found.means[at] = 1, mean
                found.squares[at] = mean**2 + deviation**2
        return found

    def release(self, policy: Policy) -> Self:
        return self

    def scaler(self) -> Scaler:
        """The mean and spread over the summed sites, as if each had the same number of rows."""
        mean, square = (
            np.nan_to_num(ratio(each, self.sites)) for each in (self.means, self.squares)
        )
        return Scaler(mean, np.sqrt((square - mean**2).clip(0)))


def compares_scales(experiment: Experiment, schema: Schema) -> bool:
    """Whether the sites of this study compare their columns' sizes before they begin.

    They do not under a privacy budget, where no row may make a site refuse.
    """
    numbers = any(measurements(np.zeros((0, len(schema.columns))), schema))
    return numbers and experiment.pools_scaling and not experiment.mode.budget


def _rounded(number: float) -> float:
    return number and np.sign(number) * 2 ** (round(STEPS * np.log2(abs(number))) / STEPS)
