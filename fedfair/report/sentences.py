"""Sentences on one party's verdicts, or on the federation's."""

import numpy as np
import pandas as pd

from fedfair.base.text import in_prose, listed, paragraph
from fedfair.data.rows import POOLED
from fedfair.metrics.gaps import CORE
from fedfair.report.focus import Focus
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


def gap_sentence(focus: Focus, row: pd.Series) -> str:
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
    alone, joined = (each.get(party, np.nan) for each in focus.selection_rates)
    if not abs(alone - joined) > UNEQUAL * min(alone, joined):
        return ""
    return (
        f"The two flag different shares of people, {percent(alone)} alone and {percent(joined)} "
        "joined, which by itself moves the gaps and the accuracy."
    )


def set_off(meaning: str) -> str:
    """Closes an aside that the words have opened, for a sentence that goes on after them."""
    return meaning + "," * (", or " in meaning)


def groups_sentence(focus: Focus, groups: pd.DataFrame, gap: float, joined: bool = True) -> str:
    """The two groups at the ends of this gap, from rows of the groups table."""
    floor = focus.result.experiment.groups.min_share * groups["rows"].sum()
    large = groups[groups["rows"] > floor].set_index("group")
    for column, (figure, _) in focus.figures[focus.metric].items():
        rates = large[column].dropna()
        if rates.nunique() > 1 and abs(rates.max() - rates.min() - gap) < SAME:
            ends = [rates.idxmin(), rates.idxmax()]
            low, high = (f"{percent(rates[group])} for {group}" for group in ends)
            recorded = _recorded(large.loc[rates.index], ends) if focus.metric == "dp_gap" else ""
            said = f"{'after joining, ' * joined}{figure} runs from {low} to {high}."
            return paragraph(said[0].upper() + said[1:], recorded)
    return ""


def _recorded(groups: pd.DataFrame, ends: list[str]) -> str:
    """A wider gap can be a better model of a real difference."""
    if "outcome_rate" not in groups or (rates := groups["outcome_rate"]).isna().any():
        return ""
    gap, (low, high) = points(rates.max() - rates.min()), (percent(rates[group]) for group in ends)
    if [rates.idxmin(), rates.idxmax()] == ends:
        return f"The recorded outcome's own gap is {gap} points, from {low} to {high}."
    return (
        f"Their recorded outcomes are {low} and {high}; that gap, over all groups, is {gap} points."
    )


def cuts_sentence(focus: Focus, cuts: pd.DataFrame, verdict: str) -> str:
    """From one party's rows of the cuts table, for one gap."""
    if cuts.empty or verdict == "not estimable" or (cuts := cuts.dropna(subset="benefit")).empty:
        return ""
    if (cuts["verdict"] == verdict).all():
        least, most = cuts["share"].min(), cuts["share"].max()
        return f"The verdict is the same at cuts from the top {least:.0%} to {most:.0%}."
    said = {"worse": "it widens", "better": "it narrows", "unclear": "the change is within noise"}
    shares = {name: cuts.loc[cuts["verdict"] == name, "share"] for name in said}
    clauses = [
        f"{said[name]} at the top {listed((f'{share:.0%}' for share in found), last=' or ')}"
        for name, found in shares.items()
        if len(found)
    ]
    return f"The verdict depends on the cut: {'; '.join(clauses)}."


def other_gaps(focus: Focus, rows: pd.DataFrame, verdict: str) -> pd.DataFrame:
    """The gaps beside the leading one that surely have this verdict."""
    gaps = rows[rows["metric"].isin(focus.gaps)]
    # Among the further gaps, one would often look changed by chance.
    sure = gaps["metric"].isin(CORE) | (gaps["p_value"] * (len(gaps) - len(CORE)) < LEVEL)
    return gaps[(gaps["verdict"] == verdict) & sure & (gaps["metric"] != focus.metric)]


def other_gaps_sentence(focus: Focus, rows: pd.DataFrame) -> str:
    """Keeps a calm answer on one gap from hiding harm on another."""
    if (rows.loc[rows["metric"] == focus.metric, "verdict"] == "worse").any():
        return ""
    widened = [
        f"the {lowered(focus.titles[r.metric])} widened by {points(-r.benefit)} points"
        for r in other_gaps(focus, rows, "worse").itertuples()
    ]
    return f"But {in_prose(widened)}." * bool(widened)


def quality_sentences(rows: pd.DataFrame) -> str:
    """On accuracy and AUROC, from one party's verdicts."""
    sentences = []
    for metric, name, said in (("auroc", "AUROC", decimal), ("accuracy", "Accuracy", percent)):
        for row in rows[(rows["metric"] == metric) & rows["benefit"].notna()].itertuples():
            verb = {"better": "rose", "worse": "fell", "unclear": "went"}[row.verdict]
            noise = ", which is within noise" * (row.verdict == "unclear")
            sentences.append(
                f"{name} {verb} from {said(row.standalone)} to {said(row.joined)}{noise}."
            )
    return paragraph(*sentences)
