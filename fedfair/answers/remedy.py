"""What fixes it? A remedy helps only if it leaves no group clearly worse served than the baseline.

This module chooses among the remedies that the run tried, and otherwise suggests what to try next.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import isfinite
from typing import Literal

from fedfair.answers.evidence import Evidence
from fedfair.answers.fitness import unconverged, uselessness
from fedfair.answers.gap import gap_answer
from fedfair.answers.served import Change, clearest, served_answer
from fedfair.answers.sources import sources_answer
from fedfair.answers.trials import Trial, trials
from fedfair.config.experiment import LOCAL_UPDATE
from fedfair.data.rows import POOLED

DEAREST = 0.05  # in accuracy; any model can close a gap by learning nothing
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
    """

    code: Literal["found", "none", "not needed"]
    need: Need
    tried: list[Trial]
    best: Trial | None = None
    advice: Advice = ""
    strategy: str = ""


@lru_cache(maxsize=8)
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
    # One that trades for parity is for those who asked for parity.
    offered = [each for each in tried if evidence.wants_parity or not each.aimed]
    safe = [each for each in offered if _is_safe(each, served.worse)]
    narrowing = [each for each in safe if evidence.wants_parity and _narrows_cheaply(each)]
    if narrowing and not uselessness(evidence):
        best = max(narrowing, key=lambda each: (not each.widened, -each.gap.after))
        return RemedyAnswer("found", "parity", tried, best)
    serving = [each for each in safe if not each.aimed]
    improving = [each for each in serving if serves_better(each)]
    if found := {"service": serving, "unknown": improving}.get(need):
        return RemedyAnswer("found", need, tried, max(found, key=lambda each: _merit(each, party)))
    if not need:
        return RemedyAnswer("not needed", need, tried, next(iter(improving), None))
    nearest = min(
        offered,
        key=lambda each: len(each.harmed) if need != "parity" else _known(each.gap.after),
        default=None,
    )
    return RemedyAnswer("none", need, tried, nearest, *_advice(evidence, need, party))


def serves_better(trial: Trial) -> bool:
    """Whether a local update serves someone clearly better than its model, and nobody worse."""
    return bool(clearest(trial.gains, 1)) and not clearest(trial.gains, -1)


def _is_safe(trial: Trial, worse: list[Change]) -> bool:
    """Whether a remedy clearly harms nobody, and lessens each of the losses in `worse`.

    A loss that is as large as before, and merely less certain, does not count as lessened.
    """
    now = {(each.who, each.measure): each.benefit for each in trial.changes}
    mended = all(now.get((each.who, each.measure), 0) > each.benefit for each in worse)
    return bool(trial.changes) and not trial.harmed and mended


def _narrows_cheaply(trial: Trial) -> bool:
    return trial.narrows and not trial.accuracy.before - trial.accuracy.after > DEAREST


def _merit(trial: Trial, party: str) -> tuple[bool, float]:
    """Rank a remedy: first by whether it keeps every party, and then by everyone's net benefit."""
    everyone = (e for e in trial.changes if e.who == (party, POOLED, POOLED))
    gains = [e.benefit for e in everyone if e.measure in ("net_benefit", "accuracy")]
    return not trial.without, -_known(-gains[0]) if gains else 0.0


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
