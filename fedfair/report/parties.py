"""A page for each party, which names no other."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from fedfair.base.text import in_prose, paragraph
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.report import sheets
from fedfair.report.answer import Answer
from fedfair.report.focus import Focus
from fedfair.report.harm import ELSEWHERE, gap_alone, in_short
from fedfair.report.remedies import DEAREST, by_shrinking
from fedfair.report.rows import Row, on_metric
from fedfair.report.sentences import (
    LEADS,
    cuts_sentence,
    gap_sentence,
    groups_sentence,
    other_gaps,
    other_gaps_sentence,
    quality_sentences,
    unequal_shares,
)
from fedfair.report.sheets import Sheet
from fedfair.report.unpaired import is_unpaired, level_quality
from fedfair.report.usefulness import accuracy_caveat, untraceable
from fedfair.report.words import lowered, model_name, percent, points

FAR_OFF = 0.05  # a mean risk, from the recorded rate


class Section(NamedTuple):
    answer: Answer
    verdicts: Sheet
    groups: Sheet
    intervals: Sheet
    pulls: Sheet
    strategies: Sheet
    missing: list[str]


class PartyPage(NamedTuple):
    name: str
    quality: str
    sections: list[Section]


def party_pages(focuses: Sequence[Focus]) -> list[PartyPage]:
    sections, first = [_sections(focus) for focus in focuses], focuses[0]
    return [
        PartyPage(
            party,
            paragraph(
                quality_sentences(first.rows("verdicts", party, metric=None))
                or _own_quality(first, party),
                accuracy_caveat(first, party),
                _miscalibration(first, party),
            ),
            [each[party] for each in sections],
        )
        for party in sections[0]
    ]


def _miscalibration(focus: Focus, party: str) -> str:
    """The party's own cut hides this from every figure that rests on decisions."""
    low, high, off = (focus.level(party)[f"calibration{end}"] for end in ("_low", "_high", ""))
    if not (low > FAR_OFF or high < -FAR_OFF):
        return ""
    way = "high" if off > 0 else "low"
    return f"The model's risks are {points(abs(off))} points too {way} here, on average."


def _own_quality(focus: Focus, party: str) -> str:
    return level_quality(focus, party) if focus.result.experiment.score else ""


def _sections(focus: Focus) -> dict[str, Section]:
    models = [m for m in focus.shortlist if m != CENTRALIZED or focus.result.experiment.score]
    sections, at_site = {}, "site" in focus.result.manifest  # which has no pooled figures
    blameless, shared_remedy = "" if at_site else untraceable(focus), _shared_remedy(focus)
    tested = set(focus.suspects["party"])
    for party in focus.by_party("verdicts", metric=None)["party"].unique():
        rows = focus.rows("verdicts", party, metric=None)
        headline, pulled = (
            on_metric(rows, focus.metric),
            [] if blameless else focus.rows("pulls", party),
        )
        own = {model: level for model in models if vars(level := focus.level(party, model))}
        if unpaired := is_unpaired(focus, headline):
            answer = gap_alone(focus, party)
        else:
            detail = paragraph(
                gap_sentence(focus, headline),
                unequal_shares(focus, party),
                groups_sentence(focus, focus.rows("groups", party), headline.joined),
                cuts_sentence(focus, party, headline.verdict),
                other_gaps_sentence(focus, rows),
                _own_updates(focus, party, pulled) if party in tested and not blameless else "",
            )
            answer = in_short(focus, rows)._replace(detail=detail)
        if answer.lead in (LEADS["worse"], ELSEWHERE):
            gaps = other_gaps(focus, rows, "worse") if answer.lead == ELSEWHERE else [headline]
            metric = min(gaps, key=lambda each: each.benefit).metric
            fix = _own_remedy(focus, own, metric) or shared_remedy * (metric == focus.metric)
            answer = answer._replace(step=fix or _what_to_ask(focus, own, metric))
        sections[party] = Section(
            answer,
            sheets.gap_levels(focus, rows)
            if unpaired
            else sheets.verdicts(focus, rows, f"Verdicts by {focus.name}"),
            sheets.group_rates(focus, party),
            sheets.group_intervals(focus, party),
            sheets.pulls(focus, pulled),
            _under_each_strategy(focus, own),
            _why_missing(focus, [row for row in rows if not unpaired or pd.isna(row.joined)]),
        )
    return sections


