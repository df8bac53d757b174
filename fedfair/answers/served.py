"""Is any group worse served than if its party had trained alone?"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isfinite, nan
from typing import Any, Literal, NamedTuple

from fedfair.analyses.joining.subgroups import groupings
from fedfair.analyses.joining.verdicts import KEPT
from fedfair.answers.evidence import Evidence
from fedfair.answers.fitness import uselessness
from fedfair.answers.remembering import remembered
from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED

FAR_OFF = 0.02  # a mean risk's whole interval, from the recorded rate
FAR_OFF_ANYWAY = 0.05  # the mean risk itself too, where nobody was found to be worse served

Unknown = Literal[
    "older run", "budget", "no baseline", "kept", "few followed", "few rows", "guess", ""
]


class Subgroup(NamedTuple):
    """Names some people: one group, at one party or at all of them.

    A field that is `POOLED`, or "(all)", means no restriction: all parties, or everyone at a party.
    """

    party: str
    attribute: str
    group: str


class Change(NamedTuple):
    """How one measure of one subgroup changes from a baseline (`before`) to a model (`after`).

    `benefit` is signed so that positive is good, and `low` and `high` are its 95% interval.
    """

    who: Subgroup
    measure: str
    before: float
    after: float
    benefit: float
    low: float
    high: float
    p_value: float
    clear: bool  # whether it survives the correction for testing many subgroups
    cases: float  # the people who have the outcome, by weight if rows have any


class Miscalibration(NamedTuple):
    """A party whose mean predicted risk is far from its recorded rate of the outcome.

    `excess` is the first less the second, so a positive one means that risks are too high.
    """

    party: str
    excess: float
    outcome_rate: float


@dataclass(frozen=True)
class ServedAnswer:
    """Whether anyone is worse served by the model than by the baseline, with the evidence.

    Attributes:
        code: The answer. One subgroup that is clearly worse served makes it "worse".
        reason: Why the answer is "cannot tell".
        worse: The clearest change of each subgroup that is clearly worse served, clearest first.
        better: The same for those that are clearly better served.
        possibly_worse: The same for those whose own 95% interval shows a loss that does not survive
            the correction for testing many subgroups.
        least_sure: The change of the group whose interval allows the largest loss.
        everyone: The changes over all people, by measure.
        cases_found: The change in each subgroup's number of cases that the model flags.
        missed: Each group with the share of its cases that the model misses, the largest first.
        miscalibrated: The parties whose predicted risks are far off, the furthest first.
        futile: The parties at which flagging nobody has more net benefit than the model.
        unjudged: The groups that have too few rows to be judged.
        silent: The sites that keep their verdicts to themselves.
    """

    code: Literal["worse", "no worse", "better", "cannot tell"]
    reason: Unknown = ""
    worse: list[Change] = field(default_factory=list)
    better: list[Change] = field(default_factory=list)
    possibly_worse: list[Change] = field(default_factory=list)
    least_sure: Change | None = None
    everyone: dict[str, Change] = field(default_factory=dict)
    cases_found: dict[Subgroup, Change] = field(default_factory=dict)
    missed: list[tuple[str, float]] = field(default_factory=list)
    miscalibrated: list[Miscalibration] = field(default_factory=list)
    futile: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)

    @property
    def in_doubt(self) -> list[Miscalibration]:
        """The parties that are possibly worse served as a whole, and whose risks are far off.

        Either sign alone is common. Together they call for a look before the model is used there.
        """
        losing = {each.who.party for each in self.possibly_worse if each.who.attribute == POOLED}
        return [each for each in self.miscalibrated if each.party in losing]


@remembered
def served_answer(evidence: Evidence, party: str = POOLED) -> ServedAnswer:
    """Decide who is worse served, at one party or over the federation and all of its parties.

    It looks at everyone, at the groups of the evidence's attribute, and at their pairs with the
    groups of each other attribute.
    """
    found = changes(evidence, party, attributes=_with_its_pairs(evidence))
    judged = [each for each in found if each.measure != "cases_found" and isfinite(each.benefit)]
    worse, better = (clearest(judged, way) for way in (-1, 1))
    own = [each for each in judged if each.who.party == party]
    groups = [e for e in own if e.who.attribute == evidence.attribute and e.measure != "brier"]
    verdicts = evidence.rows("verdicts", None if party == POOLED else party)
    silent = [row.party for row in verdicts if row["reason"] == KEPT]
    (attribute,) = (each for each in evidence.schema.attributes if each.name == evidence.attribute)
    present = {*attribute.groups}
    if (
        party != POOLED
        and evidence.has("make_up")
        and evidence.experiment.mode.offers("pooled rows")
    ):
        present = {row.group for row in evidence.rows("make_up", party, model=None)}
        present |= {row.group for row in evidence.rows("follow_up", party, model=None)}
    facts: dict[str, Any] = {
        "missed": _missed(evidence, party),
        "miscalibrated": _miscalibrated(evidence, party, {each.who.party for each in worse}),
    }
    if not worse and (reason := _unknown(evidence, party, bool(groups), party in silent)):
        return ServedAnswer("cannot tell", reason, **facts)
    better = [each for each in better if each.who.party == party]
    return ServedAnswer(
        "worse" if worse else "better" if better else "no worse",
        worse=worse,
        better=better,
        possibly_worse=_possibly_worse(judged, {each.who for each in worse}),
        least_sure=min(groups, key=lambda each: each.low, default=None),
        everyone={e.measure: e for e in found if e.who == (party, POOLED, POOLED)},
        cases_found={each.who: each for each in found if each.measure == "cases_found"},
        futile=futile(found),
        unjudged=[g for g in attribute.groups if g in present - {e.who.group for e in groups}],
        silent=silent,
        **facts,
    )


def changes(
    evidence: Evidence,
    party: str,
    table: str = "served",
    attributes: set[str] | None = None,
    **where: str,
) -> list[Change]:
    """Read the rows of `served`, or of another table of its form, as `Change` records.

    Args:
        evidence: The run and the model.
        party: One party, or `POOLED` for the federation's rows and every party's.
        table: The table's name.
        attributes: The attributes to keep. By default, all.
        **where: Further filters, as `Evidence.table` takes them.
    """
    rows = evidence.rows(table, None if party == POOLED else party, attribute=None, **where)
    return [_change(row) for row in rows if attributes is None or row.attribute in attributes]


def clearest(found: Iterable[Change], way: int) -> list[Change]:
    """Pick the subgroups that clearly gain (`way` is 1) or clearly lose (`way` is -1).

    Each is represented by its change with the smallest p-value, and they are sorted by that.
    """
    return _one_for_each_subgroup(each for each in found if each.clear and way * each.benefit > 0)


def _possibly_worse(found: list[Change], clearly_worse: set[Subgroup]) -> list[Change]:
    losses = (each for each in found if each.high < 0 and each.who not in clearly_worse)
    return _one_for_each_subgroup(losses)


def _one_for_each_subgroup(found: Iterable[Change]) -> list[Change]:
    by_subgroup: dict[Subgroup, Change] = {}
    for each in sorted(found, key=lambda each: each.p_value):
        by_subgroup.setdefault(each.who, each)
    return list(by_subgroup.values())


def futile(found: Iterable[Change]) -> list[str]:
    """List the parties, perhaps with `POOLED`, where flagging nobody has more net benefit."""
    everyone = (each for each in found if each.who.attribute == POOLED)
    return [e.who.party for e in everyone if e.measure == "net_benefit" and e.after < 0]


def _change(row: Row) -> Change:
    levels = ("standalone", "joined") if "joined" in vars(row) else ("before", "after")
    numbers = (row[name] for name in (*levels, "benefit", "low", "high", "p_value"))
    who = Subgroup(row.party, row.attribute, row.group)
    cases = vars(row).get("weighted_cases", row.cases)
    return Change._make([who, row.measure, *numbers, row.discovery is True, cases])


def _with_its_pairs(evidence: Evidence) -> set[str]:
    at = evidence.experiment.data.sensitive.index(evidence.attribute)
    return {each.name for each in groupings(evidence.schema) if at in each.attributes} | {POOLED}


def _unknown(evidence: Evidence, party: str, judged: bool, kept: bool) -> Unknown:
    follow_up = evidence.rows("follow_up", party, model=None)
    reasons: dict[Unknown, bool] = {
        "budget": evidence.noisy,
        "few followed": bool(follow_up) and not any(row.enough for row in follow_up),
        "no baseline": not evidence.is_paired(party),
        "older run": not evidence.has("served"),
        "kept": kept,
        "few rows": not judged,
        "guess": uselessness(evidence) == "guess",
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _missed(evidence: Evidence, party: str) -> list[tuple[str, float]]:
    """Return each group with the share of its cases that are missed, the largest first."""
    shares = [(row.group, 1 - row["true_positive_rate"]) for row in evidence.rows("groups", party)]
    return sorted((each for each in shares if isfinite(each[1])), key=lambda each: -each[1])


def _miscalibrated(evidence: Evidence, party: str, worse: set[str]) -> list[Miscalibration]:
    """Find the parties whose mean predicted risk is far from their recorded rate.

    A threshold that is set at each party hides this from every measure that rests on decisions.
    """
    found = []
    for name in [POOLED, *evidence.parties] if party == POOLED else [party]:
        level = evidence.level(name)
        clear = level["calibration_low"] > FAR_OFF or level["calibration_high"] < -FAR_OFF
        if clear and (name in worse or abs(level.calibration) > FAR_OFF_ANYWAY):
            found.append(
                Miscalibration(name, level.calibration, vars(level).get("outcome_rate", nan))
            )
    return sorted(found, key=lambda each: -abs(each.excess))
