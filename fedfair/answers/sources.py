"""Whose records of a group differ from the other parties'?"""

from dataclasses import dataclass, field
from math import isfinite
from typing import Literal

from fedfair.answers.evidence import Evidence
from fedfair.answers.fitness import uselessness
from fedfair.answers.remembering import remembered
from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED

Unknown = Literal[
    "",
    "budget",
    "classes",
    "decisions",
    "turned off",
    "swept",
    "older run",
    "one party",
    "few rows",
    "guess",
    "two differ",  # and neither can be called the odd one
]


@dataclass(frozen=True)
class SourcesAnswer:
    """Which parties, if any, the source test names for recording a group differently.

    Its rows are from the table `sources`, the most unusual first, unless said otherwise.

    Attributes:
        code: The answer.
        reason: Why the answer is "cannot tell".
        names: The parties that the test names.
        skewed: The rows of those that are named for a skew, a difference in recorded outcomes.
        missing: The rows of `missing_rates` of those that are named for missing inputs.
        tested: The rows of all parties whose skew could be tested.
        untested: The names of the other parties.
        widening: The rows of the parties whose updates widened the gap, the most first. That is a
            description of training, and no test.
    """

    code: Literal["named", "none", "cannot tell"]
    reason: Unknown = ""
    names: list[str] = field(default_factory=list)
    skewed: list[Row] = field(default_factory=list)
    missing: list[Row] = field(default_factory=list)
    tested: list[Row] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    widening: list[Row] = field(default_factory=list)


@remembered
def sources_answer(evidence: Evidence, party: str = POOLED) -> SourcesAnswer:
    """Read the source test's result, for one party or for all.

    A local update has no test of its own, so it gets that of the shared model which it adjusts.
    """
    experiment, model, whose = (
        evidence.experiment,
        evidence.model,
        None if party == POOLED else party,
    )
    model = experiment.source_tested(model) if experiment.only_tries(model) else model
    rows = evidence.rows("sources", whose, model=model)
    widening = sorted((r for r in rows if r.influence < 0), key=lambda row: row.influence)
    tested = [row for row in rows if isfinite(row["skew"])]
    missing = [r for r in evidence.rows("missing_rates", whose, model=model) if r.flagged]
    if reason := _unknown(evidence, model, tested, bool(missing)):
        return SourcesAnswer("cannot tell", reason, tested=tested, widening=widening)
    names = [row.party for row in rows if row.flagged is True]
    return SourcesAnswer(
        "named" if names else "none",
        names=names,
        skewed=[row for row in tested if row.flagged is True and row.differs is True],
        missing=sorted(missing, key=lambda row: -abs(row.score)),
        tested=tested,
        untested=[p for p in evidence.parties if not whose and p not in {r.party for r in tested}],
        widening=widening,
    )


def _unknown(evidence: Evidence, model: str, tested: list[Row], missing: bool) -> Unknown:
    experiment = evidence.experiment
    reasons: dict[Unknown, bool] = {
        "budget": not experiment.mode.offers("exact counts"),
        "classes": bool(evidence.schema.classes),
        "decisions": evidence.tells == "decision",
        "older run": not evidence.has("missing_rates"),
        "turned off": experiment.influence == "off",
        "swept": not experiment.explains(model),
        "one party": len(evidence.parties) == 1 and not evidence.at_site,
        "few rows": not (tested or missing),
        "guess": uselessness(evidence) == "guess",
        "two differ": not missing
        and any(row.differs is True for row in tested)
        and not any(row.flagged is True for row in tested),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
