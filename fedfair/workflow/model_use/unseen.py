"""Of a later table, only the rows that a run's models did not learn from."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedfair.base.arrays import Array
from fedfair.base.text import counted, listed
from fedfair.config.data import Data
from fedfair.data.federation import Federation
from fedfair.data.fingerprints import fingerprints_of
from fedfair.data.periods import Range, selected
from fedfair.data.reading.header import respellings
from fedfair.data.recognition import recognised
from fedfair.data.rows import Rows
from fedfair.errors import InputError
from fedfair.report.sentences.period import SEEN_IN_TRAINING
from fedfair.runs.fingerprint_file import KEY_VARIABLE, key_path, open_fingerprints
from fedfair.runs.finished import FinishedRun
from fedfair.workflow.model_use.predict import own_names

Seen = dict[str, Array]  # by party, which of its rows
UNCHECKED = (
    "This run has no fingerprints of its rows, so they are known only if they come first in this "
    "table."
)


class AllSeenError(InputError):
    """The table has only rows that the models learned from."""


def only_unseen(found: Federation, result: FinishedRun, data: Data) -> Federation:
    """Without the run's own rows, the other rows of their people, and the run's own period."""
    spelled = dict(zip(found.parties, own_names(list(found.parties), result), strict=True))
    found, is_dated = _outside_its_period(found, result)
    spelled = {party: spelled[party] for party in found.parties}
    if result.folder.fingerprints.exists():
        seen, limit = _by_fingerprints(found, result, data, spelled, is_dated)
    elif result.experiment.data.weighing_columns:  # whose counts are not those of its first rows
        if not is_dated and any(spelled.values()):
            raise InputError(
                "This run has no fingerprints of its rows, so those that its models were trained "
                f"on cannot be left out.{_how_to_check(result)} If you know that every row is of "
                "someone new, add --all-new."
            )
        return found
    else:
        seen, limit = _by_counts(found, result, spelled), UNCHECKED + _how_to_check(result)
    if limit and not is_dated:
        found = replace(found, notes=[*found.notes, limit])
    if not any(own.any() for own in seen.values()):
        return found
    seen = _with_their_units(found, seen)
    where = listed(f"{party} ({own.sum():,})" for party, own in seen.items() if own.any())
    count = counted(sum(own.sum() for own in seen.values()), "row")
    return _without(found, seen, f"{count} that the run had, or whose people it had, at {where}")


def _outside_its_period(found: Federation, result: FinishedRun) -> tuple[Federation, bool]:
    """And whether the table shows that. A corrected row has another fingerprint, but not date."""
    assert found.table
    frame, origin, positions = found.table
    for name, selection in result.experiment.data.period.items():
        headings, ends = respellings(frame.columns, [name]), Range.read(selection)
        has_no_end = ends and not ends.high and result.folder.fingerprints.exists()
        if not headings or has_no_end:
            break
        inside = selected(frame[next(iter(headings))], selection, origin, needed=False)
        seen = {party: inside[rows] for party, rows in positions.items()}
        count = sum(own.sum() for own in seen.values())
        said = f"{counted(count, 'row')} with {name} in {selection}, the run's own period"
        return _without(found, seen, said) if count else found, True
    return found, False


def _by_fingerprints(
    found: Federation,
    result: FinishedRun,
    data: Data,
    spelled: dict[str, str | None],
    is_dated: bool,
) -> tuple[Seen, str]:
    """With a sentence on what they may have missed, if anything."""
    assert found.table
    at_site = "site" in result.manifest
    if not (opened := open_fingerprints(result.folder, at_site)):
        if is_dated or not any(spelled.values()):
            return {}, ""
        raise InputError(
            "To leave out the rows that the models were trained on, evaluate needs the key that "
            f"the audit kept where it ran, and {key_path(result.folder, at_site)} is not that key. "
            f"Evaluate there{f', or name its folder as {KEY_VARIABLE}' * (not at_site)}. If you "
            "know that every row is of someone new, add --all-new."
        )
    trained, key = opened
    headings = respellings(found.table.frame.columns, list(filter(None, [trained.key_column])))
    new = fingerprints_of(found, key.hashing, data, next(iter(headings), data.unit))
    seen, is_estimate = recognised(new, trained.parties, spelled, not is_dated)
    count = sum(own.sum() for own in seen.values())
    had = sum(len(own.rows) for own in trained.parties.values())
    if headings or count >= had or data.period:  # which may leave the run's rows unread
        return seen, ""
    doubt = "a row whose inputs were edited may not be known again"
    if is_estimate:
        doubt = "that is an estimate, since different people have the same row"
    return seen, (
        f"This table has {count:,} of the run's {had:,} rows. With no key for a person, {doubt}."
    )


def _by_counts(found: Federation, result: FinishedRun, spelled: dict[str, str | None]) -> Seen:
    """A party's first rows are the run's if each group has exactly the run's rows and events."""
    if "make_up" not in result.manifest["tables"]:
        return {}
    seen, table = {}, result.make_up
    for party, rows in found.parties.items():
        if len(own := table[table["party"] == spelled[party]]):
            count = round(own["rows"].iloc[0] / own["share"].iloc[0])
            first = rows.take(np.arange(min(count, len(rows.labels))))
            if all(_has_counts(first, result, each) for each in own.itertuples()):
                seen[party] = np.arange(len(rows.labels)) < count
    return seen


def _has_counts(rows: Rows, result: FinishedRun, counts: Any) -> bool:
    at, attribute = next(
        each for each in enumerate(result.schema.attributes) if each[1].name == counts.attribute
    )
    labels = rows.labels[rows.groups[:, at] == attribute.groups.index(counts.group)]
    return len(labels) == counts.rows and not abs(labels.mean() - counts.favourable_rate) > 1e-6


def _how_to_check(result: FinishedRun) -> str:
    if "run_id" in result.manifest:
        return " Each site can evaluate its own run folder, which has them."
    if result.experiment.data.source in ("table", "images") and "site" not in result.manifest:
        return " To add them, repeat the audit's command, which trains nothing again."
    return ""


def _with_their_units(found: Federation, seen: Seen) -> Seen:
    """Copies of those rows, and the same people's other visits, as this table shows them."""
    whole = {p: seen.get(p, np.zeros(len(r.labels), bool)) for p, r in found.parties.items()}
    units = {p: rows.units for p, rows in found.parties.items() if rows.units is not None}
    if not units:
        return whole
    met = np.concatenate([own[whole[party]] for party, own in units.items()])
    return {party: np.isin(own, met) for party, own in units.items()}


def _without(found: Federation, seen: Seen, said: str) -> Federation:
    assert found.table
    if all(own.all() for own in seen.values()):
        raise AllSeenError(
            f"The models were trained on these very rows: {found.table.origin} gives only {said}. "
            "Give new ones. If they only look alike, add --all-new."
        )
    note = f"{SEEN_IN_TRAINING}: {said}. --all-new would keep them."
    return found.keeping({party: ~own for party, own in seen.items()}, [note])
