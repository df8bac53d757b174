"""Whose records of a group differ from the other parties'? And whose updates moved the gap?

This is the server's side of the source test. Each party sends its `Skews`, and the test names a
party whose skew, or whose rate of missing inputs, stands out from the others' beyond chance.
"""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import asdict
from scipy.special import ndtr, stdtrit

from fedfair.analyses.base import Analysis, Ask, Tested, TrainedJob
from fedfair.analyses.causes.influence import totals
from fedfair.analyses.causes.skews import Skews
from fedfair.analyses.causes.turns import TURNS, rounds_trained
from fedfair.analyses.frames import known_mean, stack
from fedfair.analyses.outputs import RunOutputs, Trace
from fedfair.base import codec
from fedfair.base.arrays import Array
from fedfair.base.table_rows import marked
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema
from fedfair.metrics.intervals import Z_CONFIDENCE
from fedfair.metrics.outliers import departures
from fedfair.protocol.jobs import Job

# The chance of naming anyone among parties that are alike, over all groups and attributes.
SKEW_ERROR_RATE, MISSING_ERROR_RATE = 0.025, 0.005
NOTABLY_MISSING = 0.05  # of a group's rows, beyond the difference elsewhere
SKEWS = "group skew skew_low skew_high skew_elsewhere score p_value differs effect"


class Finding(Struct):
    """How one party compares with the others, in its most unusual group of one attribute.

    `value` is the party's skew, or its difference in the rate of missing cells, and `error` is the
    standard error of that. `elsewhere` is the same quantity at the other parties.
    """

    attribute: str
    group: str
    column: str  # whose missing cells it is about; none, for the skew
    value: float
    error: float
    elsewhere: float
    score: float  # z
    differs: bool  # beyond chance
    flagged: bool  # and it is the odd one out


class Sources(Analysis):
    """Runs the source test, and makes the tables `sources` and `missing_rates`.

    The test needs only a model's scores. `sources` sets its result beside each party's mean
    influence, if that was measured. `rounds_trained` is blank unless parties can sit a round out.
    """

    explains = True
    after = ("estimates",)

    def covers(self, job: Job) -> bool:
        score = self.study.score_of(job.model)
        ranks = not (self.schema.classes or (score and score.tells == "decision"))
        return job.audited and job.federated and ranks and self.experiment.influence != "off"

    def inquire(self, seeds: list[TrainedJob], ask: Ask) -> dict[str, Any]:
        return findings(ask(None), self.schema)

    def answer(self, final: list[Tested], question: bytes, own: bytes | None) -> Skews | None:
        return Skews.of(final) if final[0].party.learns else None

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        ranked, missing, traces = [], [], found.traces("influence")
        turns = {m: rounds_trained(each, found.parties) for m, each in found.traces(TURNS).items()}
        inquiries = {m: each[self.name] for m, each in found.inquiries.items() if self.name in each}
        for model in (m for m in self.experiment.shared_models if m in (*traces, *inquiries)):
            told = _frame(inquiries[model].findings if model in inquiries else {})
            missing.append(told[told["column"] != ""].assign(model=model))
            for at, attribute in enumerate(found.attributes):
                tested = self._tested(told[told["attribute"] == attribute], found, model)
                for gap, metric in enumerate(self.study.metrics.traced):
                    influence = _influence(traces.get(model, []), list(found.parties), (at, gap))
                    table = influence.join(tested, how="outer")
                    table = table.sort_values(["order", "influence"], kind="stable")
                    if model in turns:
                        table["rounds_trained"] = turns[model].reindex(table.index)
                    about = {"model": model, "attribute": attribute, "metric": metric}
                    ranked.append(table.reset_index(names="party").assign(**about))
        differences = (each.rename(columns={"value": "difference"}) for each in missing)
        header = f"model attribute metric party influence low high flagged {SKEWS} rounds_trained"
        return {
            "sources": stack(ranked, header),
            "missing_rates": stack(
                differences, "model attribute party column group difference elsewhere score flagged"
            ),
        }

    def _tested(self, told: pd.DataFrame, found: RunOutputs, model: str) -> pd.DataFrame:
        """Tabulate one attribute's findings by party, with a column `order` to sort them by.

        Flagged parties sort first, and then the most unusual.
        """
        skews = told[told["column"] == ""].set_index("party")
        flagged = told.groupby("party")["flagged"].any()
        margin = Z_CONFIDENCE * skews["error"]
        table = skews.assign(
            skew=skews["value"],
            skew_low=skews["value"] - margin,
            skew_high=skews["value"] + margin,
            skew_elsewhere=skews["elsewhere"],
            p_value=2 * ndtr(-skews["score"].abs()),
            effect=[self._effect(row, found, model) for row in skews.itertuples()],
        )[SKEWS.split()].reindex(flagged.index)
        order = -table["score"].abs().fillna(0) - 1e6 * flagged
        return table.assign(flagged=flagged.astype("boolean"), order=order)

    def _effect(self, row: Any, found: RunOutputs, model: str) -> Literal["widens", "narrows", ""]:
        """Say whether a flagged party's skew widens or narrows the gap in recorded outcomes.

        That gap is the other parties', and matters because a shared model learns to reproduce it.
        """
        if not row.flagged or self.study.at_site:
            return ""
        groups = found.tables["groups"]
        groups = groups[(groups["model"] == model) & (groups["attribute"] == row.attribute)]
        groups = groups.dropna(subset="outcome_rate")
        others = groups[~groups["party"].isin([POOLED, row.Index])]
        if others.empty:  # only the total is known
            others = groups[groups["party"] == POOLED]
        rows = others.get("weighted_rows", others["rows"])
        sums = others.assign(rows=rows, cases=rows * others["outcome_rate"])
        sums = sums.groupby(others["group"] == row.group)[["cases", "rows"]].sum()
        if len(sums) < 2:
            return ""
        rest, own = sums["cases"] / sums["rows"]
        return "widens" if (own > rest) == (row.score > 0) else "narrows"


