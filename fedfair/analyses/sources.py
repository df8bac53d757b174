"""Whose rows pull the pooled gap wider than everyone else's do?"""

from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import groupby
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct
from scipy.special import stdtrit

from fedfair.analyses.base import Analysis, Ask, Exchange, Tested, Trace, TrainedJob
from fedfair.analyses.frames import known_mean, long, name_groups, stack
from fedfair.analyses.influence import totals
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.row_scores import (
    AskCounts,
    AskGradients,
    AskScores,
    AskStandings,
    RowScores,
    Standings,
    standings,
)
from fedfair.base import codec
from fedfair.base.arrays import Array, ratio
from fedfair.data.rows import POOLED
from fedfair.metrics.gaps import SELECTION
from fedfair.metrics.tabulator import gap_ends
from fedfair.metrics.two_sample import Standing, discovered
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Objective
from fedfair.protocol.statistics import Statistic

MOST_MODELS = 5  # of each seed's rounds, evenly spaced
MOST_WEIGHTS = 2**18  # in those together, unless one model has more
MOST_SENT = 2**23  # numbers in one exchange of gradients, unless one model has more


class Finding(Struct):
    """The test's result for one party."""

    standing: np.ndarray  # (attribute, metric, field of Standing)
    # Over the other parties' rows. Only a flagged party is told these.
    parts: np.ndarray  # as in RowScores
    shares: np.ndarray  # (attribute, group, label)

    @property
    def flagged(self) -> Array:
        found = Standing(*np.moveaxis(self.standing, -1, 0))
        return (found.discovered == 1) & (found.z < 0)

    def beside(self, rest: RowScores) -> "Finding":
        shares = ratio(rest.cell_rows, rest.cell_rows.sum(axis=(-2, -1), keepdims=True))
        return Finding(self.standing, rest.parts, shares)


