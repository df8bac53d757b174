"""Every change that is beyond noise, as a sentence that says for whom, and which way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from fedfair.base.text import counted, in_prose
from fedfair.data.rows import POOLED
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.changes.table import BETTER, KEYS, MOVED, NEITHER, WORSE
from fedfair.report.text.words import lowered, points

PLAIN = ("auroc", "brier")
OWN = "each party's own model"
LEADS = {WORSE: "Worse", BETTER: "Better", NEITHER: "Neither better nor worse"}


class Headline(NamedTuple):
    """A `sentence` on all the changes, and the `findings`, the worse first."""

    sentence: str
    findings: list[str]


def headline(changes: pd.DataFrame, titles: Mapping[str, str], periods: str) -> Headline:
    """Of one run's `changes`, whose leading model comes first. `periods` reads "from A to B"."""
    if changes["low"].isna().all():
        return Headline("One run has no intervals. Repeat its command to add them.", [])
    # The outcome's own rate is the same figure beside every model.
    found = changes[changes["discovery"]]
    again = found.duplicated([*KEYS, "before", "after"]) & (found["metric"] == "outcome_rate")
    found, lead, findings = found[~again], changes["model"].iloc[0], []
    whose = ["model", "party", "group", "groups_of"]
    found = found.assign(groups_of=found["attribute"].where(found["group"] != "", ""))
    for direction, word in LEADS.items():
        for _, rows in found[found["direction"] == direction].groupby(whose, sort=False):
            moves = "; ".join(_move(row, titles) for row in rows.itertuples())
            model = (first := rows.iloc[0]).model
            other = f", with {OWN if model == STANDALONE else model}" * (model != lead)
            findings.append(f"{word} {for_whom(first)}{other}, {periods}: {moves}.")
    counts = found["direction"].value_counts()
    said = in_prose(f"{counts[way]} {LEADS[way].lower()}" for way in LEADS if way in counts)
    sentence = f"{counted(len(found), 'figure')} changed beyond noise: {said}."
    if found.empty:
        sentence = f"Nothing changed beyond noise {periods}."
    if (changes["verdict"].isin(MOVED) & ~changes["discovery"]).any():
        sentence += ' What is marked "possibly" could be chance, among so many figures.'
    return Headline(sentence, findings)


def for_whom(row: Any) -> str:
    """Whose figure a row of the changes is, as in "for sex = F at North"."""
    people = f"for {row.attribute} = {row.group} " * bool(row.group)
    return people + ("in all parties' rows together" if row.party == POOLED else f"at {row.party}")


def figure(metric: str, value: float, signed: bool = False) -> str:
    """As a report has it: AUROC and the Brier score as they are, and the rest times 100."""
    return points(value / 100, signed, 3) if metric in PLAIN else points(value, signed)


def _move(row: Any, titles: Mapping[str, str]) -> str:
    is_gap = row.attribute and not row.group
    title = lowered(titles.get(row.metric, row.metric)) + f" by {row.attribute}" * bool(is_gap)
    unit = (
        "" if row.metric in PLAIN else " points" if is_gap or row.metric == "calibration" else "%"
    )
    before, after = (figure(row.metric, each) + unit for each in (row.before, row.after))
    used = figure(row.metric, row.in_use) + unit if pd.notna(row.in_use) else after
    beside = f" ({used} with the model in use)" * (used != after)
    return f"{title} {row.verdict} from {before.removesuffix(' points')} to {after}{beside}"
