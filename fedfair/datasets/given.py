"""Turns data that is given in Python into one table.

It may be a mapping or list of parties' rows, a function that returns them, or a Flower partitioner.
Each party's rows may be in any of the `FORMS`.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array, stream
from fedfair.config.training import IMAGES_RATE, PIXELS_NETWORK
from fedfair.data.rows import PARTS
from fedfair.errors import InputError

PARTY, SPLIT, INPUTS = "party", "split", "inputs"
FORMS = (
    "Rows are a DataFrame, a Hugging Face dataset, arrays as (inputs, labels, groups), or a torch "
    "Dataset whose items are such triples, or dicts."
)


class Given(NamedTuple):
    """The table that was made, and the settings that its form implies, by their dotted names."""

    frame: pd.DataFrame
    settings: dict[str, Any]  # that its form implies


def as_table(
    data: Any, test: Any, parties: int | Sequence[str] | None, asked: Mapping[str, Any]
) -> Given:
    """Join the given rows into one table, with columns for any party and split that they have.

    Args:
        data: The rows, in any form that this module takes.
        test: Separate test rows, or None. If they name no party, they are dealt evenly.
        parties: If `data` is a function of a party, the number of parties or their names.
        asked: The user's settings, by dotted name, which give the columns' names.
    """
    party, sensitive = asked.get("data.party") or PARTY, asked.get("data.sensitive") or []
    names = [asked.get("data.label") or "label"]
    names += sensitive.split(",") if isinstance(sensitive, str) else sensitive
    by_party = _by_party(data, parties)
    tested = _by_party(test, parties) if test is not None else {}
    if (
        None in tested
        and None not in by_party
        and party not in (one := _frame(tested[None], names))
    ):
        dealt = np.array_split(stream("test rows").permutation(len(one)), len(by_party))
        tested = {name: one.iloc[rows] for name, rows in zip(by_party, dealt, strict=True)}
    pieces = [(n, part, rows) for n, own in by_party.items() for part, rows in _parts(own).items()]
    pieces = [(name, part or "train" * bool(tested), rows) for name, part, rows in pieces]
    pieces += [(name, "test", rows) for name, rows in tested.items()]
    frames = [
        _frame(rows, names).assign(**{k: v for k, v in ((party, name), (SPLIT, part)) if v})
        for name, part, rows in pieces
    ]
    if not frames:
        raise InputError("The data has no party's rows.")
    frame, settings = pd.concat(frames), dict[str, Any]()
    if None not in by_party:
        settings["data.party"] = party
    if any(part for _, part, _ in pieces):
        settings["split.by"] = SPLIT
    if INPUTS in frame and np.ndim(frame[INPUTS].iloc[0]):
        roles = INPUTS, names[0], party, SPLIT, asked.get("data.weight"), asked.get("data.time")
        others = [name for name in frame if name not in roles]
        settings |= {"data.source": "arrays", "data.label": names[0], "data.sensitive": others}
        settings["data.scaling"] = "none"
        if np.ndim(frame[INPUTS].iloc[0]) > 1 and "model.factory" not in asked:
            if asked.get("model.kind") != "logistic" and "model.hidden" not in asked:
                settings["model.factory"] = PIXELS_NETWORK
            if asked.get("training.optimizer", "sgd") == "sgd":
                settings["training.learning_rate"] = IMAGES_RATE
    return Given(frame, settings)


def _by_party(data: Any, parties: int | Sequence[str] | None) -> dict[str | None, Any]:
    """Under None, if the rows are not apart by party."""
    if hasattr(data, "partitioners"):  # a FederatedDataset
        data = next(iter(data.partitioners.values()))
    if hasattr(data, "load_partition"):
        return _numbered([data.load_partition(at) for at in range(data.num_partitions)])
    if callable(data):
        if parties is None:
            try:
                inspect.signature(data).bind()
            except TypeError:
                raise InputError("Give the function's `parties`: a number, or names.") from None
            return _by_party(data(), None)
        if isinstance(parties, int):
            return _numbered([data(at) for at in range(parties)])
        return {str(name): data(name) for name in parties}
    if isinstance(data, Mapping) and not _is_split(data):
        return {str(name): rows for name, rows in data.items()}
    return _numbered(data) if isinstance(data, list) else {None: data}


def _numbered(parties: list[Any]) -> dict[str | None, Any]:
    return {f"{at:0{len(str(len(parties) - 1))}}": rows for at, rows in enumerate(parties)}


def _is_split(rows: Any) -> bool:
    return isinstance(rows, Mapping) and {"train", "test"} <= {*rows} <= {*PARTS}


def _parts(rows: Any) -> dict[str, Any]:
    return dict(rows) if _is_split(rows) else {"": rows}


def _frame(rows: Any, names: list[str]) -> pd.DataFrame:
    """`names` are for the label and then the groups, where the rows have none."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if hasattr(rows, "to_pandas"):  # which would leave an image as its encoded bytes
        plain = all(
            hasattr(each, "pa_type") and not hasattr(each, "decode")
            for each in rows.features.values()
        )
        frame = rows.to_pandas() if plain else pd.DataFrame(list(rows.with_format(None)))
        return _with_inputs(frame)
    try:
        if not isinstance(rows, tuple):
            items = [rows[at] for at in range(len(rows))] if hasattr(rows, "__len__") else [*rows]
            if isinstance(items[0], Mapping):
                return _with_inputs(
                    pd.DataFrame([{k: _plain(v) for k, v in e.items()} for e in items])
                )
            rows = tuple(np.array([_plain(v) for v in field]) for field in zip(*items, strict=True))
        inputs, labels, *groups = map(_plain, rows)
        cells = [labels, *np.column_stack(groups).T]
        usual = ["group"] if len(cells) == 2 else [f"group{at}" for at in range(1, len(cells))]
        headings = names if len(names) > 1 else [*names, *usual]
        table = dict(zip(headings, cells, strict=True))
        return pd.DataFrame(
            table | {INPUTS: list(inputs.reshape(len(labels), *inputs.shape[1:] or [1]))}
        )
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        raise InputError(
            f"Cannot read a {type(rows).__name__} as rows ({error}). {FORMS}"
        ) from error


def _with_inputs(frame: pd.DataFrame) -> pd.DataFrame:
    """A field of arrays or images is what the model reads."""
    arrays = [name for name in frame if len(frame) and np.ndim(_plain(frame[name].iloc[0]))]
    if len(arrays) > 1:
        raise InputError(f"The model reads one array a row, but there are {', '.join(arrays)}.")
    for name in arrays:
        cells = [_plain(each) for each in frame[name]]
        frame = frame.drop(columns=name).assign(**{INPUTS: pd.Series(cells, frame.index, object)})
    return frame


def _plain(value: Any) -> Array | Any:
    if hasattr(value, "getbands"):  # an image, whose channels a network takes first
        return np.atleast_3d(value).transpose(2, 0, 1)
    found = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    return found if found.ndim else found.item()
