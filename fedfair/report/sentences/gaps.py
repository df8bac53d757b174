"""Sentences on one party's verdicts, or on the federation's."""

from math import nan

import pandas as pd

from fedfair.analyses.joining.verdicts import KEPT
from fedfair.answers.gap import Ends, GapAnswer, losses
from fedfair.base.table_rows import Row
from fedfair.base.text import counted, listed, paragraph
from fedfair.data.rows import POOLED
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.text.hidden import is_hidden, quotable
from fedfair.report.text.words import decimal, percent, points
from fedfair.report.view import ReportView, clear_verdicts

UNEQUAL = 0.25  # of the smaller share


def noise_sentence(row: Row) -> str:
    """What a row of verdicts could not have shown."""
    if row.verdict == "not estimable":
        return ""
    unseen = f"A change under about {points(row.detectable)} points"
    return paragraph(
        f"{unseen if row.detectable < 1 else 'Any change'} could have gone unseen."
        * (row.verdict == "unclear"),
        f"Even a fair model would show a gap of about {points(row.noise_floor)} on these rows."
        * (row.noise_floor > row.joined / 2),
        row.reason and f"{row.reason[0].upper()}{row.reason[1:]}.",
    )


def unequal_shares(view: ReportView, party: str) -> str:
    """Given decisions, and tied scores, cannot always be brought to one operating point."""
    if not view.result.experiment.score or (party == POOLED and view.has_unlabelled):
        return ""
    alone, joined = (view.level(party, m)["selection_rate"] for m in (STANDALONE, view.model))
    if is_hidden(alone, joined) or not abs(alone - joined) > UNEQUAL * min(alone, joined):
        return ""
    return (
        f"The two flag different shares of people, {percent(alone)} alone and {percent(joined)} "
        "joined, which by itself moves the gaps and the accuracy."
    )


def set_off(meaning: str) -> str:
    """Closes an aside that the words have opened, for a sentence that goes on after them."""
    return meaning + "," * (", or " in meaning)


def ends_sentence(view: ReportView, ends: Ends | None, joined: bool = True) -> str:
    """The two groups at the ends of the gap, with their recorded outcomes."""
    if not ends or ends.lowest[ends.figure] == ends.highest[ends.figure]:
        return ""
    figure = view.figures[view.metric][ends.figure][0]
    low, high = (f"{percent(each[ends.figure])} for {each.group}" for each in ends[1:])
    said = f"{'after joining, ' * joined}{figure} runs from {low} to {high}."
    if is_hidden(*(each[ends.figure] for each in ends[1:])):
        order = f"lowest for {ends.lowest.group} and highest for {ends.highest.group}"
        said = f"{'after joining, ' * joined}{figure} is {order}."
    rates = [each["outcome_rate"] for each in ends[1:]]
    recorded = "Their recorded outcomes are {} and {}.".format(*map(percent, rates))
    return paragraph(said[0].upper() + said[1:], recorded * quotable(*rates))


def recorded_gap(view: ReportView, found: GapAnswer) -> float:
    """The gap of the outcome itself, or NaN if it would give a withheld rate away."""
    _, groups = view.groups_beside_alone(found.verdict["party"])
    return nan if is_hidden(*(each["outcome_rate"] for each in groups)) else found.recorded_gap


def within_sentence(view: ReportView, row: Row | None) -> str:
    """From a row of `within_parties`."""
    if row is None:
        return ""
    sign = 1 if row.joined >= 0 else -1
    higher, lower = (row.group, row.other_group)[::sign]
    figure = view.figures[view.metric][row.figure][0]
    alone = "" if sign * row.standalone >= 0 else " the other way"
    verdict = {"worse": "a wider gap", "better": "a narrower gap"}.get(
        row.verdict, "not clearly a wider or a narrower gap"
    )
    return (
        f"Within parties, {figure} is {points(abs(row.joined))} points higher for {higher} than "
        f"for {lower}, against {points(abs(row.standalone))}{alone} alone, which is {verdict}."
    )


