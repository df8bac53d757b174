"""How did joining change the gap between groups? A wider gap is no harm by itself."""

from dataclasses import dataclass, field, replace
from math import isfinite, nan
from typing import Literal, NamedTuple

import numpy as np

from fedfair.answers.evidence import Evidence
from fedfair.answers.fitness import uselessness
from fedfair.answers.remembering import remembered
from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED
from fedfair.metrics.comparison import OVERALL
from fedfair.metrics.two_sample import change

LEVEL = 0.05  # of a false finding by any attribute
NOTABLE_LOSS = 0.01  # of accuracy or AUROC, if it is also beyond noise

Code = Literal["wider", "narrower", "reversed", "unclear", "cannot tell"]
Reason = Literal[
    "",
    "within parties",  # wider there, though not over everyone's rows
    "at some parties",
    "noise",
    "many comparisons",  # only its own interval excludes zero
    "only this threshold",
    "not within parties",  # narrower only over everyone's rows
    "useless",
    "no baseline",
    "groups without baseline",  # the parties that have one do not hold two groups
    "not estimable",
]


class Ends(NamedTuple):
    """The two groups that are furthest apart in a measure.

    `figure` names the measure's column. `lowest` and `highest` are the groups' rows of `groups`.
    """

    figure: str
    lowest: Row
    highest: Row


@dataclass(frozen=True)
class GapAnswer:
    """Whether joining widened or narrowed one gap, with the evidence.

    Attributes:
        code: The answer. "reversed" means that the two groups clearly changed places.
        reason: What qualifies the answer, or why there is none.
        verdict: The row of `verdicts` on this gap.
        ends: The two groups that are furthest apart under the shared model.
        ends_alone: The same two groups under the baseline.
        recorded_gap: The gap between groups in the recorded outcome itself.
        within: The row of `within_parties`, which compares people of the same party only.
        parties: The verdicts of the parties where the gap clearly widened, the most widened first.
        wider: The verdicts on other gaps that clearly widened.
        narrower: The verdicts on other gaps that clearly narrowed.
        losses: The verdicts on accuracy or AUROC that show a clear fall.
    """

    code: Code
    reason: Reason
    verdict: Row
    ends: Ends | None = None
    ends_alone: Ends | None = None
    recorded_gap: float = nan
    within: Row | None = None
    parties: list[Row] = field(default_factory=list)
    wider: list[Row] = field(default_factory=list)
    narrower: list[Row] = field(default_factory=list)
    losses: list[Row] = field(default_factory=list)

    @property
    def exists(self) -> bool:
        """Whether the shared model has a gap at all, beyond what chance would give."""
        if self.reason == "groups without baseline":
            return self.ends is not None and _difference(self.ends)[0] > 0
        return self.verdict["joined_low"] > 0


@remembered
def gap_answer(evidence: Evidence, party: str = POOLED) -> GapAnswer:
    """Decide how joining changed the evidence's gap, at one party or over the federation.

    A change is reported only if it survives a correction for the number of attributes, and also
    holds at a neighbouring threshold where the run tried some.
    """
    row, (alone, joined) = evidence.verdict(party), evidence.groups_beside_alone(party)
    counted = _counted(evidence, joined)
    ends, rates = _ends(evidence, counted), [each["outcome_rate"] for each in counted]
    if party == POOLED and evidence.summed and not _spans_the_gap(ends, row):
        ends, rates = None, []
    answer = GapAnswer("cannot tell", "", row, ends, recorded_gap=np.ptp(rates) if rates else nan)
    if uselessness(evidence):
        return replace(answer, reason="useless")
    if not evidence.is_paired(party) and (evidence.experiment.score or evidence.noisy):
        return replace(answer, reason="no baseline" if isfinite(row["joined"]) else "not estimable")
    unmatched = party == POOLED and evidence.has_unlabelled and not ends
    if unmatched and (whole := _ends(evidence, _counted(evidence, evidence.rows("groups")))):
        return replace(answer, reason="groups without baseline", ends=whole)
    rows, tests = evidence.rows("verdicts", party, metric=None), len(evidence.schema.attributes)
    gaps = [r for r in rows if r.metric in evidence.gaps and r.metric != evidence.metric]
    others = [r for r in gaps if r["p_value"] * len(gaps) * tests < LEVEL]
    by_group = {each.group: each for each in alone}
    answer = replace(
        answer,
        within=_within(evidence, party, tests),
        parties=_widened_at(evidence) if party == POOLED else [],
        wider=[each for each in others if each.verdict == "worse"],
        narrower=[each for each in others if each.verdict == "better"],
        losses=losses(rows),
        ends_alone=ends and Ends(ends.figure, *(by_group.get(e.group, Row()) for e in ends[1:])),
    )
    code, reason = _decided(evidence, answer, party, _ends(evidence, _counted(evidence, alone)))
    return replace(answer, code=code, reason=reason)


