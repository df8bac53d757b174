"""The third answer: what fixes it."""

import json
import shlex
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.text import counted, in_prose, paragraph
from fedfair.data.rows import POOLED
from fedfair.report.answer import Answer, Figure
from fedfair.report.focus import Focus
from fedfair.report.sentences import LEVEL, SAME
from fedfair.report.shortfalls import more_rows
from fedfair.report.usefulness import untraceable
from fedfair.report.words import lowered, percent, points

QUESTION = "What fixes it?"
DEAREST = 0.05  # in accuracy; any model can close a gap by learning nothing
FOUND = ["sensitivity", "sensitivity_low"]
NOTABLE = 0.1  # a gap that grows by so much is named, even within noise
ELSEWHERE = ("dp_gap", "eo_gap")  # the gaps of other attributes that a remedy answers for


class Remedy(NamedTuple):
    name: str
    outcome: str  # sentences on the gap and on the cost in accuracy
    clear: bool  # it narrows the gap by more than noise could
    narrowing: float
    accuracy_lost: float
    widened: dict[str, str]  # each other gap that got clearly worse, and how
    figure: Figure
    aimed: list[str]  # at these attributes; none, if it is aimed at no gap
    doubts: tuple[str, ...] = ()  # gaps that grew by much, but within noise

    @property
    def works(self) -> bool:
        return bool(self.clear and not self.accuracy_lost > DEAREST)

    @property
    def helps(self) -> bool:
        return self.works and not self.widened

    def __str__(self) -> str:
        why_not = "That costs too much accuracy." if self.clear else "That is within noise."
        costs = f"It widens {in_prose(' '.join(each) for each in self.widened.items())}."
        return paragraph(
            self.outcome,
            why_not * bool(not self.works and self.narrowing > 0),
            costs * bool(self.widened),
        )


def remedy(focus: Focus) -> Answer:
    """It names the remedy that clearly narrows the gap most."""
    tried = [
        *_by_strategy(focus),
        *by_shrinking(focus),
        *sorted(_by_leaving_out(focus), key=_merit)[-2:],
    ]
    tried.sort(key=_merit, reverse=True)
    verdict, (step, options) = focus.overall().verdict, _what_to_try(focus)
    detail = paragraph(*map(str, tried))
    if tried and (best := tried[0]).works:
        aim = f", though it was aimed at {_aims(focus, best.aimed)}" * _is_elsewhere(
            focus, best.aimed
        )
        lost = points(abs(best.accuracy_lost))
        cost = f"costs {lost} points of accuracy" if best.accuracy_lost > 0 else "costs no accuracy"
        said = f"It narrows the gap by {focus.name}{aim}, and {cost}"
        lead, step = "helps", _before_adopting(focus)
        if best.widened:
            lead, step = "helps, at a cost", "Decide which kind of gap matters more."
            said += f", but it widens {in_prose(best.widened, 2)}"
        elif best.doubts:
            said += f", but it may widen {in_prose(best.doubts, 2)}"
        options = _getting(focus, "scale-sensitive") * (best in by_shrinking(focus))
        lead = f"{best.name} {lead}."
        return Answer(QUESTION, lead, f"{said}.", step, detail, best.figure, options=options)
    aims = [name for model in focus.result.strategies for name in focus.aimed(model)]
    if _is_elsewhere(focus, aims):
        said = f"Those that were tried were aimed at {_aims(focus, aims)}."
        step, options = (
            f"Audit again with a repair that is aimed at {focus.name}.",
            _getting(focus, "no-harm"),
        )
        return Answer(
            QUESTION,
            f"No strategy was aimed at {focus.name}.",
            said,
            step,
            detail,
            tried[0].figure if tried else Figure(),
            options=options,
        )
    if tried:
        lead = (
            "Nothing tried narrows it further."
            if verdict == "better"
            else "Nothing tried clearly helps."
        )
        why = (
            "costs too much accuracy"
            if tried[0].clear
            else "makes no clear difference"
            if tried[0].narrowing > 0
            else "does not narrow it"
        )
        said = (
            f"{tried[0].name} was the best of those tried, and {why}."
            if len(tried) > 1
            else f"{tried[0].name} {why}."
        )
        return Answer(QUESTION, lead, said, step, detail, tried[0].figure, options=options)
    if verdict == "not estimable" and (focus.paired or pd.isna(focus.overall().joined)):
        return Answer(
            QUESTION,
            "Cannot tell.",
            "A remedy cannot be tested on a gap that is unknown.",
            more_rows(focus, POOLED),
        )
    return Answer(
        QUESTION,
        "No remedy was tested.",
        "This audit has nothing to compare the model with.",
        step,
        options=options,
    )


