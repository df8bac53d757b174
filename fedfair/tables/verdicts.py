"""Verdicts for the federation and each party, the what-ifs, and the paper's correlations."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import asdict
from scipy.stats import false_discovery_control

from fedfair.data.rows import POOLED
from fedfair.jobs import MIN_PARTIES_TO_CORRELATE, STANDALONE
from fedfair.metrics import GAPS
from fedfair.stats.benefit import Interval, mean_interval
from fedfair.stats.gaps import gap_intervals, keep_cells
from fedfair.tables.evidence import Evidence
from fedfair.tables.frames import long, stack
from fedfair.tables.performance import pooled_cells, why_missing
from fedfair.wire import Finding

FALSE_DISCOVERY_RATE = 0.05
KEYS = ["model", "party", "attribute", "metric"]


def verdict(interval: Interval | None) -> str:
    if interval is None:
        return "not estimable"
    return "better" if interval.low > 0 else "worse" if interval.high < 0 else "unclear"


def verdicts(evidence: Evidence, metrics: pd.DataFrame) -> pd.DataFrame:
    table = _judged(evidence, what_if=False)
    means = metrics.groupby(KEYS[:3]).mean(numeric_only=True).rename_axis(columns="metric").stack()

    def look_up(model: Any, suffix: str = "") -> np.ndarray:
        keys = table[KEYS].assign(model=model, metric=table["metric"] + suffix)
        return means.reindex(pd.MultiIndex.from_frame(keys)).to_numpy()

    table["standalone"], table["joined"] = look_up(STANDALONE), look_up(table["model"])
    if not all(party.labelled for party in evidence.parties.values()):
        # The pool compares only parties that can train alone, while its metrics cover everyone.
        change = table["benefit"].where(table["metric"] == "accuracy", -table["benefit"])
        table["joined"] = table["joined"].mask(
            table["party"] == POOLED, table["standalone"] + change
        )
    table["noise_floor"] = look_up(table["model"], "_floor")
    tested = table[(table["party"] != POOLED) & table["p_value"].notna()]
    adjusted = tested.groupby(["model", "attribute", "metric"])["p_value"].transform(
        false_discovery_control
    )
    table["discovery"] = (adjusted < FALSE_DISCOVERY_RATE).astype("boolean")
    header = "benefit low high verdict detectable standalone joined noise_floor p_value discovery"
    return stack([table], " ".join([*KEYS, header, "reason"]))


def what_if(evidence: Evidence) -> pd.DataFrame:
    """Retrained without some parties, against the same strategy with all of them."""
    header = "model without party attribute metric benefit low high verdict detectable reason"
    return stack([_judged(evidence, what_if=True)], header)


def _judged(evidence: Evidence, what_if: bool) -> pd.DataFrame:
    rows = []
    for at, asked in enumerate(evidence.comparisons):
        if bool(asked.without) == what_if:
            findings = {party: each.by_comparison[at] for party, each in evidence.findings.items()}
            pooled = _pool([finding for finding in findings.values() if finding], evidence)
            for party, finding in {POOLED: pooled, **findings}.items():
                who = {"model": asked.model, "without": ", ".join(asked.without), "party": party}
                partial = party == POOLED and None in findings.values()
                among = "at the parties that can train alone, " * partial
                rows += [who | row for row in _rows(finding, evidence, among)]
    numbers = list(Interval.__struct_fields__)
    table = pd.DataFrame(rows, columns=[*KEYS, "without", *numbers, "verdict", "reason"])
    return table.astype(dict.fromkeys(numbers, float))


def _pool(findings: list[Finding], evidence: Evidence) -> Finding:
    overall = reduce(add, (finding.accuracy_moments for finding in findings))
    by_attribute = [
        reduce(add, each) for each in zip(*(f.gap_moments for f in findings), strict=True)
    ]
    gaps = [
        gap_intervals(keep_cells(each, pooled_cells(each.totals, overall.totals, evidence)))
        for each in by_attribute
    ]
    return Finding(mean_interval(overall), gaps, overall, by_attribute, None)


def _rows(finding: Finding | None, evidence: Evidence, among: str) -> Iterator[dict[str, Any]]:
    for at, attribute in enumerate(evidence.attributes):
        intervals = [finding.accuracy, *finding.gaps[at]] if finding else [None] * (len(GAPS) + 1)
        for metric, interval in zip(("accuracy", *GAPS), intervals, strict=True):
            row = {"attribute": attribute, "metric": metric, "verdict": verdict(interval)}
            if interval:
                yield row | asdict(interval) | {"reason": ""}
            elif finding is None:
                yield row | {"reason": "the party has no labels to train a model of its own"}
            elif metric == "accuracy":
                floor = evidence.experiment.groups.min_rows
                hidden = ", or accuracy would give away a small count" * evidence.experiment.silos
                yield row | {"reason": f"there are fewer than {floor} labelled test rows{hidden}"}
            else:
                yield row | {"reason": among + why_missing(metric, evidence)}


def disjoint(evidence: Evidence) -> pd.DataFrame:
    """Each party's bias and benefit, measured on rows that the two do not share."""
    frames = []
    for at, asked in enumerate(evidence.comparisons):
        for party, findings in evidence.findings.items():
            finding = findings.by_comparison[at]
            if finding and (pairs := finding.disjoint) is not None:
                axes = {"seed": range(len(pairs)), "model": asked.model, "party": party}
                axes |= {"attribute": evidence.attributes, "metric": GAPS}
                frames.append(long(axes, {"bias": pairs[:, 0], "benefit": pairs[:, 1]}))
    return stack(frames, "seed model party attribute metric bias benefit")


def correlations(
    metrics: pd.DataFrame, disjoint: pd.DataFrame, influence: pd.DataFrame
) -> pd.DataFrame:
    """Pearson's r over parties between standalone bias and something else, averaged over seeds."""
    keys = ["seed", "party", "attribute", "metric"]
    gaps = metrics[metrics["party"] != POOLED].melt(
        ["seed", "model", "party", "attribute"], list(GAPS), "metric", "y"
    )
    alone = gaps[gaps["model"] == STANDALONE].drop(columns="model").rename(columns={"y": "x"})
    joined = gaps[gaps["model"] != STANDALONE].merge(alone, on=keys)
    pairs = {
        "benefit": joined.assign(y=joined["x"] - joined["y"]),
        "benefit_disjoint": disjoint.rename(columns={"bias": "x", "benefit": "y"}),
        "joined_gap": joined,
    }
    if len(influence):
        means = influence.groupby(["model", "seed", "source", "attribute", "metric"], observed=True)
        by_source = means["influence"].mean().rename_axis(["model", *keys]).reset_index(name="y")
        pairs["influence"] = by_source.astype({"model": "str"}).merge(alone)
    rows = []
    for against, frame in pairs.items():
        points = frame.dropna(subset=["x", "y"])
        for key, seeds in points.groupby(["model", "attribute", "metric"], sort=False):
            found = [
                np.corrcoef(seed["x"], seed["y"])[0, 1]
                for _, seed in seeds.groupby("seed")
                if len(seed) >= MIN_PARTIES_TO_CORRELATE and np.ptp(seed["x"]) * np.ptp(seed["y"])
            ]
            if found:
                rows.append((*key, against, np.mean(found), seeds["party"].nunique(), len(found)))
    header = ["model", "attribute", "metric", "against", "r", "parties", "seeds"]
    return pd.DataFrame(rows, columns=header)
