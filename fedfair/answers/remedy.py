"""What fixes it? A remedy helps only if it leaves no group clearly worse served than the baseline.

This module chooses among the remedies that the run tried, and otherwise suggests what to try next.
"""

from dataclasses import dataclass
from math import isfinite, nan
from typing import Literal, NamedTuple

from fedfair.answers.evidence import Evidence
from fedfair.answers.fitness import unconverged, uselessness
from fedfair.answers.gap import gap_answer
from fedfair.answers.remembering import remembered
from fedfair.answers.served import Change, clearest, served_answer
from fedfair.answers.sources import sources_answer
from fedfair.answers.trials import Trial, trials
from fedfair.config.experiment import LOCAL_UPDATE
from fedfair.data.rows import POOLED

DEAREST = 0.05  # in accuracy; any model can close a gap by learning nothing
NEARLY = 0.9  # of the largest narrowing; among remedies this close, their side effects decide
REPAIRABLE = ("dp_gap", "eo_gap", "opportunity_gap")  # by moving each group's threshold

# What a remedy is for: those who are worse served, the gap that the user named, or, where nothing
# is known of harm, anyone who could be served better.
Need = Literal["service", "parity", "unknown", ""]
Advice = Literal[
    "",
    "training",  # the model has not converged, or is useless
    "strategy",  # try the one that the answer names
    "without",  # retrain without the parties that the source test names
    "own model",
    "stronger",
    "scores table",  # an app takes no repair
    "trained run",  # nor does an evaluation
    "scores",  # nor do decisions
    "check service",  # nothing says whom the remedies serve
]
# Why a remedy cannot be advised. It is empty for one that can.
Flaw = Literal[
    "",
    "not asked for",  # it trades cases for parity, and the user named no gap
    "not judged",  # the run does not say whom it serves
    "harms",  # it leaves a group clearly worse served than the baseline does
    "loss remains",
    "does not narrow",
    "too dear",
    "over budget",  # of a sweep, which compares methods at one accuracy
    "no gain",
    "useless model",  # whose gaps mean little, so narrowing one proves nothing
]


class Standing(NamedTuple):
    """One of the remedies that were compared, and what rules it out, if anything does."""

    trial: Trial
    flaw: Flaw


@dataclass(frozen=True)
class RemedyAnswer:
    """Whether a remedy is needed and whether the run found one.

    Attributes:
        code: The answer.
        need: What a remedy is for. See `Need`.
        tried: Every remedy that the run tried.
        best: The remedy that was found, or else the one that came nearest. If none is needed, it is
            any that serves some people better and nobody worse.
        advice: What to do next, if none was found. See `Advice`.
        strategy: The strategy to try, if that is the advice.
        compared: Every remedy that the run tried, with the largest gain first. The gain is in the
            gap if the remedy is for parity, and otherwise in everyone's net benefit.
    """

    code: Literal["found", "none", "not needed"]
    need: Need
    tried: list[Trial]
    best: Trial | None = None
    advice: Advice = ""
    strategy: str = ""
    compared: tuple[Standing, ...] = ()


@remembered
def remedy_answer(evidence: Evidence, party: str = POOLED) -> RemedyAnswer:
    """Choose the best remedy that the run tried, for one party or for the federation.

    A strategy that gives up something else to narrow a gap is offered only if the user asked for
    that gap to be narrow.
    """
    served, gap, tried = (
        served_answer(evidence, party),
        gap_answer(evidence, party),
        [*trials(evidence, party)],
    )
    need: Need = "unknown" if served.code == "cannot tell" else ""
    too_wide = gap.code in ("wider", "reversed") or (gap.code == "cannot tell" and gap.exists)
    need = "service" if served.worse else "parity" if evidence.wants_parity and too_wide else need

    def standings(aim: Need) -> tuple[Standing, ...]:
        found = compare(tried, aim, served.worse, evidence.wants_parity, party)
        if aim == "parity" and uselessness(evidence):
            return tuple(each._replace(flaw=each.flaw or "useless model") for each in found)
        return found

    if evidence.wants_parity and (narrowing := _sound(compared := standings("parity"))):
        return RemedyAnswer("found", "parity", tried, narrowest(narrowing), compared=compared)
    compared = standings(need or ("parity" if evidence.wants_parity else ""))
    if need in ("service", "unknown") and (serving := _sound(compared)):
        best = max(serving, key=lambda each: _merit(each, party))
        return RemedyAnswer("found", need, tried, best, compared=compared)
    if not need:
        improving = _sound(standings("unknown"))
        optional = max(improving, key=lambda each: _merit(each, party), default=None)
        return RemedyAnswer("not needed", need, tried, optional, compared=compared)
    nearest = min(
        (each.trial for each in compared if each.flaw != "not asked for"),
        key=lambda each: len(each.harmed) if need != "parity" else _known(each.gap.after),
        default=None,
    )
    return RemedyAnswer("none", need, tried, nearest, *_advice(evidence, need, party), compared)


