"""Score new rows with a run's model."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed, suggest
from fedfair.config.data import Data
from fedfair.config.translation import TRANSLATION
from fedfair.data.columns.cells import folded, match
from fedfair.data.columns.encoding import require_columns
from fedfair.data.parties import party_codes, require_no_totals
from fedfair.data.reading.files import read_file, trimmed
from fedfair.errors import InputError
from fedfair.runs.finished import FinishedRun
from fedfair.runs.in_use import InUse
from fedfair.runs.input_warnings import input_warnings, readable
from fedfair.runs.seed_ensemble import open_ensemble, provenance

ADDED = ("score", "decision", "warning")
UNTRANSLATED: dict[str, Any] = {key: {} for key in TRANSLATION}


class Predicted(NamedTuple):
    """A table with its predictions added, and notes on how it was read."""

    rows: pd.DataFrame  # the table's own columns, and then those of ADDED
    notes: list[str]


def predict(model: InUse, frame: pd.DataFrame | None, data: Data, party: str | None) -> Predicted:
    """`party` is one of the run's parties, or the column that names each row's."""
    result, name = model
    schema, run = result.schema, result.experiment.data
    notes, origin = [provenance(result, name)], str(data.path or "the DataFrame")
    inputs = ["file"] if schema.images else [column.name for column in schema.columns]
    # The reader finds a header by the label, which new rows need not have.
    named = {"label": inputs[0], "party": party or run.party, "categorical": inputs}
    flags = [each for each in run.blank_is_no if each != schema.label]
    named["blank_is_no"] = list(dict.fromkeys([*flags, *data.blank_is_no]))
    reading = reading_for(result, data).model_copy(update=named | {"sensitive": run.sensitive})
    if frame is None:
        assert data.path
        frame = read_file(data.path, reading, notes)
    translation = _needed_translation(result, reading)
    as_written = trimmed(frame, reading.model_copy(update=UNTRANSLATED), origin, [], True)
    frame = trimmed(frame, reading.model_copy(update=translation), origin, notes, keep_empty=True)
    require_columns(frame, data.blank_is_no, origin)
    owners = _owners(frame, result, party, notes)
    if result.manifest["strategies"].get(name, {}).get("changes_risks") and not (
        party or run.party in frame or "site" in result.manifest
    ):
        raise InputError(
            f"Each party has its own '{name}' risks, and no column '{run.party}' says whose rows "
            "these are. Give --party, or for a new party name the shared model with --model."
        )
    models = {each: open_ensemble(result, name, each) for each in owners}
    readers = max((m.members[0] for m in models.values()), key=lambda each: len(each.reads))
    grouping = len({tuple(m.members[0].reads) for m in models.values() if m.members[0].reads}) > 1
    clean, unread = readable(with_image_paths(frame, result, data), readers, data, origin, grouping)
    added = []
    for each, rows in owners.items():
        (logits, margins), own = models[each].say(clean.iloc[rows]), frame.index[rows]
        chances = softmax(logits, axis=1)
        if schema.classes:
            said = chances.max(axis=1), np.array(schema.classes, object)[chances.argmax(axis=1)]
        else:
            said = chances[:, 1], (margins > 0).astype(int)
        warnings = input_warnings(clean.iloc[rows], unread.iloc[rows], models[each], run.quantities)
        added.append(pd.DataFrame(dict(zip(ADDED, (*said, warnings), strict=True)), own))
    moved = {each: _unused_name(each, as_written) for each in ADDED}
    return Predicted(as_written.rename(columns=moved).join(pd.concat(added)), notes)


def _needed_translation(result: FinishedRun, data: Data) -> dict[str, Any]:
    """Of the columns that a model reads. New rows may lack the others, such as the label."""
    schema = result.schema
    read = *schema.columns, *(column for each in schema.attributes for column in each.columns)
    needed = {folded(name) for name in (*(c.name for c in read), data.party or "", "file")}
    return {
        key: {
            n: each
            for n, each in getattr(data, key).items()
            if needed & {folded(n), folded(data.renamed(n))}
        }
        for key in TRANSLATION
    }


def _unused_name(name: str, frame: pd.DataFrame) -> str:
    """For a column of the table's own that has the name of one that is added."""
    return _unused_name(f"{name} (input)", frame) if name in frame.columns else name


def reading_for(result: FinishedRun, data: Data) -> Data:
    """Where the run had numbers, a statistical file's labels and date formats are not applied."""
    schema = result.schema
    columns = *schema.columns, *(column for each in schema.attributes for column in each.columns)
    numeric = [c.name for c in columns if c.cuts or all(map(str.isdecimal, c.categories))]
    if result.label_values and all(map(str.isdecimal, result.label_values)):
        numeric.append(schema.label)
    return data.model_copy(update={"numeric": numeric})


def with_image_paths(frame: pd.DataFrame, result: FinishedRun, data: Data) -> pd.DataFrame:
    """A table's images are found from its own folder."""
    if not (result.schema.images and data.path and "file" in frame):
        return frame
    return frame.assign(file=[Path(data.path).parent / str(each) for each in frame["file"]])


def own_names(names: list[str], result: FinishedRun) -> list[str | None]:
    """Each party as the run spells it, or None for one that it does not have."""
    known = result.manifest["parties"]
    return [known[at] if at >= 0 else None for at in match(names, known)]


def _owners(
    frame: pd.DataFrame, result: FinishedRun, party: str | None, notes: list[str]
) -> dict[str | None, Array]:
    column, everyone = party or result.experiment.data.party, np.arange(len(frame))
    shared = "the shared model with the parties' mean threshold, and no party's own repair"
    if column in frame.columns:
        codes, names = party_codes(frame[column], Data(), [])
        require_no_totals(codes, names, f"Column '{column}'")
        own = np.array([*own_names(names, result), None], object)
        if new := [each for each, known in zip(names, own, strict=False) if known is None]:
            notes.append(f"New to the run, and so given {shared}: {listed(new)}.")
        if blank := (codes < 0).sum():
            notes.append(f"With no '{column}', and so given {shared}: {counted(blank, 'row')}.")
        return {each: everyone[np.equal(own[codes], each)] for each in dict.fromkeys(own[codes])}
    if party and (own_name := own_names([party], result)[0]) is None:
        hint = suggest(party, [*result.manifest["parties"], *frame.columns])
        raise InputError(
            f"--party: '{party}' is no party or column. {hint} For a new party, leave it out."
        )
    if not party and "site" not in result.manifest:
        notes.append(f"No column names a party, so every row gets {shared} (--party).")
    return {own_name if party else result.manifest.get("site"): everyone}
