"""A split that the table gives: by date, or by a column that says which rows are for testing."""

from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed
from fedfair.config.data import Split
from fedfair.data.columns.cells import distinct, folded, recode, tidy
from fedfair.data.federation import Federation
from fedfair.data.periods import selected
from fedfair.errors import InputError

TRAIN, VALIDATION, TEST = range(3)
VALIDATING = ("validation", "valid", "val", "dev")


def with_given_split(found: Federation, split: Split, fewest: int = 2) -> Federation:
    """Return the federation with each row's part set by the column `split.by`.

    A row is dropped if that cell is blank, or if it would train a model that tests another row of
    its unit. A party with nothing to train on is dropped too, and `fewest` parties must remain.
    """
    parts = _parts(found, split)
    if not any((own == TRAIN).any() for own in parts.values()):
        raise InputError(f"split.test_on: every row is in '{split.test_on}', so none can train.")
    tested = [
        rows.units[parts[name] == TEST]
        for name, rows in found.parties.items()
        if rows.units is not None
    ]
    kept, parties, repeats, blank = {}, {}, 0, 0
    for name, rows in found.parties.items():
        own = parts[name]
        seen_again = np.zeros(len(own), bool)
        if rows.units is not None:
            seen_again = np.isin(rows.units, np.concatenate(tested)) & (own != TEST) & (own >= 0)
        repeats, blank = repeats + seen_again.sum(), blank + (own < 0).sum()
        parties[name] = with_fields(rows, parts=own)
        if ((own == TRAIN) & ~seen_again).any():
            kept[name] = (own >= 0) & ~seen_again
    total = sum((parts[name] == TEST).sum() for name in kept)
    untested = [name for name in kept if not (parts[name] == TEST).any()]
    said = {
        f"Every seed tests the {counted(total, 'row')} with {split.by} in {split.test_on}, and "
        "trains on others (split.by).": True,
        f"Left out for having no '{split.by}': {counted(blank, 'row')}.": blank,
        f"Left out of training, as their units are tested: {counted(repeats, 'row')}.": repeats,
        f"Left out for having no rows to train on: {listed(sorted({*parts} - {*kept}))}. "
        "`fedfair evaluate` can audit the models there.": len(kept) < len(parts),
        f"With no rows to test, and so no verdict: {listed(untested)}.": untested,
    }
    notes = [sentence for sentence, holds in said.items() if holds]
    if len(kept) < fewest or (fewest > 1 and not total):
        needed = "An audit needs two parties with rows to train on, and rows to test."
        raise InputError(" ".join([needed, *notes]))
    return replace(found, parties=parties).keeping(kept, notes)


def only_test_rows(found: Federation, split: Split) -> Federation:
    """Return the federation with only the rows that `split.test_on` selects."""
    kept = {name: own == TEST for name, own in _parts(found, split).items()}
    total = sum(own.sum() for own in kept.values())
    note = f"Only the {counted(total, 'row')} with {split.by} in {split.test_on} count (split.by)."
    return found.keeping(kept, [note])


def _parts(found: Federation, split: Split) -> dict[str, Array]:
    assert found.table
    frame, origin, positions = found.table
    try:
        tested = selected(frame[split.by], split.test_on, origin)
    except InputError as error:
        raise InputError(f"split.test_on: {error}") from error
    parts = given_parts(frame[split.by], tested)
    return {name: parts[rows] for name, rows in positions.items()}


def given_parts(cells: pd.Series, tested: Array) -> Array:
    """Return each row's part: `TEST` if it is `tested`, and otherwise by its cell.

    A cell such as "validation" or "dev" gives `VALIDATION`, a blank gives -1, and any other
    `TRAIN`.
    """
    codes, texts = distinct(tidy(cells))
    parts = recode(codes, [VALIDATION if folded(text) in VALIDATING else TRAIN for text in texts])
    return np.where(tested, TEST, parts).astype(np.int8)
