"""Hashes of a run's rows and people, by which they can be found again in a later table.

The hashes are made with a secret key, without which a guess at a row cannot be checked against
them.
"""

from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from msgspec import UNSET, Struct, UnsetType

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.data.federation import Federation
from fedfair.data.keys import stated_keys
from fedfair.errors import InputError

NOBODY = 0  # in place of a person's fingerprint, for a row that has no key
IMAGE_BYTES = 4096


class Fingerprints(Struct):
    """One party's hashes, labels and groups. Each array has one entry for each row."""

    rows: np.ndarray  # of the inputs and the groups. A label may be filled in later.
    people: np.ndarray  # of the key, such as a patient's number
    labels: np.ndarray
    groups: np.ndarray  # as one number, which shows whether a key is still the same person's
    # For a later study: the run's split follows from the units, unless it had these folds.
    units: np.ndarray | UnsetType | None = UNSET
    folds: np.ndarray | None = None

    def take(self, rows: Array) -> Self:
        """Return only some rows. It needs `folds`, since their split cannot be drawn again."""
        assert self.folds is not None
        own = self.rows[rows], self.people[rows], self.labels[rows], self.groups[rows]
        return type(self)(*own, folds=self.folds[rows])

    def followed_by(self, others: Self) -> Self:
        """Return these rows with the `others` appended."""
        mine, theirs = ((e.rows, e.people, e.labels, e.groups) for e in (self, others))
        joined = type(self)(*map(np.append, mine, theirs))
        joined.units = None
        if self.folds is not None and others.folds is not None:
            joined.folds = np.vstack([self.folds, others.folds[:, : self.folds.shape[1]]])
        return joined


def fingerprints_of(
    found: Federation, secret: bytes, data: Data, key_column: str | None
) -> dict[str, Fingerprints]:
    """Hash each party's rows with the key `secret`.

    `key_column` is the heading of the column that identifies a person, if the table has one.
    """
    assert found.table
    frame, attributes, made = found.table.frame, found.schema.attributes, {}
    people = np.full(len(frame), NOBODY, np.uint64)
    if key_column in frame.columns:  # whose leading zeros a spreadsheet may have dropped
        codes, keys = pd.factorize(stated_keys(frame[key_column], data).str.lstrip("0"))
        people = np.append(_digests(map(str.encode, keys), secret), people[:1])[codes]
    # People grow out of a band of ages.
    lasting = [not any(column.cuts for column in each.columns) for each in attributes]
    for party, rows in found.parties.items():
        places = found.table.positions[party]
        # In single precision, as some kinds of file keep them, and with one NaN and one zero.
        cells = np.hstack([rows.values, rows.groups])
        cells = np.where(np.isnan(cells), np.inf, cells + 0.0).astype("<f4", order="C")
        contents: Iterable[bytes] = map(np.ndarray.tobytes, cells)
        if found.schema.images:
            contents = (_some_of(found.image_files[at]) for at in places)
        groups = rows.groups[:, lasting] if any(lasting) else rows.groups
        joined = groups.astype(np.int64) @ 128 ** (np.arange(groups.shape[1]) % 8)
        own = _digests(contents, secret), people[places], rows.labels, joined
        made[party] = Fingerprints(*own, rows.units, None if rows.folds is UNSET else rows.folds)
    return made


def _digests(texts: Iterable[bytes], secret: bytes) -> Array:
    digests = (blake2b(text, digest_size=8, key=secret).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def _some_of(image: Path) -> bytes:
    """Its size and its middle. Names are used again, and whole files take long to read."""
    try:
        with image.open("rb") as file:
            size = image.stat().st_size
            file.seek(max(size - IMAGE_BYTES, 0) // 2)
            return size.to_bytes(8) + file.read(IMAGE_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {image} as an image: {error}") from error
