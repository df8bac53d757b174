"""Methods side by side, over one run or a grid of them: who is chosen, and who beats whom."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.analyses.frames import stack
from fedfair.analyses.joining.verdicts import verdict
from fedfair.analyses.quality.accuracy_budget import FIGURES, budget_tables, choose
from fedfair.data.rows import POOLED
from fedfair.metrics.comparison import OVERALL, judge, overall_figures
from fedfair.metrics.gaps import CORE, Metrics
from fedfair.metrics.intervals import Interval, level_interval
from fedfair.metrics.moments import Moments, Pairing
from fedfair.metrics.tabulator import ModelOutputs, with_everyone
from fedfair.metrics.weighted import tabulator_of
from fedfair.party.folds import in_turn
from fedfair.party.study import Study
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.runs.finished import FinishedRun
from fedfair.runs.predictions import StoredPredictions
from fedfair.workflow.conditions import Condition
from fedfair.workflow.prepare import Reader

POINT = ["condition", "strategy", "model", "tuned"]


class Run(NamedTuple):
    """One finished run, with the condition of the grid that it was run under."""

    condition: Condition
    result: FinishedRun

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """One of the run's tables, with the columns `condition`, `tuned` and `strategy` added."""
        variants = self.result.experiment.variants
        families = [variants[each].family if each in variants else each for each in table["model"]]
        return table.assign(
            condition=self.condition.world, tuned=self.condition.tuned, strategy=families
        )


def bench_tables(runs: Sequence[Run], read: Reader) -> dict[str, pd.DataFrame]:
    """The tables `sweep`, `accuracy_budget`, `front`, `leaderboard` and `contrasts`, by name.

    The rows are `read` again, since intervals need each model's prediction for each row.
    """
    choices = _choices(runs)
    front = _front(runs, choices["sweep"])
    front = front.merge(choices["accuracy_budget"][[*POINT, "budget"]], "left")
    levels, contrasts = [], []
    for world, points in front.groupby("condition", sort=False):
        rivals = Rivals([run for run in runs if run.condition.world == world], points, read)
        levels.append(rivals.levels().assign(condition=world))
        contrasts.append(rivals.contrasts().assign(condition=world))
    keys, measured = [*POINT, "attribute", "metric"], pd.concat(levels)
    chosen = measured.merge(front.loc[front["chosen"], [*POINT, "budget"]].drop_duplicates())
    table = chosen.merge(front[["worst_gap", "worse", *keys]], "left", keys)
    header = "condition strategy model tuned attribute metric level low high worst_gap worse budget"
    pairs = "condition attribute metric first second before after benefit low high verdict p_value"
    return choices | {
        "front": _with_intervals(front, measured),
        "leaderboard": stack([table], header),
        "contrasts": stack(contrasts, pairs),
    }


def _choices(runs: Sequence[Run]) -> dict[str, pd.DataFrame]:
    """The tables `sweep` and `accuracy_budget`, with one budget for each condition.

    Validation results are averaged over the partition's draws before the points are chosen.
    """
    keys = [*POINT, "setting", "value", "attribute", "swept"]
    points = pd.concat(map(_validated, runs)).astype(dict.fromkeys(FIGURES, float))
    points = points.groupby(keys, sort=False, as_index=False)[FIGURES].mean()
    worlds = [own for _, own in points.groupby("condition", sort=False)] or [points]
    tolerance = runs[0].result.experiment.accuracy_tolerance
    return budget_tables(pd.concat([choose(own, tolerance) for own in worlds], ignore_index=True))


def _validated(run: Run) -> pd.DataFrame:
    """A run's validation results: its sweep's points, and its strategies that were not swept."""
    swept = run.result.sweep
    every = run.result.accuracy_budget if run.result.experiment.sweep else swept
    points = every[["model", "attribute", *FIGURES]].merge(
        swept[["model", "setting", "value"]], "left"
    )
    points[["setting", "value"]] = points[["setting", "value"]].fillna("")
    return run.labelled(points.assign(swept=points["model"].isin(swept["model"])))


