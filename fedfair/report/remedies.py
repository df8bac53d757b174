"""The third answer: what fixes it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.metrics import INFLUENCE_GAPS
from fedfair.report.focus import Focus
from fedfair.report.words import METRICS, TIMES, count, listing, paragraph, percent, points

SHRINK = 0.1  # the paper's factor; choosing one from the sweep would be choosing on test rows
DEAREST = 0.05  # in accuracy; any model can close a gap by learning nothing
NOTABLE = 0.02  # a widening of another gap that is worth a mention


class Remedy(NamedTuple):
    name: str
    outcome: str  # sentences on the gap and on the cost in accuracy
    clear: bool  # it narrows the gap by more than noise could
    narrowing: float
    accuracy_lost: float

    @property
    def helps(self) -> bool:
        return bool(self.clear and not self.accuracy_lost > DEAREST)

    def __str__(self) -> str:
        if self.helps or self.narrowing <= 0:
            return self.outcome
        why_not = "That costs too much accuracy." if self.clear else "That is within noise."
        return f"{self.outcome} {why_not}"


def remedy(focus: Focus) -> tuple[str, str]:
    """The lead, which names the remedy that clearly narrows the gap most, and the detail."""
    tried = [*_by_strategy(focus), *_by_scaling(focus), *_by_leaving_out(focus)]
    tried.sort(key=lambda each: (each.helps, each.narrowing), reverse=True)
    outcomes, verdict = list(map(str, tried)), focus.overall().verdict
    if tried and tried[0].helps:
        lead = f"{tried[0].name} helps."
    elif tried:
        lead = (
            "Nothing tried narrows it further."
            if verdict == "better"
            else "Nothing tried clearly helps."
        )
    elif verdict == "not estimable":
        lead, outcomes = "Cannot tell.", ["A remedy cannot be tested on a gap that is unknown."]
    else:
        lead, outcomes = "No remedy was tested.", ["Compare some with --strategy."]
    return lead, paragraph(*outcomes, _next_step(focus))


def _by_strategy(focus: Focus) -> Iterator[Remedy]:
    """The narrowest gap among the other strategies that leave the fewest parties worse off."""
    rows, sweep = focus.compared().dropna(subset="gap"), focus.result.sweep
    passed_over = [focus.model, *focus.baselines, *sweep.loc[~sweep["chosen"], "model"]]
    others = rows.drop(passed_over, errors="ignore")
    if others.empty or focus.model not in rows.index:
        return
    harmed, now = others["worse"].fillna(0), rows.loc[focus.model]
    too_dear = others["accuracy"] < now.accuracy - DEAREST
    best = min(others.index, key=lambda m: (too_dear[m], harmed[m], others["gap"][m]))
    gap, accuracy, worse = rows.loc[best, ["gap", "accuracy", "worse"]]
    whose = "the" if focus.only_pooled else "the average party's"
    outcome = paragraph(
        f"With {best} {whose} gap is {points(gap)} points, against {points(now.gap)}, and "
        f"accuracy {percent(accuracy)}, against {percent(now.accuracy)}.",
        f"{count(int(worse), 'party is', 'parties are')} still worse off." if worse > 0 else "",
        *_side_effects(focus, best),
        "It needs each person's group to predict."
        * focus.result.manifest["strategies"][best]["uses_offsets"],
    )
    narrowing = now.gap - gap
    yield Remedy(
        f"Switching to {best}",
        outcome,
        _beats_noise(focus, best, narrowing),
        narrowing,
        now.accuracy - accuracy,
    )


def _side_effects(focus: Focus, model: str) -> Iterator[str]:
    for metric in (each for each in focus.gaps if each in INFLUENCE_GAPS and each != focus.metric):
        before, after = focus.compared(metric=metric)["gap"][[focus.model, model]]
        if after - before > NOTABLE:
            yield f"The {METRICS[metric].lower()} widens from {points(before)} to {points(after)}."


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
    if {SHRINK, 1} <= set(means.index) and not focus.altered:
        (accuracy, gap), (new_accuracy, new_gap) = means.loc[1], means.loc[SHRINK]
        covered = int(sweep["parties"].min())
        partial = f" Only {covered} of the parties could report this." * (
            covered < len(focus.parties)
        )
        yield Remedy(
            f"Relying less on {focus.attribute}",
            f"Shrinking the model's weights on {focus.attribute} ({TIMES}{SHRINK}) takes the "
            f"average party's gap from {points(gap)} to {points(new_gap)} points, and its "
            f"accuracy from {percent(accuracy)} to {percent(new_accuracy)}.{partial}",
            gap - new_gap > focus.overall().detectable,
            gap - new_gap,
            accuracy - new_accuracy,
        )


def _by_leaving_out(focus: Focus) -> Iterator[Remedy]:
    for row in focus.table("what_if", party=POOLED).dropna(subset="benefit").itertuples():
        names = listing(row.without.split(", "), 4)
        verb = "narrows" if row.benefit > 0 else "widens"
        noise = " (within noise)" * (row.verdict == "unclear" and row.benefit <= 0)
        cost = focus.table("what_if", party=POOLED, metric="accuracy", without=row.without)
        yield Remedy(
            f"Training without {names}",
            f"Retraining without {names} {verb} the gap by {points(abs(row.benefit))} "
            f"points{noise} and changes accuracy by {points(cost['benefit'].mean(), True)} points.",
            row.verdict == "better",
            row.benefit,
            -cost["benefit"].mean(),
        )


def _next_step(focus: Focus) -> str:
    """How to ask for the what-if, when the run has none and there is someone to leave out."""
    experiment, ranked, names = focus.result.experiment, focus.sources, focus.flagged
    default = (focus.attribute, focus.metric) == (experiment.data.sensitive[0], experiment.metric)
    if names and default:
        names = ["flagged"]
    elif ranked["flagged"].isna().all() and len(ranked) > 1:
        names = list(ranked.loc[ranked["influence"] < 0, "party"].head(1))
    if not names or len(focus.table("what_if")) or focus.overall().verdict == "better":
        return ""
    return (
        f"To test what leaving would do, audit again with --without {shlex.quote(','.join(names))}."
    )
