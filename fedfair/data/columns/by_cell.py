"""Read each cell by itself, for a privacy budget: no cell changes how another is read.

The usual readers learn from a whole column what its decimal mark is, or that T means yes. Here a
cell that cannot be read alone is missing, and is listed for the site's operator.
"""

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.base.text import counted
from fedfair.config.data import Data
from fedfair.data.columns.cells import MISSING, as_text, distinct, folded, match, place, recode
from fedfair.data.columns.encoding import means_missing, read_cells
from fedfair.data.columns.notation import MARKS, SYMBOL
from fedfair.data.flaws.ranges import outside
from fedfair.data.reading.translation import times
from fedfair.data.schema import Column


class CellReader:
    """Reads a site's columns so that each cell's value depends on that cell alone.

    As it reads, `unread` gains a sentence for each column in which some cells could not be read.
    """

    def __init__(self, data: Data) -> None:
        self._origin, self._decimal = str(data.path), MARKS[data.decimal or "point"]
        self._factors = {folded(data.renamed(name)): each for name, each in data.factor.items()}
        self._quantities = data.quantities
        self.unread: list[str] = []

    def tidied(self, cells: pd.Series, column: Column) -> pd.Series:
        """Return the cells as numbers, or as `column` spells its categories.

        Numbers are multiplied by any `data.factor`. A cell that cannot be read, or is outside its
        declared range, becomes missing.
        """
        if column.categories:
            names = np.array([*column.categories, None], object)
            return pd.Series(names[self._categories(cells, column)], cells.index, object)
        bare = cells
        if cells.dtype == object:  # as one blank makes a column of True and False
            bare = cells.map(lambda cell: int(cell) if isinstance(cell, bool | np.bool_) else cell)
        if not pd.api.types.is_numeric_dtype(bare):
            bare = as_text(bare).astype(object).str.replace(SYMBOL, "", regex=True)
            bare = bare.mask(means_missing(cells, column))
        numbers, unread = read_cells(
            bare, Column("", decimal=self._decimal, missing=column.missing)
        )
        self.report(cells, unread, "a number. If commas are decimal marks, set data.decimal=comma")
        if factor := self._factors.get(folded(str(cells.name))):
            numbers = times(numbers, factor)
        numbers[outside(numbers, self._quantities.get(str(cells.name)))] = np.nan
        return pd.Series(numbers, cells.index)

    def report(self, cells: pd.Series, rows: Array, wanted: str) -> None:
        """Note that the cells in those `rows` are not what is `wanted`."""
        if len(rows):
            more = f" So are {counted(len(rows) - 1, 'more cell')}." * (len(rows) > 1)
            self.unread.append(
                f"{place(cells, rows[0], self._origin)}: '{cells.iloc[rows[0]]}' is read as "
                f"missing, since by itself it is not {wanted}.{more}"
            )

    def _categories(self, cells: pd.Series, column: Column) -> Array:
        codes, texts = distinct(cells)
        absent = (MISSING | {*column.missing}) - {*column.categories}
        found = [-1 if each in absent else match([each], column.categories)[0] for each in texts]
        indices = recode(codes, found)
        unread = np.flatnonzero((indices < 0) & ~means_missing(cells, column))
        self.report(cells, unread, "an agreed category")
        return indices