def _with_intervals(front: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Add each point's gap as the leaderboard gives it, and the intervals of gap and accuracy."""
    accuracy = measured.loc[measured["metric"] == "accuracy", [*POINT, "attribute", "low", "high"]]
    accuracy = accuracy.rename(columns={"low": "accuracy_low", "high": "accuracy_high"})
    return front.merge(measured, "left", [*POINT, "attribute", "metric"]).merge(accuracy, "left")


def _front(runs: Sequence[Run], sweep: pd.DataFrame) -> pd.DataFrame:
    """Every point on test rows. One is `on_front` if no other is both more accurate and fairer."""
    frames = []
    for run in runs:
        pooled = run.result.read("performance", party=POOLED)
        overall = pooled.reindex(columns=["model", "attribute", *OVERALL])
        gaps = run.result.comparison.drop(columns="accuracy").rename(columns={"gap": "average_gap"})
        frames.append(run.labelled(gaps.merge(overall)))
    figures = [*OVERALL, "pooled_gap", "average_gap", "worst_gap", "worse"]
    points = pd.concat(frames).astype(dict.fromkeys(figures, float))
    table = points.groupby([*POINT, "attribute", "metric"], sort=False, as_index=False)[
        figures
    ].mean()
    table = table.merge(sweep[[*POINT, "chosen"]], "left")
    # A baseline goes with the first value of what is tuned, since it has no validation figures.
    unswept = table["chosen"].isna() & (table["tuned"] == runs[0].condition.tuned)
    shared = table[~table["model"].isin([STANDALONE, CENTRALIZED])].dropna(subset="pooled_gap")
    ranked = shared.sort_values(["pooled_gap", "accuracy"], ascending=[True, False])
    best = ranked.groupby(["condition", "attribute", "metric"])["accuracy"].cummax()
    on_front = table.index.isin(ranked.index[ranked["accuracy"] >= best])
    return table.assign(chosen=table["chosen"].eq(True) | unswept, on_front=on_front)


class Rivals:
    """The models of one condition, on everyone's test rows of all seeds."""

    def __init__(self, runs: Sequence[Run], points: pd.DataFrame, read: Reader) -> None:
        self._points = points.drop_duplicates(POINT)[["strategy", "model", "tuned", "chosen"]]
        self._found = found = {
            tuned: [
                StoredPredictions(r.result, read(r.condition.experiment))
                for r in runs
                if r.condition.tuned == tuned
            ]
            for tuned in self._points["tuned"].unique()
        }
        tested = [each for draw in next(iter(found.values())) for each in draw.tested]
        study = Study(runs[0].result.experiment, runs[0].result.schema)
        kept = "auroc_gap", study.metrics.leading
        further = [each for each in study.metrics.all[len(CORE) :] if each.name in kept]
        self._rules, self._attributes = (
            study.rules(Metrics(further)),
            study.experiment.data.sensitive,
        )
        labels, groups = (
            np.concatenate([getattr(e.sample, k) for e in tested]) for k in ("labels", "groups")
        )
        seeds = np.unique([e.seed for e in tested], return_inverse=True)[1].repeat(
            [len(e.units) for e in tested]
        )
        units = np.concatenate([each.units for each in tested])
        known = [each.sample.weights for each in tested if each.sample.weights is not None]
        weights = np.concatenate(known) if known else None
        tabulator = tabulator_of(labels, with_everyone(groups), self._rules, weights)
        self._pairing = Pairing(tabulator, seeds, units - units.min(), seeds.max() + 1)
        self._parts = len(tested)
        chosen = self._points[self._points["chosen"]]
        outputs = {row.strategy: self._outputs(row.model, row.tuned) for row in chosen.itertuples()}
        self._said = {strategy: said for strategy, said in outputs.items() if said is not None}

    def _outputs(self, model: str, tuned: str) -> ModelOutputs | None:
        """A model's outputs for every test row, or None if some party has no such model here."""
        draws = [draw for draw in self._found[tuned] if model in draw.models]
        said = [each for draw in draws for _, each, _ in draw.said(model)]
        return in_turn(said) if len(said) == self._parts else None

    def levels(self) -> pd.DataFrame:
        """Each model's accuracy, AUROC and gaps, with their 95% intervals."""
        rows = []
        for strategy, model, tuned, chosen in self._points.itertuples(index=False):
            # Only the chosen models' outputs are kept, since a sweep may have hundreds of others.
            said = self._said.get(strategy) if chosen else self._outputs(model, tuned)
            if said is None:
                continue
            moments = self._pairing.moments(said, said)
            ends = np.array(level_interval(moments[-1, :, 0], False, False))[..., 1].T
            own = dict(zip(OVERALL, ends[overall_figures(self._rules.metrics)], strict=False))
            for attribute, metric, found in self._judged(moments):
                low, high = own.get(metric, (found.after_low, found.after_high))
                about = strategy, model, tuned, attribute, metric
                rows.append((*about, found.after, low, high))
        header = "strategy model tuned attribute metric level low high"
        return pd.DataFrame(rows, columns=header.split()).dropna(subset="level")

    def contrasts(self) -> pd.DataFrame:
        """A benefit above 0 means that the second is the better."""
        rows = [
            {"first": first, "second": second, "attribute": attribute, "metric": metric}
            | found._asdict()
            | {"verdict": verdict(found)}
            for first, second in combinations(self._said, 2)
            for attribute, metric, found in self._judged(
                self._pairing.moments(self._said[first], self._said[second])
            )
        ]
        return pd.DataFrame(rows)

    def _judged(self, moments: Moments) -> Iterator[tuple[str, str, Interval]]:
        gaps, overall = judge(moments, self._rules)
        for attribute, own in zip(self._attributes, gaps, strict=True):
            named = (
                *zip(OVERALL, overall, strict=False),
                *zip(self._rules.metrics.names, own, strict=True),
            )
            yield from ((attribute, metric, Interval(*each)) for metric, each in named)
