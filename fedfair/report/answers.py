"""The audit's three answers, in plain sentences."""

import shlex
from typing import NamedTuple

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.report.focus import Focus
from fedfair.report.words import MEANINGS, TIMES, count, listing, percent, points
from fedfair.stats.sources import MIN_PARTIES

SHRINK = 0.1  # the paper's factor; choosing one from the sweep would be choosing on test rows


class Answer(NamedTuple):
    question: str
    lead: str
    detail: str
    tone: str = ""  # a verdict, where the answer is one


def answers(focus: Focus) -> list[Answer]:
    return [harm(focus), origin(focus), remedy(focus)]


def gap_sentence(row: pd.Series) -> tuple[str, str]:
    """A short answer to "less fair?" and the sentence behind it, from one row of verdicts."""
    gap = f"gap between {row.attribute} groups in {MEANINGS[row.metric]}"
    if row.verdict == "not estimable":
        return "It cannot be told.", f"The {gap} cannot be estimated: {row.reason}."
    change = f"from {points(row.standalone)} points alone to {points(row.joined)}"
    if row.verdict == "unclear":
        return "Unclear.", (
            f"The {gap} went {change}, which is within noise. A change under about "
            f"{points(row.detectable)} points could have gone unseen."
        )
    least, most = sorted([abs(row.low), abs(row.high)])
    interval = f"{points(least)} to {points(most)} points, with 95% confidence"
    if row.verdict == "worse":
        return "Yes.", f"The {gap} widened {change} (by {interval})."
    return "No, fairer.", f"The {gap} narrowed {change} (by {interval})."


def accuracy_sentence(row: pd.Series) -> str:
    if row.verdict == "not estimable":
        return ""
    verb = {"better": "rose", "worse": "fell", "unclear": "went"}[row.verdict]
    noise = ", which is within noise" if row.verdict == "unclear" else ""
    return f"Accuracy {verb} from {percent(row.standalone)} to {percent(row.joined)}{noise}."


def verdict_counts(verdicts: pd.DataFrame) -> dict[str, int]:
    """Parties by verdict, where better and worse must also survive false-discovery control."""
    called = verdicts["verdict"].isin(["better", "worse"])
    held = verdicts["verdict"].mask(called & ~verdicts["discovery"].fillna(False), "unclear")
    return {
        name: int((held == name).sum()) for name in ("worse", "better", "unclear", "not estimable")
    }


def harm(focus: Focus) -> Answer:
    overall = focus.overall()
    lead, sentence = gap_sentence(overall)
    counts = verdict_counts(focus.by_party("verdicts"))
    parties = (
        f"Of {len(focus.parties)} parties, {count(counts['worse'], 'is', 'are')} clearly worse "
        f"off and {counts['better']} clearly better off"
    )
    if counts["not estimable"]:
        parties += f"; {counts['not estimable']} cannot be judged"
    tone = overall.verdict
    if counts["worse"] and tone != "worse":
        lead, tone = "For some parties, yes.", "worse"
    everyone = f"Over everyone's rows, {sentence[0].lower()}{sentence[1:]}"
    detail = f"{everyone} {parties}. {accuracy_sentence(focus.overall(metric='accuracy'))}"
    return Answer("Did joining make the model less fair?", lead, detail.strip(), tone)


def origin(focus: Focus) -> Answer:
    question, ranked = "Whose updates did it?", focus.table("sources").dropna(subset="influence")
    flagged = list(ranked.loc[ranked["flagged"].fillna(False), "party"])
    widening = listing(ranked.loc[ranked["influence"] < 0, "party"].head(3))
    if ranked.empty:
        off = focus.result.experiment.influence == "off"
        lead, detail = (
            "Not measured.",
            "Influence is off." if off else "No party can measure the gap.",
        )
    elif flagged:
        lead = f"{listing(flagged, 4)}."
        detail = "Updates from there widened the gap by more than chance explains."
    elif not widening:
        lead, detail = "No one's.", "No party's updates widened the gap more than the others' did."
    elif ranked["flagged"].isna().all():
        lead = "Too few parties to single one out."
        detail = (
            f"Updates from {widening} widened the gap most, but with under {MIN_PARTIES} "
            "parties that cannot be told from chance."
        )
    else:
        lead = "No party stands out."
        detail = f"Updates from {widening} widened the gap most, but within what chance gives."
    return Answer(question, lead, f"{detail} {_route(focus)}".strip())


def _route(focus: Focus) -> str:
    """Through which inputs the gap arises."""
    carried = focus.table("proxies")
    if carried.empty:
        return ""
    top = carried[carried["contribution"] > 0]["column"].head(3)
    if top.empty:
        return ""
    if top.iloc[0] in focus.columns:
        return f"The input that most separates the groups' predictions is {top.iloc[0]} itself."
    unseen = "" if focus.columns else f"The model never sees {focus.attribute}. "
    return f"{unseen}The inputs that most separate the groups' predictions: {listing(top)}."


def remedy(focus: Focus) -> Answer:
    leads, sentences = [], []
    for lead, sentence in (*_by_scaling(focus), *_by_leaving_out(focus)):
        leads += [lead] if lead else []
        sentences.append(sentence)
    if focus.table("what_if").empty and (names := _worth_leaving_out(focus)):
        sentences.append(
            f"To retrain without the strongest sources, add --without {shlex.quote(names)}."
        )
    lead = leads[0] if leads else "Nothing tried here does."
    return Answer("What fixes it?", lead, " ".join(sentences))


def _by_scaling(focus: Focus) -> list[tuple[str, str]]:
    sweep = focus.table("scaling", parameters="sensitive")
    means = sweep.groupby("factor")[["accuracy", focus.metric]].mean().dropna()
    if not {SHRINK, 1} <= set(means.index):
        return []
    (accuracy, gap), (new_accuracy, new_gap) = means.loc[1], means.loc[SHRINK]
    sentence = (
        f"Scaling the weights that read {focus.attribute} by {TIMES}{SHRINK} takes the average "
        f"party's gap from {points(gap)} to {points(new_gap)} points, and its accuracy from "
        f"{percent(accuracy)} to {percent(new_accuracy)}."
    )
    helps = gap - new_gap > focus.overall().detectable
    return [(f"Relying less on {focus.attribute}." if helps else "", sentence)]


def _by_leaving_out(focus: Focus) -> list[tuple[str, str]]:
    found = []
    for row in focus.table("what_if", party=POOLED).dropna(subset="benefit").itertuples():
        names = listing(row.without.split(", "), 4)
        size = points(abs(row.benefit))
        verb = "narrows" if row.benefit > 0 else "widens"
        noise = ", which is within noise" if row.verdict == "unclear" else ""
        sentence = f"Retraining without {names} {verb} the gap by {size} points{noise}."
        found.append((f"Training without {names}." if row.verdict == "better" else "", sentence))
    return found


def _worth_leaving_out(focus: Focus) -> str:
    ranked = focus.table("sources")
    ranked = ranked[ranked["influence"] < 0]
    if ranked["flagged"].any():
        flagged = ranked.loc[ranked["flagged"].fillna(False), "party"]
        experiment = focus.result.experiment
        default = (focus.attribute, focus.metric) == (
            experiment.data.sensitive[0],
            experiment.metric,
        )
        return "flagged" if default else ",".join(flagged)
    return ",".join(ranked["party"].head(1)) if ranked["flagged"].isna().all() else ""