def losses(rows: list[Row]) -> list[Row]:
    """Pick the verdicts in which accuracy or AUROC clearly fell, by over `NOTABLE_LOSS`."""
    overall = (row for row in rows if row.metric in OVERALL)
    return [row for row in overall if row.verdict == "worse" and row.benefit < -NOTABLE_LOSS]


def _spans_the_gap(ends: Ends | None, row: Row) -> bool:
    """Whether the two groups that are shown differ by the whole of the reported gap.

    They may not, since the gap of a secure sum also covers groups that are withheld.
    """
    if not ends:
        return False
    return not abs(ends.highest[ends.figure] - ends.lowest[ends.figure] - row["joined"]) > 0.005


def _decided(
    evidence: Evidence, answer: GapAnswer, party: str, before: Ends | None
) -> tuple[Code, Reason]:
    row, within, tests = answer.verdict, answer.within, len(evidence.schema.attributes)
    if isfinite(row["benefit"]) and _has_changed_sides(answer, before):
        return "reversed", ""
    doubt = _doubt(evidence, row, party, tests)
    if row.verdict == "worse" and not doubt:
        return "wider", ""
    if within and within.verdict == "worse" and row.benefit > 0:
        return "wider", "within parties"
    if answer.parties:
        return "wider", "at some parties"
    if row.verdict == "not estimable":
        return "cannot tell", "not estimable"
    if row.verdict == "better" and within and within.verdict != "better":
        return "unclear", "not within parties"
    return ("unclear", doubt) if doubt else ("narrower", "")


def _within(evidence: Evidence, party: str, tests: int) -> Row | None:
    """Return the row of `within_parties`, with its verdict corrected for that many tests."""
    for row in evidence.rows("within_parties", party):
        return Row(**vars(row) | ({} if row.p_value * tests < LEVEL else {"verdict": "unclear"}))
    return None


def _doubt(evidence: Evidence, row: Row, party: str, tests: int) -> Reason:
    """Say why a verdict is too weak to be the answer, as one of that many tests, or else ""."""
    if row.verdict not in ("worse", "better"):
        return "noise"
    if row["p_value"] * tests >= LEVEL:
        return "many comparisons"
    cuts = [each for each in evidence.rows("cuts", party) if isfinite(each.benefit)]
    share = evidence.level(party)["selection_rate"]
    share = evidence.level()["selection_rate"] if np.isnan(share) else share
    below, above = [e for e in cuts if e.share <= share], [e for e in cuts if e.share > share]
    neighbours = [*below[-1:], *above[:1]]
    return (
        "only this threshold"
        if neighbours and all(e.verdict != row.verdict for e in neighbours)
        else ""
    )


def _widened_at(evidence: Evidence) -> list[Row]:
    own = [row for row in evidence.rows("verdicts", None) if row.party != POOLED]
    tests = sum(isfinite(row["p_value"]) for row in own) * len(evidence.schema.attributes)
    worse = (r for r in own if r.verdict == "worse" and not _doubt(evidence, r, r.party, tests))
    return sorted(worse, key=lambda row: row.benefit)


def _has_changed_sides(answer: GapAnswer, before: Ends | None) -> bool:
    """Whether the model's two extreme groups clearly stood the other way round at the baseline.

    They must also have been apart by more than half of the baseline's gap.
    """
    if not (answer.ends and answer.ends_alone and before):
        return False
    figure = answer.ends.figure
    was = answer.ends_alone.lowest[figure] - answer.ends_alone.highest[figure]
    whole = before.highest[before.figure] - before.lowest[before.figure]
    return _difference(answer.ends)[0] > 0 > _difference(answer.ends_alone)[1] and 2 * was > whole


def _difference(ends: Ends) -> tuple[float, float]:
    """The 95% interval of the highest group's figure less the lowest's."""
    lowest, highest = (
        np.array([row[ends.figure + end] for end in ("", "_low", "_high")]) for row in ends[1:]
    )
    low, high, _ = change(lowest, highest)
    return float(low), float(high)


def _counted(evidence: Evidence, groups: list[Row]) -> list[Row]:
    floor = evidence.experiment.groups.min_share * sum(each.rows for each in groups)
    return [each for each in groups if each.rows > floor]


def _ends(evidence: Evidence, groups: list[Row]) -> Ends | None:
    """Find the two groups furthest apart, in whichever of the metric's measures differs most.

    The result is None unless every one of those measures is known for two groups.
    """
    found = []
    for figure in evidence.figures[evidence.metric]:
        known = sorted((e for e in groups if isfinite(e[figure])), key=lambda each: each[figure])
        if len(known) < 2:
            return None
        found.append(Ends(figure, known[0], known[-1]))
    return max(found, key=lambda ends: ends.highest[ends.figure] - ends.lowest[ends.figure])
