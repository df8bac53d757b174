"""The rows that a site sets aside once its partners in a secure sum have changed.

A sum over five sites, less the same sum over four of them, is the fifth site's own part. So each
site then goes without some rows that only it knows, and any two sums differ by rows of every site.
"""

from collections.abc import Iterable

import numpy as np

from fedfair.base.arrays import Array, stream

SHARE = 0.05
FEWEST = 3


def rows_kept(count: int, secret: str, partners: Iterable[str]) -> Array:
    """Which of its rows a site still uses. The same `partners` get the same rows, and no others."""
    draws = stream("set aside", secret, *sorted(partners)).random(count)
    return (draws >= SHARE) & (np.argsort(np.argsort(draws)) >= min(FEWEST, count // 2))
