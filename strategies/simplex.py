"""The nearest shares that are not negative and add up to a given total."""

import numpy as np

from fedfair.base.arrays import Array


def projected(values: Array, present: Array, total: float = 1.0) -> Array:
    """Project `values` onto that simplex, by sorting (Held, Wolfe and Crowder 1974).

    Only the entries that are `present` get a share. The rest become 0.
    """
    if not present.any():
        return np.zeros(len(values))
    falling = np.sort(values[present])[::-1]
    level = ((falling.cumsum() - total) / np.arange(1, len(falling) + 1)).max()
    return np.maximum(values - level, 0) * present