def _before_adopting(focus: Focus) -> str:
    recorded = focus.table("groups", party=POOLED)["outcome_rate"].dropna()
    spread = recorded.max() - recorded.min()
    if focus.metric == "dp_gap" and spread > focus.overall().joined / 2:
        return (
            f"Ask first whether it should be narrowed, since the recorded outcomes differ by "
            f"{points(spread)} points."
        )
    return "Weigh what it costs each group before adopting it."


def _is_elsewhere(focus: Focus, aimed: list[str]) -> bool:
    return bool(aimed) and not any(focus.attribute in (each, *each.split("+")) for each in aimed)


def _aims(focus: Focus, aimed: list[str]) -> str:
    return in_prose(map(focus.word, dict.fromkeys(aimed)))


def _getting(focus: Focus, strategy: str) -> str:
    """Under a name of its own, if the run may have that strategy for another attribute."""
    experiment = focus.result.experiment
    if focus.attribute == experiment.data.sensitive[0] and strategy not in experiment.strategies:
        return f"--strategy {shlex.quote(','.join([*experiment.strategies, strategy]))}"
    own = {"strategy": strategy, "attribute": focus.attribute}
    named = shlex.quote(",".join([*experiment.strategies, "repair"]))
    return f"--strategy {named} --set {shlex.quote(f'settings.repair={json.dumps(own)}')}"


def _what_to_try(focus: Focus) -> tuple[str, str]:
    """The step, and its options."""
    experiment, repair = focus.result.experiment, "a repair that moves each group's cut"
    if focus.is_app:
        return (
            f"Save each party's scores as a table, and audit that with {repair}.",
            "--strategy no-harm",
        )
    if focus.is_evaluation:
        return (
            f"Add {repair} to the run that trained the models, and evaluate that.",
            "--strategy fedavg,no-harm",
        )
    if (
        experiment.score
        and focus.schema.columns[focus.schema.place(focus.model) or 0].tells == "decision"
    ):
        return "These decisions are fixed, so give the scores behind them.", ""
    if leaving := _leaving(focus):
        return leaving
    if focus.noisy or focus.schema.classes:
        return (
            "Audit again with a strategy that weights the groups.",
            "" if focus.noisy else "--strategy fedavg,fedminmax",
        )
    if any(focus.attribute in focus.aimed(model) for model in focus.result.strategies):
        if experiment.score or "fairgrad" in experiment.strategies:
            return "Try stronger settings or other strategies, or gather more rows.", ""
        return "Audit again with a method that narrows the gap in training.", _getting(
            focus, "fairgrad"
        )
    return f"Audit again with {repair}.", _getting(focus, "no-harm")


def _merit(each: Remedy) -> tuple[bool, bool, float]:
    return each.helps, each.works, each.narrowing


def _by_strategy(focus: Focus) -> Iterator[Remedy]:
    """The best of the other strategies, first by how few parties they leave worse off."""
    rows = focus.compared().dropna(subset="gap")
    others = rows.drop([focus.model, *focus.baselines, *focus.passed_over], errors="ignore")
    if len(others) and focus.model in rows.index:
        found, harmed = (
            {model: _switching(focus, model, rows) for model in others.index},
            others["worse"].fillna(0),
        )
        yield found[
            max(
                found,
                key=lambda m: (found[m].helps, found[m].works, -harmed[m], found[m].narrowing),
            )
        ]


