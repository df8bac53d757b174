"""The audit's three answers, in plain sentences."""

from typing import NamedTuple

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.metrics import GAP_RATES, RATES
from fedfair.report.focus import Focus, clear_verdicts
from fedfair.report.remedies import remedy
from fedfair.report.words import (
    MEANINGS,
    METRICS,
    RATE_NAMES,
    count,
    listing,
    paragraph,
    percent,
    points,
)
from fedfair.stats.sources import MIN_PARTIES

NOTABLE = 0.1  # of the largest contribution, for an input to be named
UNTRAINED = (
    "The shared model does no better than giving everyone the same prediction, so its gaps mean "
    "little. Try more rounds, or training.class_weights=balanced."
)
ELSEWHERE = "By another measure, yes."


class Answer(NamedTuple):
    question: str
    lead: str
    detail: str
    tone: str = ""  # a verdict, where the answer is one


def answers(focus: Focus) -> list[Answer]:
    return [harm(focus), origin(focus), Answer("What fixes it?", *remedy(focus))]


def gap_sentence(row: pd.Series) -> tuple[str, str]:
    """A short answer to "less fair?" and the sentence behind it, from one row of verdicts."""
    gap = f"The gap between {row.attribute} groups in {MEANINGS[row.metric]}"
    if row.verdict == "not estimable":
        return "Cannot tell.", f"{gap} cannot be estimated: {row.reason}."
    change = f"from {points(row.standalone)} points when training alone to {points(row.joined)}"
    if row.verdict == "unclear":
        unseen = f"A change under about {points(row.detectable)} points"
        lead, sentence = "Unclear.", f"{gap} went {change}, which is within noise. "
        sentence += f"{unseen if row.detectable < 1 else 'Any change'} could have gone unseen."
    else:
        lead, verb = ("Yes.", "widened") if row.verdict == "worse" else ("No, fairer.", "narrowed")
        least, most = (points(end) for end in sorted([abs(row.low), abs(row.high)]))
        sentence = f"{gap} {verb} {change} (95% interval for the change: {least} to {most})."
    if row.noise_floor > row.joined / 2:
        sentence += f" Even a fair model would show about {points(row.noise_floor)} on these rows."
    return lead, sentence


def groups_sentence(focus: Focus, groups: pd.DataFrame) -> str:
    """Which groups are at the two ends of the gap, from rows of the groups table."""
    counted = groups[
        groups["rows"] > focus.result.experiment.groups.min_share * groups["rows"].sum()
    ]
    rates = [counted.set_index("group")[RATES[at]].dropna() for at in GAP_RATES[focus.metric]]
    rates = [each for each in rates if each.nunique() > 1]
    if not rates:
        return ""
    rate = max(rates, key=lambda each: each.max() - each.min())
    low, high = (f"{percent(rate[group])} for {group}" for group in (rate.idxmin(), rate.idxmax()))
    return f"After joining, {RATE_NAMES[rate.name]} runs from {low} to {high}."


def other_gaps_sentence(rows: pd.DataFrame, metric: str) -> str:
    """Keeps a calm answer on one gap from hiding harm on another."""
    worse = rows[(rows["verdict"] == "worse") & (rows["metric"] != "accuracy")]
    if worse.empty or metric in set(worse["metric"]):
        return ""
    gaps = [
        f"the {METRICS[r.metric].lower()} widened by {points(-r.benefit)} points"
        for r in worse.itertuples()
    ]
    return f"But {listing(gaps)}."


def accuracy_sentence(row: pd.Series) -> str:
    if row.verdict == "not estimable":
        return ""
    verb = {"better": "rose", "worse": "fell", "unclear": "went"}[row.verdict]
    noise = ", which is within noise" if row.verdict == "unclear" else ""
    return f"Accuracy {verb} from {percent(row.standalone)} to {percent(row.joined)}{noise}."