def compare(
    tried: list[Trial], need: Need, worse: list[Change], wants_parity: bool, party: str = POOLED
) -> tuple[Standing, ...]:
    """Judge each remedy for one need, and list them with the largest gain first.

    Args:
        tried: The remedies.
        need: What a remedy is for.
        worse: The losses that the audited model causes, each of which a remedy must lessen.
        wants_parity: Whether the user named a gap to be narrowed.
        party: Whose answer it is.
    """
    ranked = sorted(
        tried,
        key=lambda each: _known(each.gap.after if need == "parity" else -_benefit(each, party)),
    )
    return tuple(Standing(each, _flaw(each, need, worse, wants_parity)) for each in ranked)


def narrowest(sound: list[Trial]) -> Trial:
    """Pick the remedy to advise for a gap, among some that each narrow it and harm nobody.

    It is the one that narrows the gap most, unless others do `NEARLY` as much. Among those, one
    that widens no other gap comes first, and then the most accurate. Widening another gap cannot
    count for more: where groups' outcomes differ, whatever closes one gap must open another, so
    only the remedies that do little would ever be advised.
    """
    most = max(each.narrowing for each in sound)
    close = [each for each in sound if not each.narrowing < min(most, NEARLY * most)]
    return min(close, key=lambda each: (bool(each.widened), _known(each.cost), each.gap.after))


def for_everyone(found: list[Change], party: str) -> Change | None:
    """Pick the change in everyone's net benefit, or in accuracy if there are many classes."""
    everyone = (each for each in found if each.who == (party, POOLED, POOLED))
    return next((each for each in everyone if each.measure in ("net_benefit", "accuracy")), None)


def serves_better(trial: Trial) -> bool:
    """Whether a local update serves someone clearly better than its model, and nobody worse."""
    return bool(clearest(trial.gains, 1)) and not clearest(trial.gains, -1)


def _flaw(trial: Trial, need: Need, worse: list[Change], wants_parity: bool) -> Flaw:
    """The first thing that rules a remedy out.

    A loss in `worse` that is as large as before, and merely less certain, counts as remaining.
    """
    now = {(each.who, each.measure): each.benefit for each in trial.changes}
    mended = all(now.get((each.who, each.measure), 0) > each.benefit for each in worse)
    # One that trades cases for parity is advised only for the gap that it closes.
    for_the_gap = need == "parity" or bool(trial.aimed)
    flaws: dict[Flaw, bool] = {
        "not asked for": bool(trial.aimed) and not wants_parity,
        "not judged": not trial.changes,
        "harms": bool(trial.harmed),
        "loss remains": not mended,
        "does not narrow": for_the_gap and not trial.narrows,
        "too dear": for_the_gap and trial.cost > DEAREST,
        "over budget": for_the_gap and trial.over_budget,
        # If it had none of those flaws, only that could have kept it from being advised for parity.
        "useless model": for_the_gap and need != "parity",
        "no gain": need in ("unknown", "") and not serves_better(trial),
    }
    return next((flaw for flaw, holds in flaws.items() if holds), "")


def _sound(compared: tuple[Standing, ...]) -> list[Trial]:
    return [each.trial for each in compared if not each.flaw]


def _benefit(trial: Trial, party: str) -> float:
    return overall.benefit if (overall := for_everyone(trial.changes, party)) else nan


def _merit(trial: Trial, party: str) -> tuple[bool, float]:
    """Rank a remedy: first by whether it keeps every party, and then by everyone's net benefit."""
    return not trial.without, -_known(-_benefit(trial, party))


def _known(figure: float) -> float:
    return figure if isfinite(figure) else float("inf")


def _advice(evidence: Evidence, need: Need, party: str) -> tuple[Advice, str]:
    """The next thing to try, which is never one that this run has tried."""
    experiment, two_classes = evidence.experiment, not evidence.schema.classes
    if uselessness(evidence) or unconverged(evidence):
        return "training", ""
    if evidence.noisy or not evidence.has("served"):
        return "check service", ""
    if need == "parity":
        return _for_parity(evidence)
    updated = any(each.strategy == LOCAL_UPDATE for each in experiment.variants.values())
    fixed = evidence.is_app or evidence.is_evaluation or not experiment.mode.offers("exact counts")
    if two_classes and evidence.tells == "risk" and not (updated or fixed):
        return "strategy", LOCAL_UPDATE
    named = party == POOLED and sources_answer(evidence).names
    if named and not (experiment.score or evidence.rows("what_if")):
        return "without", ""
    return "own model" if need == "service" else "", ""


def _for_parity(evidence: Evidence) -> tuple[Advice, str]:
    experiment = evidence.experiment
    cannot: dict[Advice, bool] = {
        "scores table": evidence.is_app,
        "trained run": evidence.is_evaluation,
        "scores": evidence.tells == "decision",
    }
    for advice in (advice for advice, holds in cannot.items() if holds):
        return advice, ""
    shrunk = evidence.rows("shrinking", shrunk=evidence.attribute)
    repairable = evidence.metric in REPAIRABLE and not evidence.schema.classes
    suited = {
        "no-harm": repairable,
        "scale-sensitive": any(row.verdict == "better" for row in shrunk),
        "fairgrad": repairable and not experiment.score,
        "fedminmax": not (repairable or experiment.score or evidence.has_unlabelled),
    }
    tried = {
        variant.strategy
        for model, variant in experiment.variants.items()
        if evidence.attribute in evidence.aimed(model)
    }
    untried = [name for name, suits in suited.items() if suits and name not in tried]
    return ("strategy", untried[0]) if untried else ("stronger", "")
