"""What each remedy that a run tried does, beside the model that it would replace."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite, nan
from typing import NamedTuple

from fedfair.analyses.quality.accuracy_budget import OUTSIDE
from fedfair.answers.evidence import Evidence
from fedfair.answers.gap import LEVEL
from fedfair.answers.served import Change, changes, clearest
from fedfair.base.table_rows import Row
from fedfair.data.rows import POOLED

ELSEWHERE = ("dp_gap", "eo_gap")  # the gaps of other attributes that a remedy answers for


class Moved(NamedTuple):
    """One number under the audited model (`before`) and under a remedy (`after`)."""

    before: float
    after: float


@dataclass(frozen=True)
class Trial:
    """One remedy that the run tried: another model, or the same one retrained without parties.

    Attributes:
        model: The remedy's model.
        without: The parties that were left out of its training.
        aimed: The attributes whose gaps it was set to narrow, at some cost to other things.
        changes: How it serves each subgroup, by every attribute, compared with the baseline.
        gains: The same compared with the audited model, if it is that model's local update.
        groups: Each group's cases found, or their share if rows have weights. If the label has more
            than two values, each group's accuracy.
        accuracy: Overall accuracy.
        auroc: Overall AUROC.
        gap: The gap that the evidence is about.
        noise_floor: The gap that chance alone would give.
        narrows: Whether it narrows the gap by more than chance could.
        widened: Other gaps that it clearly widens, by (attribute, metric), the most widened first.
        over_budget: Whether a sweep found it less accurate than its accuracy budget allows.
    """

    model: str
    without: list[str]
    aimed: list[str]
    changes: list[Change]
    gains: list[Change]
    groups: dict[str, Moved]
    accuracy: Moved
    auroc: Moved
    gap: Moved
    noise_floor: float
    narrows: bool
    widened: dict[tuple[str, str], Moved]
    over_budget: bool = False

    @property
    def harmed(self) -> list[Change]:
        """The subgroups that it leaves clearly worse served than the baseline does."""
        return clearest(self.changes, -1)

    @property
    def narrowing(self) -> float:
        """How much narrower the gap is than under the audited model."""
        return self.gap.before - self.gap.after

    @property
    def cost(self) -> float:
        """How much less accurate it is than the audited model. A page never withholds a change."""
        return float(self.accuracy.before - self.accuracy.after)


def trials(evidence: Evidence, party: str) -> Iterator[Trial]:
    """Yield each remedy that the run tried, apart from the points that a sweep did not choose.

    Retraining without some parties is yielded only for the federation, so that one party's answer
    never names another party.
    """
    barred = {evidence.model, *evidence.passed_over}
    yield from (_switch(evidence, m, party) for m in evidence.result.strategies if m not in barred)
    what_ifs = evidence.rows("what_if", attribute=None, metric=None) if party == POOLED else []
    left_out = list(dict.fromkeys(row.without for row in what_ifs))
    for without in left_out:
        rows = [row for row in what_ifs if row.without == without]
        yield _retrained(evidence, without, rows, len(left_out))


def _switch(evidence: Evidence, model: str, party: str) -> Trial:
    now, other = (
        {
            (row.attribute, row.metric): row
            for row in evidence.rows("verdicts", party, model=each, attribute=None, metric=None)
        }
        for each in (evidence.model, model)
    )
    before, after = evidence.level(party), evidence.level(party, model)
    gaps = {
        key: Moved(row["joined"], other[key]["joined"]) for key, row in now.items() if key in other
    }
    grew = {
        key: moved
        for key, moved in gaps.items()
        if moved.after - moved.before > _noise(now[key])
        or (moved.after > moved.before and other[key].verdict == "worse" != now[key].verdict)
    }
    gap = Moved(before[evidence.metric], after[evidence.metric])
    found = changes(evidence, party, model=model)
    return Trial(
        model,
        [],
        evidence.aimed(model),
        found,
        changes(evidence, party, "update_gains", model=model, against=evidence.model),
        _by_group(evidence, party, found),
        Moved(before["accuracy"], after["accuracy"]),
        Moved(before["auroc"], after["auroc"]),
        gap,
        evidence.verdict(party, model)["noise_floor"],
        _beats_noise(evidence, model, party, gap.before - gap.after),
        _answered_for(evidence, grew),
        any(
            row.budget == OUTSIDE
            for row in evidence.rows("accuracy_budget", model=model, attribute=None)
        ),
    )


def _retrained(evidence: Evidence, without: str, rows: list[Row], tries: int) -> Trial:
    """Describe retraining without some parties. It is one of `tries`, whose best may be luck."""
    own = {row.metric: row for row in rows if row.attribute == evidence.attribute}
    accuracy, auroc, gap = (
        Moved(own.get(name, Row())["before"], own.get(name, Row())["after"])
        for name in ("accuracy", "auroc", evidence.metric)
    )
    verdict, found = (
        own[evidence.metric],
        changes(evidence, POOLED, "what_if_served", without=without),
    )
    grew = {(r.attribute, r.metric): Moved(r.before, r.after) for r in rows if r.verdict == "worse"}
    return Trial(
        evidence.model,
        without.split(", "),
        [],
        found,
        [],
        _by_group(evidence, POOLED, found),
        accuracy,
        auroc,
        gap,
        evidence.verdict()["noise_floor"],
        verdict.verdict == "better" and verdict["p_value"] * tries < LEVEL,
        _answered_for(evidence, grew),
    )


def _by_group(evidence: Evidence, party: str, found: list[Change]) -> dict[str, Moved]:
    measure = "accuracy" if evidence.schema.classes else "cases_found"
    as_shares = measure == "cases_found" and evidence.experiment.data.weighing_columns
    before, after = (
        {
            each.who.group: each.after / (each.cases or nan) if as_shares else each.after
            for each in side
            if each.measure == measure and each.who[:2] == (party, evidence.attribute)
        }
        for side in (changes(evidence, party), found)
    )
    moved = {group: Moved(before[group], after[group]) for group in before if group in after}
    return {group: each for group, each in moved.items() if isfinite(sum(each))}


def _answered_for(
    evidence: Evidence, grew: dict[tuple[str, str], Moved]
) -> dict[tuple[str, str], Moved]:
    """Pick the widened gaps that count against a remedy, the most widened first.

    Those are this attribute's other gaps, and the `ELSEWHERE` gaps of the other attributes.
    """
    kept = [
        ((attribute, metric), moved)
        for (attribute, metric), moved in grew.items()
        if metric in evidence.gaps
        and (metric != evidence.metric if attribute == evidence.attribute else metric in ELSEWHERE)
    ]
    return dict(sorted(kept, key=lambda each: each[1].before - each[1].after))


def _noise(verdict: Row) -> float:
    """Estimate how far a gap could move by chance.

    No interval compares two strategies, so the width of the one against the baseline is used.
    """
    scales = (verdict["high"] - verdict["low"]) / 2, verdict["joined_high"] - verdict["joined"]
    return next(filter(isfinite, scales), verdict["noise_floor"])


def _beats_noise(evidence: Evidence, model: str, party: str, narrowing: float) -> bool:
    """Whether a remedy narrows the gap by more than chance could.

    A paired interval between the two models decides, if the run has one. Otherwise their intervals
    against the baseline give the scale of chance. If there are none, every seed must narrow the gap
    by more than the noise floor.
    """
    if party == POOLED and (contrast := _contrast(evidence, model)):
        return contrast == "better"
    verdict, metric = evidence.verdict(party), evidence.metric
    if isfinite(verdict["detectable"]):
        own = evidence.verdict(party, model)  # a remedy may vary between seeds far more
        return narrowing > verdict.detectable and not narrowing <= (own["high"] - own["low"]) / 2
    if not evidence.paired:
        return narrowing > _noise(verdict)
    now, other = (evidence.rows("metrics", party, model=each) for each in (evidence.model, model))
    pairs = zip(now, other, strict=False)
    return bool(now) and all(a[metric] - b[metric] > a[f"{metric}_floor"] for a, b in pairs)


def _contrast(evidence: Evidence, model: str) -> str:
    """A sweep's verdict on that model's gap against the audited model's, or else nothing."""
    if evidence.experiment.averaging == "gaps":  # contrasts are of everyone's rows together
        return ""
    chosen = {row.model: row.strategy for row in evidence.rows("leaderboard", model=None)}
    pair = chosen.get(evidence.model), chosen.get(model)
    for row in evidence.rows("contrasts", model=None):
        if (row.first, row.second) == pair:
            return row.verdict
        if (row.second, row.first) == pair:
            return {"better": "worse", "worse": "better"}.get(row.verdict, row.verdict)
    return ""