def _switching(focus: Focus, model: str, rows: pd.DataFrame) -> Remedy:
    now, (gap, accuracy, worse) = (
        rows.loc[focus.model],
        rows.loc[model, ["gap", "accuracy", "worse"]],
    )
    tied = any(column.tells == "rank" for column in focus.schema.columns)
    whose = "the" if pd.isna(now.own_gap) or len(focus.parties) == 1 else "the average party's"
    aim = f", which was aimed at {_aims(focus, focus.aimed(model))}," * bool(focus.aimed(model))
    outcome = paragraph(
        f"With {model}{aim} {whose} gap is {points(gap)} points, against {points(now.gap)}, and "
        f"accuracy {percent(accuracy)}, against {percent(now.accuracy)}.",
        "Scores that tie cannot be parted by a cut, so it changed no decision."
        * bool(tied and (gap, accuracy) == (now.gap, now.accuracy)),
        _fewer_found(focus, model),
        f"{counted(int(worse), 'party is', 'parties are')} still worse off." if worse > 0 else "",
        "It needs each person's group to predict."
        * focus.result.manifest["strategies"][model]["uses_offsets"],
    )
    clear, variant = (
        _beats_noise(focus, model, now.gap - gap),
        focus.result.experiment.variants.get(model),
    )
    called = variant.family if variant and variant.family != focus.model else model
    return Remedy(
        f"Switching to {called}",
        outcome,
        clear,
        now.gap - gap,
        now.accuracy - accuracy,
        _widened(focus, _changes(focus, model)),
        Figure.of_level(
            focus.overall(model=model),
            f"over everyone's rows with {called}, against {points(focus.overall().joined)}",
        ),
        focus.aimed(model),
    )


def _fewer_found(focus: Focus, model: str) -> str:
    """A gap can be closed by finding fewer of the better-served group's cases."""
    now, other = (
        focus.table("groups", model=m, party=POOLED).set_index("group").reindex(columns=FOUND)
        for m in (focus.model, model)
    )
    fallen = now[other["sensitivity"].reindex(now.index) < now["sensitivity_low"]]["sensitivity"]
    falls = [
        f"from {percent(was)} to {percent(other['sensitivity'][group])} for {group}"
        for group, was in fallen.items()
    ]
    return f"Sensitivity falls {in_prose(falls, 3)}." * bool(falls)


def _changes(focus: Focus, model: str) -> pd.DataFrame:
    """Each pooled gap under the two strategies. Both have intervals against training alone only."""
    keys = ["attribute", "metric"]
    now, other = (
        focus.table("verdicts", model=m, party=POOLED, attribute=None, metric=None).set_index(keys)
        for m in (focus.model, model)
    )
    before, after = (
        focus.table("comparison", model=m, attribute=None, metric=None)
        .set_index(keys)
        .reindex(now.index)
        for m in (focus.model, model)
    )
    rise = after["pooled_gap"] - before["pooled_gap"]
    noise = (
        ((now["high"] - now["low"]) / 2).fillna(_own_margin(focus, now)).fillna(now["noise_floor"])
    )
    turned = (other["verdict"] == "worse") & (now["verdict"] != "worse")
    more_lose = (after["clearly_worse"] > before["clearly_worse"]).fillna(False)
    worse = (rise > noise) | ((rise > 0) & (turned | more_lose))
    return pd.DataFrame({"before": before["pooled_gap"], "after": after["pooled_gap"]})[
        worse
    ].reset_index()


def _own_margin(focus: Focus, verdicts: pd.DataFrame) -> pd.Series:
    """With no baseline, the width of a gap's own interval gives the scale."""
    return (
        verdicts["joined"] * np.nan
        if focus.paired
        else verdicts["joined_high"] - verdicts["joined"]
    )


