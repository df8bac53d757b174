"""The audit's three answers, in plain sentences."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.report.focus import Focus, clear_verdicts
from fedfair.report.words import (
    MEANINGS,
    METRICS,
    TIMES,
    count,
    listing,
    paragraph,
    percent,
    points,
)
from fedfair.stats.sources import MIN_PARTIES

SHRINK = 0.1  # the paper's factor; choosing one from the sweep would be choosing on test rows
NOTABLE = 0.1  # of the largest contribution, for an input to be named
ELSEWHERE = "By another measure, yes."


class Answer(NamedTuple):
    question: str
    lead: str
    detail: str
    tone: str = ""  # a verdict, where the answer is one


class Remedy(NamedTuple):
    name: str
    outcome: str  # a sentence on the gap and on the cost in accuracy
    helps: bool


def answers(focus: Focus) -> list[Answer]:
    return [harm(focus), origin(focus), remedy(focus)]


def gap_sentence(row: pd.Series) -> tuple[str, str]:
    """A short answer to "less fair?" and the sentence behind it, from one row of verdicts."""
    gap = f"The gap between {row.attribute} groups in {MEANINGS[row.metric]}"
    if row.verdict == "not estimable":
        return "Cannot tell.", f"{gap} cannot be estimated: {row.reason}."
    change = f"from {points(row.standalone)} points when training alone to {points(row.joined)}"
    if row.verdict == "unclear":
        lead, sentence = (
            "Unclear.",
            (
                f"{gap} went {change}, which is within noise. A change under about "
                f"{points(row.detectable)} points could have gone unseen."
            ),
        )
    else:
        lead, verb = ("Yes.", "widened") if row.verdict == "worse" else ("No, fairer.", "narrowed")
        least, most = (points(end) for end in sorted([abs(row.low), abs(row.high)]))
        sentence = f"{gap} {verb} {change} (by {least} to {most}, with 95% confidence)."
    if row.noise_floor > row.joined / 2:
        sentence += f" Even a fair model would show about {points(row.noise_floor)} on these rows."
    return lead, sentence


def other_gaps_sentence(rows: pd.DataFrame, metric: str) -> str:
    """Keeps a calm answer on one gap from hiding harm on another."""
    worse = list(rows.loc[(rows["verdict"] == "worse") & (rows["metric"] != "accuracy"), "metric"])
    if not worse or metric in worse:
        return ""
    return f"But {listing([f'the {METRICS[name].lower()}' for name in worse])} widened."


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
    if counts["worse"] and tone != "worse":
        lead, tone = "For some parties, yes.", "worse"
    elif others:
        lead, tone = ELSEWHERE, "worse"
    detail = paragraph(
        f"Overall, t{sentence[1:]}",
        others,
        _parties_sentence(counts),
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
    ranked, flagged = focus.sources, _flagged(focus)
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
        detail = f"No party's updates widened the gap more than the others'{focus.approximate}."
    elif ranked["flagged"].isna().all():
        lead = "Too few parties to say."
        detail = f"{most}, but with under {MIN_PARTIES} parties that cannot be told from chance."
    else:
        lead, detail = "No party stands out.", f"{most}, but no more than chance could explain."
    return Answer("Whose updates widened the gap?", lead, paragraph(detail, _route(focus)))


def _flagged(focus: Focus) -> list[str]:
    return list(focus.sources.loc[focus.sources["flagged"].fillna(False), "party"])


def _route(focus: Focus) -> str:
    """The inputs that carry the gap."""
    carried = focus.table("proxies").set_index("column")["contribution"]
    top = carried[carried > max(carried.max(), 0) * NOTABLE].index[:3]
    if top.empty:
        return ""
    names = [f"{name} itself" if name in focus.columns else name for name in top]
    unseen = "" if focus.columns else f"The model never sees {focus.attribute}. "
    return f"{unseen}The groups' predictions differ mainly through {listing(names)}."


def remedy(focus: Focus) -> Answer:
    """The first remedy that helps gives the lead. To report another kind, add it to `tried`."""
    tried = [*_by_strategy(focus), *_by_scaling(focus), *_by_leaving_out(focus)]
    outcomes = [each.outcome for each in tried]
    if helpful := [each.name for each in tried if each.helps]:
        lead = f"{helpful[0]} helps."
    elif tried:
        lead = "Nothing tried clearly helps."
    elif focus.overall().verdict == "not estimable":
        lead, outcomes = "Cannot tell.", ["A remedy cannot be tested on a gap that is unknown."]
    else:
        lead, outcomes = "No remedy was tested.", ["This run has no result for any remedy."]
    return Answer("What fixes it?", lead, paragraph(*outcomes, _next_step(focus)))


def _by_strategy(focus: Focus) -> Iterator[Remedy]:
    """The other strategy with the narrowest gap. Of a sweep, only its chosen setting counts."""
    rows, sweep = focus.compared().dropna(subset="gap"), focus.result.sweep
    passed_over = [focus.model, *focus.baselines, *sweep.loc[~sweep["chosen"], "model"]]
    others = rows.drop(passed_over, errors="ignore")
    if others.empty or focus.model not in rows.index:
        return
    best, now = others["gap"].idxmin(), rows.loc[focus.model]
    offsets = focus.result.manifest["strategies"][best]["uses_offsets"]
    yield Remedy(
        f"Switching to {best}",
        f"With {best} the gap is {points(rows['gap'][best])} points, against {points(now.gap)}, "
        f"and accuracy {percent(rows['accuracy'][best])}, against {percent(now.accuracy)}."
        + " It needs each person's group to predict."
        * offsets,
        _beats_noise(focus, best, now.gap - rows["gap"][best]),
    )


def _beats_noise(focus: Focus, model: str, narrowing: float) -> bool:
    """With no verdict to give the scale, every seed must narrow by more than the noise floor."""
    if pd.notna(detectable := focus.overall().detectable):
        return narrowing > detectable
    now, other = (
        focus.table("metrics", party=POOLED, model=m).set_index("seed")
        for m in (focus.model, model)
    )
    return all(now[focus.metric] - other[focus.metric] > now[f"{focus.metric}_floor"])


def _by_scaling(focus: Focus) -> Iterator[Remedy]:
    sweep = focus.table("scaling", parameters="sensitive")
    means = sweep.groupby("factor")[["accuracy", focus.metric]].mean().dropna()
    if {SHRINK, 1} <= set(means.index):
        (accuracy, gap), (new_accuracy, new_gap) = means.loc[1], means.loc[SHRINK]
        yield Remedy(
            f"Relying less on {focus.attribute}",
            f"Shrinking the model's weights on {focus.attribute} ({TIMES}{SHRINK}) takes the "
            f"average party's gap from {points(gap)} to {points(new_gap)} points, and its "
            f"accuracy from {percent(accuracy)} to {percent(new_accuracy)}.",
            gap - new_gap > focus.overall().detectable,
        )


def _by_leaving_out(focus: Focus) -> Iterator[Remedy]:
    for row in focus.table("what_if", party=POOLED).dropna(subset="benefit").itertuples():
        names = listing(row.without.split(", "), 4)
        verb = "narrows" if row.benefit > 0 else "widens"
        noise = " (within noise)" if row.verdict == "unclear" else ""
        cost = focus.table("what_if", party=POOLED, metric="accuracy", without=row.without)
        yield Remedy(
            f"Training without {names}",
            f"Retraining without {names} {verb} the gap by {points(abs(row.benefit))} "
            f"points{noise} and changes accuracy by {points(cost['benefit'].mean(), True)} points.",
            row.verdict == "better",
        )


def _next_step(focus: Focus) -> str:
    """How to ask for the what-if, when the run has none and there is someone to leave out."""
    experiment, ranked, names = focus.result.experiment, focus.sources, _flagged(focus)
    default = (focus.attribute, focus.metric) == (experiment.data.sensitive[0], experiment.metric)
    if names and default:
        names = ["flagged"]
    elif ranked["flagged"].isna().all():
        names = list(ranked.loc[ranked["influence"] < 0, "party"].head(1))
    if not names or len(focus.table("what_if")):
        return ""
    return (
        f"To test what leaving would do, audit again with --without {shlex.quote(','.join(names))}."
    )