def verdict_counts(verdicts: pd.DataFrame) -> dict[str, int]:
    held = clear_verdicts(verdicts)
    return {
        name: int((held == name).sum()) for name in ("worse", "better", "unclear", "not estimable")
    }


def harm(focus: Focus) -> Answer:
    overall, counts = focus.overall(), verdict_counts(focus.by_party("verdicts"))
    (lead, sentence), tone = gap_sentence(overall), overall.verdict
    others = other_gaps_sentence(focus.table("verdicts", party=POOLED, metric=None), focus.metric)
    possibly = (focus.by_party("verdicts")["verdict"] == "worse").sum()
    if counts["worse"] and tone != "worse":
        lead, tone = "For some parties, yes.", "worse"
    elif others:
        lead, tone = ELSEWHERE, "worse"
    if focus.untrained:
        lead, tone = "Cannot tell.", "not estimable"
    detail = paragraph(
        UNTRAINED * bool(focus.untrained),
        f"Over everyone's rows, t{sentence[1:]}",
        groups_sentence(focus, focus.table("groups", party=POOLED)),
        others,
        _parties_sentence(counts),
        f"{count(possibly, 'party is', 'parties are')} possibly worse off."
        * bool(possibly and not counts["worse"]),
        accuracy_sentence(focus.overall(metric="accuracy")),
        "These figures leave out the parties without labels." * focus.has_unlabelled,
    )
    return Answer(f"Did joining make the model less fair by {focus.attribute}?", lead, detail, tone)


def _parties_sentence(counts: dict[str, int]) -> str:
    total, unjudged = sum(counts.values()), counts["not estimable"]
    if unjudged == total:
        return "No party can be judged on its own rows."
    worse, better = (
        count(counts[name], "is", "are") if counts[name] else "none is"
        for name in ("worse", "better")
    )
    rest = f"; {unjudged} cannot be judged" if unjudged else ""
    if worse == better == "none is":
        return f"Of {total} parties, none is clearly worse or better off{rest}."
    return f"Of {total} parties, {worse} clearly worse off and {better} clearly better off{rest}."


def origin(focus: Focus) -> Answer:
    ranked, flagged = focus.sources, focus.flagged
    widening = listing(ranked.loc[ranked["influence"] < 0, "party"].head(3))
    most = f"Updates from {widening} did most to widen the gap{focus.approximate}"
    if focus.result.experiment.influence == "off":
        lead, detail = "Not measured.", "This audit ran with influence turned off."
    elif ranked.empty:
        lead, detail = "Cannot tell.", "No party can measure the gap on its own rows."
    elif flagged:
        lead = f"{listing(flagged, 4)}."
        detail = (
            f"{'Its' if len(flagged) == 1 else 'Their'} updates widened the gap by more than "
            f"chance explains{focus.approximate}. That is an effect, not a finding of fault."
        )
    elif not widening:
        lead = "No party stands out."
        detail = f"On average, no party's updates widened the gap{focus.approximate}."
    elif ranked["flagged"].isna().all():
        lead = "Too few parties to say."
        detail = f"{most}, but with under {MIN_PARTIES} parties that cannot be told from chance."
    else:
        lead, detail = "No party stands out.", f"{most}, but no more than chance could explain."
    if focus.altered and not ranked.empty:
        detail += f" This is about the shared model, before {focus.model} changes it."
    return Answer("Whose updates widened the gap?", lead, paragraph(detail, _route(focus)))


def _route(focus: Focus) -> str:
    """The inputs that carry the gap."""
    carried = focus.table("proxies").set_index("column")["contribution"]
    top = carried[carried > max(carried.max(), 0) * NOTABLE].index[:3]
    if top.empty:
        return ""
    names = [f"{name} itself" if name in focus.columns else name for name in top]
    unseen = "" if focus.columns else f"The model never sees {focus.attribute}. "
    return f"{unseen}The groups' predictions differ mainly through {listing(names)}."
