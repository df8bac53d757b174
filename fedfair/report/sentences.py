"""Sentences on one party's verdicts, or on the federation's."""

import pandas as pd

from fedfair.base.text import in_prose, listed, paragraph
from fedfair.data.rows import POOLED
from fedfair.metrics.gaps import CORE
from fedfair.protocol.jobs import STANDALONE
from fedfair.report.focus import Focus
from fedfair.report.rows import Row, on_metric
from fedfair.report.words import decimal, lowered, percent, points

SAME = 5e-4  # two figures this close print alike
LEVEL = 0.05
LEADS = {
    "worse": "Yes.",
    "better": "No, fairer.",
    "unclear": "Unclear.",
    "not estimable": "Cannot tell.",
}
UNEQUAL = 0.25  # of the smaller share


def gap_sentence(focus: Focus, row: Row) -> str:
    """From one row of verdicts."""
    gap = f"The gap between {focus.name} groups in {set_off(focus.meanings[row.metric])}"
    if row.verdict == "not estimable":
        return f"{gap} cannot be estimated: {row.reason}."
    change = f"from {points(row.standalone)} points when training alone to {points(row.joined)}"
    if row.verdict == "unclear":
        unseen = f"A change under about {points(row.detectable)} points"
        sentence = f"{gap} went {change}, which is within noise. "
        sentence += f"{unseen if row.detectable < 1 else 'Any change'} could have gone unseen."
    else:
        least, most = (points(end) for end in sorted([abs(row.low), abs(row.high)]))
        verb = "widened" if row.verdict == "worse" else "narrowed"
        sentence = f"{gap} {verb} {change} (95% interval: by {least} to {most})."
    if row.noise_floor > row.joined / 2:
        sentence += f" Even a fair model would show about {points(row.noise_floor)} on these rows."
    return paragraph(sentence, row.reason and f"{row.reason[0].upper()}{row.reason[1:]}.")


def unequal_shares(focus: Focus, party: str) -> str:
    """Given decisions, and tied scores, cannot always be brought to one operating point."""
    if not focus.result.experiment.score or (party == POOLED and focus.has_unlabelled):
        return ""
    alone, joined = (focus.level(party, m)["selection_rate"] for m in (STANDALONE, focus.model))
    if not abs(alone - joined) > UNEQUAL * min(alone, joined):
        return ""
    return (
        f"The two flag different shares of people, {percent(alone)} alone and {percent(joined)} "
        "joined, which by itself moves the gaps and the accuracy."
    )


def set_off(meaning: str) -> str:
    """Closes an aside that the words have opened, for a sentence that goes on after them."""
    return meaning + "," * (", or " in meaning)


def groups_sentence(focus: Focus, groups: list[Row], gap: float, joined: bool = True) -> str:
    """The two groups at the ends of this gap, from rows of the groups table."""
    floor = focus.result.experiment.groups.min_share * sum(each.rows for each in groups)
    for column, (figure, _) in focus.figures[focus.metric].items():
        known = [each for each in groups if each.rows > floor and pd.notna(each[column])]
        if ends := _ends(known, column):
            spread = ends[1][column] - ends[0][column]
            if spread and abs(spread - gap) < SAME:
                low, high = (f"{percent(each[column])} for {each.group}" for each in ends)
                said = f"{'after joining, ' * joined}{figure} runs from {low} to {high}."
                recorded = _recorded(known, ends) if focus.metric == "dp_gap" else ""
                return paragraph(said[0].upper() + said[1:], recorded)
    return ""


def _ends(groups: list[Row], column: str) -> list[Row]:
    """The lowest and the highest."""
    return [end(groups, key=lambda each: each[column]) for end in (min, max) if groups]


def _recorded(groups: list[Row], ends: list[Row]) -> str:
    """A wider gap can be a better model of a real difference."""
    if any(pd.isna(each["outcome_rate"]) for each in groups):
        return ""
    least, most = _ends(groups, "outcome_rate")
    gap = points(most.outcome_rate - least.outcome_rate)
    low, high = (percent(each.outcome_rate) for each in ends)
    if least is ends[0] and most is ends[1]:
        return f"The recorded outcome's own gap is {gap} points, from {low} to {high}."
    return (
        f"Their recorded outcomes are {low} and {high}; that gap, over all groups, is {gap} points."
    )


def cuts_sentence(focus: Focus, party: str, verdict: str) -> str:
    cuts = [each for each in focus.rows("cuts", party) if pd.notna(each.benefit)]
    if not cuts or verdict == "not estimable":
        return ""
    if all(each.verdict == verdict for each in cuts):
        least, most = (each.share for each in _ends(cuts, "share"))
        return f"The verdict is the same at cuts from the top {least:.0%} to {most:.0%}."
    said = {"worse": "it widens", "better": "it narrows", "unclear": "the change is within noise"}
    clauses = [
        f"{said[name]} at the top {listed(shares, last=' or ')}"
        for name in said
        if (shares := [f"{each.share:.0%}" for each in cuts if each.verdict == name])
    ]
    return f"The verdict depends on the cut: {'; '.join(clauses)}."


def other_gaps(focus: Focus, rows: list[Row], verdict: str) -> list[Row]:
    """The gaps beside the leading one that surely have this verdict."""
    gaps = [row for row in rows if row.metric in focus.gaps]
    # Among the further gaps, one would often look changed by chance.
    sure = (r for r in gaps if r.metric in CORE or r.p_value * (len(gaps) - len(CORE)) < LEVEL)
    return [row for row in sure if row.verdict == verdict and row.metric != focus.metric]


def other_gaps_sentence(focus: Focus, rows: list[Row]) -> str:
    """Keeps a calm answer on one gap from hiding harm on another."""
    if on_metric(rows, focus.metric).verdict == "worse":
        return ""
    widened = [
        f"the {lowered(focus.titles[r.metric])} widened by {points(-r.benefit)} points"
        for r in other_gaps(focus, rows, "worse")
    ]
    return f"But {in_prose(widened)}." * bool(widened)


def quality_sentences(rows: list[Row]) -> str:
    """On accuracy and AUROC, from one party's verdicts."""
    sentences = []
    for metric, name, said in (("auroc", "AUROC", decimal), ("accuracy", "Accuracy", percent)):
        for row in (row for row in rows if row.metric == metric and pd.notna(row.benefit)):
            verb = {"better": "rose", "worse": "fell", "unclear": "went"}[row.verdict]
            noise = ", which is within noise" * (row.verdict == "unclear")
            sentences.append(
                f"{name} {verb} from {said(row.standalone)} to {said(row.joined)}{noise}."
            )
    return paragraph(*sentences)