class Sources(Analysis):
    """Its trace has the shared model of some rounds, and how each party last weighted its rows."""

    explains = True

    def covers(self, job: Job) -> bool:
        trained = job.audited and job.federated and self.experiment.trains(job.model)
        return trained and self.experiment.influence != "off"

    def fold(self, trace: Trace, exchange: Exchange, found: dict[str, Any]) -> None:
        task = exchange.task
        if task.round in self._rounds and task.model is not None:
            trace[f"round {task.round}"] = task.model
        for party, each in task.objectives.items():
            if party != POOLED and (each.cell_weights is not None or each.reweigh):
                weighing = Objective(each.attribute, each.cell_weights, each.reweigh)
                trace[f"party {party}"] = np.frombuffer(codec.encode(weighing), np.uint8)

    def inquire(self, seeds: list[TrainedJob], ask: Ask) -> dict[str, Any]:
        if not (ends := self._ends(ask(AskCounts()))).any():
            return {}
        models = [self._models(each) for each in seeds]
        weighing = {
            key.removeprefix("party "): codec.decode(each.tobytes(), Objective)
            for key, each in seeds[0].trace.items()
            if key.startswith("party ")
        }
        question = AskScores(models, list(self._gradients(models, ends, ask)))
        if POOLED in (scores := ask(question, weighing)):
            return _told(ask(AskStandings(question, scores[POOLED]), weighing))
        return _findings(scores) if len(scores) > 1 else {}

    def answer(self, final: list[Tested], question: bytes, own: bytes | None) -> Statistic | None:
        asked = codec.decode(question, AskCounts | AskGradients | AskScores | AskStandings)
        return asked.answer(final, codec.decode(own, Objective) if own else Objective())

    def tables(self, found: RunOutputs) -> dict[str, pd.DataFrame]:
        ranked, pulls, traces = [], [], found.traces("influence")
        inquiries = {m: each[self.name] for m, each in found.inquiries.items() if self.name in each}
        models = *self.experiment.variants, *self.experiment.scores
        for model in (each for each in models if each in (*traces, *inquiries)):
            told, answers = inquiries.get(model, ({}, {}))
            findings = {party: codec.decode(each, Finding) for party, each in told.items()}
            for at, gap in np.ndindex(len(found.attributes), len(self.study.metrics.traced)):
                about = {
                    "model": model,
                    "attribute": found.attributes[at],
                    "metric": self.study.metrics.traced[gap],
                }
                influence = _influence(traces.get(model, []), list(found.parties), (at, gap))
                ranked.append(self._ranked(influence, findings, (at, gap), model).assign(**about))
            for party, each in findings.items():
                own = answers[party].open() if each.flagged.any() else None
                if isinstance(own, Standings):  # of which only the site has the records
                    each, own = (each.beside(own.rest), own.own) if own.rest else (each, None)
                if own:
                    pulls.append(
                        self._pulls(each, own, found, model).assign(model=model, party=party)
                    )
        header = "model attribute metric party influence low high flagged score"
        header += " pull pull_low pull_high p_value"
        return {
            "sources": stack(ranked, header),
            "pulls": stack(
                pulls,
                "model attribute metric party group label share share_elsewhere mean_score pull",
            ),
        }

    @cached_property
    def _rounds(self) -> set[int]:
        rounds, size = self.experiment.rounds, len(self.study.backend.initial(0))
        count = min(MOST_MODELS, max(MOST_WEIGHTS // size, 1), max(rounds // 4, 1))
        return {round(rounds * (k + 1) / count) for k in range(count)}

    def _models(self, job: TrainedJob) -> Array:
        return np.array(
            [each for key, each in job.trace.items() if key.startswith("round ")] or [job.model]
        )

    def _ends(self, counts: dict[str, Any]) -> Array:
        """The gaps are those of the verdict: of the final model, over all seeds' test rows."""
        metrics, split = self.study.metrics.watched, self.experiment.split
        pooled = reduce(add, (each.tally for each in counts.values()))
        times = max(
            self.experiment.seeds * split.test / (split.train + split.validation + split.test), 1
        )
        cells = self.study.rules(metrics).estimable(
            pooled.totals / times, pooled.totals[-1, SELECTION, 0] / times
        )
        counted = pooled.keep(cells)[:-1]
        return np.nan_to_num(ratio(gap_ends(metrics, counted.rates()), counted.totals[:, None]))

    def _gradients(self, models: list[Array], ends: Array, ask: Ask) -> Iterator[Array]:
        def summed(seeds: dict[int, Array]) -> Array:
            answers = ask(AskGradients(seeds, ends)).values()
            return reduce(np.add, (np.nan_to_num(each.gradients) for each in answers))

        room = max(MOST_SENT // (models[0].shape[1] * ends[..., 0, 0].size * ask.parties), 1)
        if at_once := room // len(models[0]):
            for _, seeds in groupby(enumerate(models), lambda m: (m[0] // at_once, len(m[1]))):
                yield from summed(dict(seeds))
            return
        for seed, own in enumerate(models):
            pieces = np.split(own, range(room, len(own), room))
            yield np.concatenate([summed({seed: piece})[0] for piece in pieces])

    def _ranked(
        self,
        influence: pd.DataFrame,
        findings: dict[str, Finding],
        cell: tuple[int, int],
        model: str,
    ) -> pd.DataFrame:
        """By the least pull of a row that the evidence allows, and not by the party's weight."""
        rate = self.study.training_of(model).learning_rate
        found = pd.DataFrame(
            [each.standing[cell] for each in findings.values()],
            list(findings),
            Standing._fields,
            float,
        )
        found = found[
            found["high"] > found["low"]
        ]  # of a gap that has no gradient, nothing is known
        test = (
            found[["difference", "low", "high"]].set_axis(["pull", "pull_low", "pull_high"], axis=1)
            * rate
        )
        flagged = ((found["discovered"] == 1) & (found["z"] < 0)).astype("boolean")
        test = test.assign(flagged=flagged, score=found["z"], p_value=found["p_value"])
        table = influence.join(test.assign(order=test["pull_high"].where(flagged, 0)), how="outer")
        if self.experiment.score:  # an app's sources are ranked, and none is tested
            table["flagged"] = False
        return table.sort_values(["order", "score", "influence"], kind="stable").reset_index(
            names="party"
        )

    def _pulls(
        self, finding: Finding, own: RowScores, found: RunOutputs, model: str
    ) -> pd.DataFrame:
        """For each gap that the party is flagged on. The pulls add up to the party's."""
        rate, traced = self.study.training_of(model).learning_rate, self.study.metrics.traced
        rows = np.broadcast_to(own.cell_rows, own.parts.shape)
        shares = ratio(rows, rows.sum(axis=(-2, -1), keepdims=True))
        values = {"share": shares, "share_elsewhere": np.broadcast_to(finding.shares, rows.shape)}
        values |= {
            "mean_score": rate * ratio(own.parts, shares),
            "pull": rate * (own.parts - finding.parts),
        }
        frame = long({"metric": traced, **found.group_axes, "label": [0, 1]}, values)
        floor = self.experiment.groups.min_rows
        shown = (rows.sum(axis=-1, keepdims=True) >= floor) & ((rows > 0) | (finding.shares > 0))
        frame = name_groups(
            frame[(shown & finding.flagged.T[..., None, None]).ravel()], self.schema
        )
        frame = frame.assign(label=np.nan) if self.schema.classes else frame
        return frame.dropna(subset="pull").sort_values(
            ["attribute", "metric", "pull"], kind="stable"
        )


def flagged_parties(findings: dict[str, bytes], attribute: int, gap: int) -> tuple[str, ...]:
    opened = {party: codec.decode(each, Finding) for party, each in findings.items()}
    return tuple(sorted(party for party, each in opened.items() if each.flagged[attribute, gap]))


def _told(own: dict[str, Standings]) -> dict[str, Finding]:
    """From each party's own test, with the correction for there being several."""
    if not own:
        return {}
    found = Standing(*np.moveaxis(np.array([each.standing for each in own.values()]), -1, 0))
    found = found._replace(discovered=np.apply_along_axis(discovered, 0, found.p_value))
    by_party = zip(own, np.stack(found, axis=-1), strict=True)
    return {party: Finding(each, np.zeros(0), np.zeros(0)) for party, each in by_party}


def _findings(scores: dict[str, RowScores]) -> dict[str, Finding]:
    rows, parts, cell_rows = (
        np.array([getattr(each, name) for each in scores.values()])
        for name in ("rows", "parts", "cell_rows")
    )
    standing = standings(list(scores.values()))
    known = (np.isfinite(parts).T * rows).T
    sums, findings = np.nan_to_num(parts) * known, {}
    for at, party in enumerate(scores):
        findings[party] = finding = Finding(standing[at], np.zeros(0), np.zeros(0))
        if finding.flagged.any():
            others = cell_rows.sum(axis=0) - cell_rows[at]
            finding.parts = ratio(sums.sum(axis=0) - sums[at], known.sum(axis=0) - known[at])
            finding.shares = ratio(others, others.sum(axis=(-2, -1), keepdims=True))
    return findings


def _influence(by_seed: list[Trace], parties: list[str], cell: tuple[int, int]) -> pd.DataFrame:
    """Of each party that trained: the mean over all targets, with a 95% t interval over seeds."""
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