def cuts_sentence(view: ReportView, party: str, verdict: str) -> str:
    """Says whether the `verdict` on the gap holds when other shares of people are flagged."""
    cuts = [each for each in view.rows("cuts", party) if pd.notna(each.benefit)]
    if not cuts or verdict == "not estimable":
        return ""
    whose = "The federation's" if party == POOLED and len(view.parties) > 1 else "The"
    if all(each.verdict == verdict for each in cuts):
        least, most = cuts[0].share, cuts[-1].share
        flagged = f"the top {least:.0%} to the top {most:.0%}"
        return f"{whose} verdict is the same at thresholds that flag from {flagged}."
    said = {"worse": "it widens", "better": "it narrows", "unclear": "the change is within noise"}
    clauses = [
        f"{said[name]} at the top {listed(shares, last=' or ')}"
        for name in said
        if (shares := [f"{each.share:.0%}" for each in cuts if each.verdict == name])
    ]
    return f"{whose} verdict depends on the threshold: {'; '.join(clauses)}."


def verdict_counts(verdicts: pd.DataFrame) -> dict[str, int]:
    """How many parties have each verdict, once testing many parties is allowed for."""
    held = clear_verdicts(verdicts).tolist()
    return {name: held.count(name) for name in ("worse", "better", "unclear", "not estimable")}


def parties_sentence(view: ReportView) -> str:
    """How many parties' own gaps changed."""
    own = view.by_party("verdicts")
    counts, total, kept = verdict_counts(own), len(own), (own["reason"] == KEPT).any()
    rest = unjudged(view, counts["not estimable"])
    if counts["not estimable"] == total:
        return (
            f"Of {total} parties,{rest[1:]}." if kept else "No party can be judged on its own rows."
        )
    if not (counts["worse"] or counts["better"]):
        return f"Of {total} parties, none has a clearly wider or narrower gap{rest}."
    narrowed = own.loc[clear_verdicts(own) == "better", "party"]
    costly = sum(bool(losses(view.rows("verdicts", party, metric=None))) for party in narrowed)
    cost = f", though {costly} of those {'is' if costly == 1 else 'are'} also less accurate"
    wider, narrower = (
        counted(counts[name], "has", "have") if counts[name] else "none has"
        for name in ("worse", "better")
    )
    return (
        f"Of {total} parties, {wider} a clearly wider gap and {narrower} a clearly narrower "
        f"one{cost * bool(costly)}{rest}."
    )


def unjudged(view: ReportView, count: int) -> str:
    """The end of a sentence that counts parties."""
    kept = int((view.by_party("verdicts")["reason"] == KEPT).sum())
    keeping = counted(kept, "keeps its verdict to itself", "keep their verdicts to themselves")
    return f"; {count - kept} cannot be judged" * bool(count > kept) + f"; {keeping}" * bool(kept)


def auroc_within_parties(view: ReportView, everyone: list[Row]) -> str:
    """The pooled figure also ranks one party's people against another's."""
    pooled = [row.verdict for row in everyone if row.metric == "auroc"]
    gains = view.by_party("verdicts", metric="auroc")["benefit"].dropna()
    for verdict, verb, against in (("worse", "rose", gains > 0), ("better", "fell", gains < 0)):
        if verdict in pooled and against.mean() > 0.5:
            return f"Yet at {against.sum()} of {len(gains)} parties, taken singly, AUROC {verb}."
    return ""


def quality_sentences(rows: list[Row]) -> str:
    """On accuracy and AUROC, from one party's verdicts."""
    sentences = []
    for metric, name, said in (("auroc", "AUROC", decimal), ("accuracy", "Accuracy", percent)):
        for row in (row for row in rows if row.metric == metric and pd.notna(row.benefit)):
            verb = {"better": "rose", "worse": "fell", "unclear": "went"}[row.verdict]
            noise = ", which is within noise" * (row.verdict == "unclear")
            moved = f"{verb} from {said(row.standalone)} to {said(row.joined)}"
            if is_hidden(row.joined):
                moved = (
                    f"{'fell' if row.benefit < 0 else 'rose'} by {points(abs(row.benefit))} points"
                )
            sentences.append(f"{name} {moved}{noise}.")
    return paragraph(*sentences)
