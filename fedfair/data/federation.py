"""Turn one table into each party's rows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from fedfair import codec
from fedfair.arrays import Array
from fedfair.data.rows import POOLED, Rows
from fedfair.data.schema import Attribute, Column, Schema
from fedfair.data.settings import Data
from fedfair.errors import InputError, suggest


@dataclass(frozen=True)
class Federation:
    schema: Schema
    parties: dict[str, Rows]  # in name order

    def fingerprint(self) -> str:
        digest = hashlib.sha256(codec.encode(self.schema))
        for party in self.parties.items():
            digest.update(codec.encode(party))
        return digest.hexdigest()


def as_categories(cells: pd.Series) -> pd.Categorical:
    """Cells as text categories, so that 1, 1.0 and "1" are one value."""
    codes, values = pd.factorize(cells)
    texts = [
        str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
        for value in values
    ]
    distinct = pd.Categorical([text or None for text in texts])
    return pd.Categorical.from_codes(np.append(distinct.codes, -1)[codes], distinct.categories)


def require_columns(frame: pd.DataFrame, names: Sequence[str], origin: str) -> None:
    for name in names:
        if name not in frame.columns:
            raise InputError(f"{origin} has no column '{name}'. {suggest(name, frame.columns)}")


def attribute_columns(name: str, frame: pd.DataFrame) -> list[str]:
    """`sex+race` stands for the intersection of two columns, unless a column has that name."""
    return [name] if name in frame.columns else name.split("+")


def column_values(frame: pd.DataFrame, columns: Sequence[Column], origin: str) -> Array:
    """Numbers and category indices, shaped (row, column), with NaN for missing."""
    require_columns(frame, [column.name for column in columns], origin)
    values = np.empty((len(columns), len(frame)))
    for target, column in zip(values, columns, strict=True):
        cells = frame[column.name]
        if column.categories:
            codes = as_categories(cells).set_categories(column.categories).codes
            target[:], expected = np.where(codes < 0, np.nan, codes), "one of its categories"
        else:
            numbers = pd.to_numeric(cells, errors="coerce")
            target[:], expected = numbers.to_numpy(float, na_value=np.nan), "a finite number"
        if (bad := ~np.isfinite(target) & cells.notna().to_numpy()).any():
            row = int(bad.argmax())
            raise InputError(
                f"{origin}, column '{column.name}', data row {row + 1}: '{cells.iloc[row]}' is "
                f"not {expected}. Correct it, or leave the cell empty."
            )
    return values.T


def group_indices(frame: pd.DataFrame, attributes: Sequence[Attribute], origin: str) -> Array:
    """Each row's group under each attribute, or -1 where it is unknown."""
    groups = np.zeros((len(frame), len(attributes)))
    for target, attribute in zip(groups.T, attributes, strict=True):
        values = column_values(frame, attribute.columns, origin)
        for column, codes in zip(attribute.columns, values.T, strict=True):
            target[:] = target * column.width + codes
    return np.nan_to_num(groups, nan=-1).astype(np.int16)


def assemble(
    frame: pd.DataFrame,
    columns: Sequence[Column],
    data: Data,
    origin: str,
    captions: Mapping[str, Sequence[str]] | None = None,
) -> Federation:
    """Deal the table's rows to parties. `captions` gives readable names to coded categories."""
    party, label = data.party, data.label
    if party is None or label is None or not data.sensitive:
        raise InputError(f"Say which columns of {origin} to use: --party, --label and --sensitive.")
    require_columns(frame, [party, label, *data.drop], origin)
    inputs = tuple(column for column in columns if column.name not in (*data.drop, party, label))
    if not inputs:
        raise InputError(f"No column of {origin} is left as a model input. Check data.drop.")
    attributes = tuple(
        _attribute(name, frame, columns, captions or {}, origin) for name in data.sensitive
    )
    favourable, labels = _labels(frame[label], data.favourable, origin)
    values = column_values(frame, inputs, origin)
    groups = group_indices(frame, attributes, origin)

    parties = {}
    for name, rows in _party_rows(frame[party], data, origin).items():
        labelled = name not in data.unlabelled
        if labelled and (missing := rows[labels[rows] < 0]).size:
            raise InputError(
                f"{origin}, column '{label}', data row {missing[0] + 1}: the label is missing. "
                f"Remove such rows, or list '{name}' under data.unlabelled."
            )
        parties[name] = Rows(values[rows], labels[rows], groups[rows], labelled)
    return Federation(Schema(inputs, attributes, label, favourable), parties)


def _attribute(
    name: str,
    frame: pd.DataFrame,
    columns: Sequence[Column],
    captions: Mapping[str, Sequence[str]],
    origin: str,
) -> Attribute:
    categorical = {column.name: column for column in columns if column.categories}
    names = attribute_columns(name, frame)
    for part in names:
        if part not in categorical:
            raise InputError(
                f"{origin} has no column of groups called '{part}'. {suggest(part, categorical)}"
            )
    parts = tuple(categorical[part] for part in names)
    groups = product(*(captions.get(part.name, part.categories) for part in parts))
    return Attribute(name, parts, tuple(", ".join(group) for group in groups))


def _labels(cells: pd.Series, favourable: str | None, origin: str) -> tuple[str, Array]:
    labels = as_categories(cells)
    values = list(labels.categories)
    where = f"{origin}, column '{cells.name}'"
    if len(values) != 2:
        raise InputError(
            f"{where}: a label needs exactly two values, and this has {len(values)} "
            f"({', '.join(values[:5])}{', ...' if len(values) > 5 else ''})."
        )
    if favourable is None:
        if [value.lower() for value in values] not in (
            ["0", "1"],
            ["false", "true"],
            ["no", "yes"],
        ):
            raise InputError(
                f"{where}: say whether '{values[0]}' or '{values[1]}' is the favourable "
                "outcome, with --set data.favourable=VALUE."
            )
        favourable = values[1]
    if favourable not in values:
        raise InputError(f"{where} never holds '{favourable}'. {suggest(favourable, values)}")
    return favourable, np.where(labels.codes < 0, -1, labels == favourable).astype(np.int8)


def _party_rows(cells: pd.Series, data: Data, origin: str) -> dict[str, Array]:
    names = as_categories(cells)
    where = f"{origin}, column '{cells.name}'"
    if (names.codes < 0).any():
        raise InputError(f"{where}, data row {names.codes.argmin() + 1}: the party is missing.")
    found = pd.Series(names).groupby(names, observed=True).indices
    for name in (*data.parties, *data.unlabelled):
        if name not in found:
            raise InputError(f"{where} has no party '{name}'. {suggest(name, found)}")
    chosen = {name: found[name] for name in sorted(data.parties or found)}
    if POOLED in chosen:
        raise InputError(f"{where}: the name '{POOLED}' is kept for pooled figures. Rename it.")
    if len(chosen.keys() - data.unlabelled) < 2:
        raise InputError(f"{where}: an audit needs two parties or more that have labels.")
    return chosen
