"""Keyed fingerprints of a run's rows and people, and how they are known again in a later table."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
from msgspec import Struct

from fedfair.base.arrays import Array
from fedfair.config.data import Data
from fedfair.data.columns.repeats import MOST_DIFFERING
from fedfair.data.federation import Federation
from fedfair.data.keys import stated_keys

NOBODY = 0  # in place of a person's fingerprint, for a row that has no key
FINE = 0.01  # rows hardly coincide by chance if no more than this share has a twin
WHOLE = 0.95  # a cumulative extract has this much of the last one, as some rows get corrected
DEVIATIONS = 3  # beyond which chance does not explain the rows that match


class Fingerprints(Struct):
    """One party's, each by row."""

    rows: np.ndarray  # of the inputs and the groups. A label may be filled in later.
    people: np.ndarray  # of the key, such as a patient's number
    labels: np.ndarray
    groups: np.ndarray  # as one number, which shows whether a key is still the same person's


def fingerprints_of(
    found: Federation, secret: bytes, data: Data, key_column: str | None, image_column: str = "file"
) -> dict[str, Fingerprints]:
    """By party. An image counts by its file's name, which is in the table's `image_column`."""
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
        cells = np.hstack([rows.values[:, : 0 if found.schema.images else None], rows.groups])
        cells = np.where(np.isnan(cells), np.inf, cells + 0.0).astype("<f4", order="C")
        contents: Iterable[bytes] = map(np.ndarray.tobytes, cells)
        if found.schema.images:
            names = (str(each).replace("\\", "/") for each in frame[image_column].iloc[places])
            stems = (PurePosixPath(name.strip()).stem.encode() for name in names)
            contents = map(bytes.__add__, contents, stems)
        groups = rows.groups[:, lasting] if any(lasting) else rows.groups
        joined = groups.astype(np.int64) @ 128 ** (np.arange(groups.shape[1]) % 8)
        made[party] = Fingerprints(_digests(contents, secret), people[places], rows.labels, joined)
    return made


def _digests(texts: Iterable[bytes], secret: bytes) -> Array:
    digests = (blake2b(text, digest_size=8, key=secret).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def recognised(
    new: Mapping[str, Fingerprints],
    old: Mapping[str, Fingerprints],
    spelled: Mapping[str, str | None],
    may_repeat_rows: bool = True,
) -> dict[str, Array]:
    """By party of the `new` table, which rows the `old` one had, or had another row of the person.

    `spelled` has each new party's name in the old table, or None if it had no such party. Rows of
    another period cannot repeat the old ones, though their people may return.
    """
    rows, trained = _as_table(new), _as_table(old)
    rows["party"] = rows["party"].map(spelled).fillna("")
    seen = _same_people(rows, trained)
    if may_repeat_rows:
        twins, by_party = trained["rows"].duplicated(keep=False), trained.groupby("party").indices
        for party, own in rows.groupby("party").indices.items() if twins.any() else ():
            if not seen[own].any():  # or else its keys have told
                earlier = trained.iloc[by_party.get(party, slice(None))]
                seen[own] = _same_rows(rows.iloc[own], earlier)
        # What is left may have been given another label or party since.
        alike, scale = (
            rows["rows"].isin(trained["rows"]).to_numpy() & ~seen,
            (~seen).sum() / len(twins),
        )
        if twins.mean() <= FINE and alike.sum() > _most_by_chance(twins.sum() / 2, scale):
            seen |= alike
    ends = np.cumsum([len(each.rows) for each in new.values()])
    return dict(zip(new, np.split(seen, ends[:-1]), strict=True))


def _as_table(parties: Mapping[str, Fingerprints]) -> pd.DataFrame:
    fields = Fingerprints.__struct_fields__
    table = {name: np.concatenate([getattr(e, name) for e in parties.values()]) for name in fields}
    owners = np.repeat(np.array(list(parties), object), [len(e.rows) for e in parties.values()])
    return pd.DataFrame(table).assign(party=owners)


def _same_people(rows: pd.DataFrame, trained: pd.DataFrame) -> Array:
    """By their keys: at the same party, and then at any other.

    Each extract, or each party, may number its people anew. Their groups then disagree.
    """
    seen, left = np.zeros(len(rows), bool), rows.reset_index().query("people != @NOBODY")
    for keys in (["party", "people"], ["people"]):
        pairs = left.merge(trained.drop_duplicates(keys), on=keys, suffixes=("", "_then"))
        now, then = (pairs[name].value_counts(normalize=True) for name in ("groups", "groups_then"))
        by_chance = 1 - now.mul(then, fill_value=0).sum()
        if (pairs["groups"] != pairs["groups_then"]).mean() <= MOST_DIFFERING * by_chance:
            seen[pairs["index"]] = True
        left = left[~left["index"].isin(pairs["index"])]
    return seen


def _same_rows(rows: pd.DataFrame, trained: pd.DataFrame) -> Array:
    """Where different people often have the same row, as many of each as were trained on.

    That is none, if chance explains the matches. New people then merely look like earlier ones.
    """
    kinds, earlier = (each["rows"] + each["labels"].astype(np.uint64) for each in (rows, trained))
    counts = earlier.value_counts()
    repeated = (kinds.groupby(kinds).cumcount() < counts.reindex(kinds).to_numpy()).to_numpy()
    by_chance = _most_by_chance((counts == 2).sum() + 1, len(rows) / len(trained))
    met_again = counts.index[counts == 1].isin(kinds).sum()
    return repeated & (met_again > by_chance or repeated.sum() >= WHOLE * len(trained))


def _most_by_chance(pairs: float, scale: float) -> float:
    """How many rows that had no twin may meet one among `scale` times as many new people.

    By Good and Turing, the kinds of row that were seen twice, the `pairs`, tell that.
    """
    return 2 * scale * pairs + DEVIATIONS * np.sqrt(2 * scale * (1 + 2 * scale) * pairs)