def findings(by_party: dict[str, Skews], schema: Schema) -> dict[str, list[Finding]]:
    """Run the source test, and return each party's findings, or nothing if there is one party.

    One correction for multiple tests covers every party, attribute and group.
    """
    found: dict[str, list[Finding]] = {party: [] for party in by_party}
    if len(by_party) < 2:
        return {}
    skews = np.array([each.skews for each in by_party.values()])[:, None]
    missing = np.array([each.missing for each in by_party.values()])
    (lacked,) = np.nan_to_num(missing[..., 0]).any(axis=(0, 2, 3)).nonzero()
    columns = [schema.columns[at].name for at in lacked]
    for at, finding in (
        *_tested(skews, [""], schema, SKEW_ERROR_RATE, 0),
        *_tested(missing[:, lacked], columns, schema, MISSING_ERROR_RATE, NOTABLY_MISSING),
    ):
        found[list(by_party)[at]].append(finding)
    return found


def _tested(
    estimates: Array, columns: list[str], schema: Schema, error_rate: float, least: float
) -> Iterator[tuple[int, Finding]]:
    """Test each party against the others, and yield its index with each of its findings.

    `estimates` is shaped (party, column, attribute, group, 2): a value and its standard error.
    """
    # Of two groups, either's estimate is the other's with its sign turned.
    weights = [0.5 if len(each.groups) == 2 else 1 for each in schema.attributes]
    tests = np.isfinite(estimates[..., 0]).sum(axis=(0, 1, 3)) @ weights
    for column, at in np.ndindex(estimates.shape[1:3]):
        attribute = schema.attributes[at]
        values, errors = np.moveaxis(estimates[:, column, at], -1, 0)
        found = departures(values, errors, error_rate / max(tests, 1), least)
        sizes = np.nan_to_num(np.abs(found.z), nan=-1) + 1e6 * found.stands_out
        groups = sizes.argmax(axis=1)
        if len(attribute.groups) == 2:
            # All parties' rows are then of one group: that which the oddest records less fully.
            odd = np.nan_to_num(found.z[sizes[:, 0].argmax(), 0])
            groups[:] = odd < 0 if columns[column] else odd > 0
        for party, group in enumerate(groups):
            if np.isfinite(found.z[party, group]):
                numbers = (each[party, group].item() for each in (values, errors, *found))
                names = attribute.name, attribute.groups[group], columns[column]
                yield party, Finding(*names, *numbers)


def flagged_parties(told: dict[str, bytes]) -> tuple[str, ...]:
    """Return the parties that the source test names, given each party's encoded findings."""
    return tuple(sorted(marked(_frame(told), "flagged")["party"].unique()))


def _frame(told: dict[str, bytes]) -> pd.DataFrame:
    rows = [
        {"party": party} | asdict(finding)
        for party, each in told.items()
        for finding in codec.decode(each, list[Finding])
    ]
    kinds = {"value": float, "error": float, "elsewhere": float, "score": float, "flagged": bool}
    return pd.DataFrame(rows, columns=["party", *Finding.__struct_fields__]).astype(kinds)


def _influence(by_seed: list[Trace], parties: list[str], cell: tuple[int, int]) -> pd.DataFrame:
    """Tabulate each party's mean influence over all targets, with a 95% t interval over seeds.

    `cell` has the indices of the attribute and the metric. Parties that never trained are left out.
    """
    table = pd.DataFrame(np.nan, parties if by_seed else [], ["influence", "low", "high"])
    if not by_seed:
        return table
    trained = np.max([each["rows"] for each in by_seed], axis=0) > 0
    means = known_mean(np.array([totals(each)[trained][..., *cell] for each in by_seed]), axis=2)
    table, seeds = table[trained].copy(), len(means := means[np.isfinite(means).all(axis=1)])
    if seeds:
        margin = (
            stdtrit(seeds - 1, 0.975) * means.std(axis=0, ddof=1) / seeds**0.5
            if seeds > 1
            else np.nan
        )
        table[:] = means.mean(axis=0)[:, None] + np.outer(
            np.broadcast_to(margin, len(table)), [0, -1, 1]
        )
        table["influence"] = means.mean(axis=0)
    return table