def _own_remedy(focus: Focus, levels: dict[str, Row], metric: str) -> str:
    """Another model of the run that gives the party a gap no wider than alone, or half as wide."""
    now = levels[focus.model]
    enough = levels[STANDALONE][metric] if STANDALONE in levels else now[metric] / 2
    barred = {STANDALONE, focus.model, *focus.passed_over}
    found = {
        model: own
        for model, own in levels.items()
        if model not in barred
        and own[metric] <= enough
        and now["accuracy"] - own["accuracy"] <= DEAREST
    }
    if not found:
        return ""
    model = max(found, key=lambda each: found[each]["accuracy"])
    return (
        f"Ask for {model}, which gives this party a gap of {points(found[model][metric])} points "
        f"and an accuracy of {percent(found[model]['accuracy'])}."
    )


def _shared_remedy(focus: Focus) -> str:
    """Leaving a party out is none, since this page names no other."""
    if not any(each.helps for each in by_shrinking(focus)):
        return ""
    return f"Ask for a model that relies less on {focus.name}, which narrowed the federation's gap."


def _what_to_ask(focus: Focus, levels: dict[str, Row], metric: str) -> str:
    repairable = metric in ("dp_gap", "eo_gap", "opportunity_gap") and not focus.schema.classes
    ask = (
        "the repair “no-harm”, with which this party can narrow this gap"
        if repairable
        else "an audit of other strategies"
    )
    if STANDALONE not in levels:
        return f"Ask for {ask}."
    gap, accuracy = points(levels[STANDALONE][metric]), percent(levels[STANDALONE]["accuracy"])
    return (
        f"Ask for {ask}. Until then, its own model has a gap of {gap} points and is {accuracy} "
        "accurate."
    )


def _under_each_strategy(focus: Focus, levels: dict[str, Row]) -> Sheet:
    return Sheet(
        "party-strategies",
        "What the other models would give this party",
        "Accuracy in percent, and the gap in points.",
        ["Model", "Accuracy", focus.titles[focus.metric]],
        [
            [model_name(model), points(own["accuracy"]), points(own[focus.metric])]
            for model, own in levels.items()
            if len(focus.result.strategies) > 1
        ],
    )


def _why_missing(focus: Focus, verdicts: list[Row]) -> list[str]:
    """One line for each reason, however many measures share it."""
    measures: dict[str, list[str]] = {}
    for row in (row for row in verdicts if row.verdict == "not estimable"):
        measures.setdefault(row.reason, []).append(lowered(focus.titles[row.metric]))
    lines = (f"{in_prose(names, 12)}: {reason}." for reason, names in measures.items())
    return [line[0].upper() + line[1:] for line in lines]


def _own_updates(focus: Focus, party: str, pulls: list[Row]) -> str:
    if party not in focus.flagged:
        return "This party's records do not stand out as widening the shared model's gap."
    finding = (
        "Row for row, this party's records pull the shared model's gap wider than the others' "
        "do, by more than chance explains."
    )
    most = ""
    if widening := [each for each in pulls if each.pull < 0]:
        top = min(widening, key=lambda each: each.pull)
        whose = f"{focus.name} = {top['group']}{sheets.WITH.get(top['label'], '')}"
        here, elsewhere = percent(top["share"]), percent(top["share_elsewhere"])
        shares = f"{here} of its rows, against {elsewhere} elsewhere"
        fewer = top["mean_score"] >= 0 or pd.isna(top["mean_score"])
        most = f"The largest part comes from its records of {whose}, which are {shares}"
        most += ". Such records narrow the gap, and this party's add less than others' do." * bool(
            fewer
        )
        most += "." * (not fewer)
    return paragraph(finding, most, "That is an effect, not a finding of fault.")