def _widened(focus: Focus, worse: pd.DataFrame) -> dict[str, str]:
    """From rows of the gaps that got clearly worse, over everyone's rows. The widest come first."""
    own = worse["attribute"] == focus.attribute
    kept = worse["metric"].isin(focus.gaps) & (own | worse["metric"].isin(ELSEWHERE))
    rows = worse[kept & ~(own & (worse["metric"] == focus.metric))].reindex(
        columns=["attribute", "metric", "before", "after"]
    )
    rows = rows.loc[(rows["before"] - rows["after"]).sort_values(kind="stable").index]
    return {
        f"the {lowered(focus.titles[r.metric])}"
        + f" by {focus.word(r.attribute)}"
        * (r.attribute != focus.attribute): f"({points(r.before)} to {points(r.after)})"
        for r in rows.itertuples()
    }


def _beats_noise(focus: Focus, model: str, narrowing: float) -> bool:
    """With no verdict to give the scale, every seed must narrow by more than the noise floor."""
    if pd.notna(detectable := focus.overall().detectable):
        return narrowing > detectable
    if not focus.paired:
        return narrowing > _own_margin(focus, focus.table("verdicts", party=POOLED)).max()
    now, other = (
        focus.table("metrics", party=POOLED, model=m).set_index("seed")
        for m in (focus.model, model)
    )
    return all(now[focus.metric] - other[focus.metric] > now[f"{focus.metric}_floor"])


def by_shrinking(focus: Focus) -> Iterator[Remedy]:
    rows = focus.table("shrinking", shrunk=focus.attribute, attribute=None, metric=None)
    if len(rows) and not focus.altered:
        action = f"Making the model rely far less on {focus.name} itself"
        yield from _tested(focus, f"Relying less on {focus.name}", action, rows, 1)


def _by_leaving_out(focus: Focus) -> Iterator[Remedy]:
    found = focus.table("what_if", party=POOLED, attribute=None, metric=None).groupby("without")
    for without, rows in found:
        names = in_prose(without.split(", "), 4)
        yield from _tested(
            focus, f"Training without {names}", f"Retraining without {names}", rows, len(found)
        )


def _tested(
    focus: Focus, name: str, action: str, rows: pd.DataFrame, tries: int
) -> Iterator[Remedy]:
    """From the pooled verdicts on one of several `tries`, of which the best may be luck."""
    own = rows[rows["attribute"] == focus.attribute].set_index("metric")
    gap, gained = own.loc[focus.metric], own["benefit"]["accuracy"]
    if pd.notna(gap.benefit):
        verb = "narrows" if gap.benefit > 0 else "widens"
        noise = " (within noise)" * bool(gap.verdict == "unclear" and gap.benefit <= 0)
        moved = f"{verb} the gap by {points(abs(gap.benefit))} points{noise}"
        moved = moved if abs(gap.benefit) >= SAME else "leaves the gap as it is"
        outcome = f"{action} {moved} and changes accuracy by {points(gained, True)} points."
        doubts = _widened(
            focus, rows[(rows["verdict"] == "unclear") & (rows["benefit"] < -NOTABLE)]
        )
        if doubts:
            outcome += f" It may widen {in_prose(' '.join(each) for each in doubts.items())}."
        clear = gap.verdict == "better" and gap.get("p_value", 0) * tries < LEVEL
        yield Remedy(
            name,
            outcome,
            clear,
            gap.benefit,
            -gained,
            _widened(focus, rows[rows["verdict"] == "worse"]),
            Figure.of_change(gap, f"by {lowered(name)}"),
            [focus.attribute],
            tuple(doubts),
        )


def _leaving(focus: Focus) -> tuple[str, str] | None:
    """How to ask for the what-if, when the run has none and there is someone to leave out."""
    experiment, names, verdict = focus.result.experiment, focus.flagged, focus.overall().verdict
    if not names or verdict == "better" or untraceable(focus) or len(focus.table("what_if")):
        return None
    leading = experiment.data.sensitive[0], focus.result.manifest["metric"]
    whom = "flagged" if (focus.attribute, focus.metric) == leading else shlex.quote(",".join(names))
    step = f"Test what training without {in_prose(names, 4)} would do"
    if experiment.privacy.secure:
        return (
            f"{step}, once the sites approve plain aggregation.",
            f"--without {whom} --set privacy.aggregation=plain",
        )
    return f"{step}.", f"--without {whom}"
