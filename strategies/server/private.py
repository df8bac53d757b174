"""The server's side of a privacy budget: scales, cuts and figures from the sites' noisy counts."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
from scipy.special import logit

from fedfair.analyses.noisy_counts import as_paired
from fedfair.analyses.outputs import RunOutputs
from fedfair.analyses.paired import Paired
from fedfair.analyses.performance import FinalMetrics
from fedfair.analyses.scores import Score
from fedfair.base.arrays import Array
from fedfair.data.rows import POOLED
from fedfair.data.schema import Sums
from fedfair.metrics.gaps import FALSE_POSITIVE, FURTHER, TRUE_POSITIVE, Tally
from fedfair.party.study import Study
from fedfair.protocol.jobs import Job, all_seeds
from fedfair.protocol.messages import Answer, Inquiry, Pooled
from fedfair.protocol.noisy import NOISY, SCORE_EDGES, SIZE_EDGES, SURE, Levels, Noisy
from fedfair.protocol.statistics import Introduction, Packed
from fedfair.runs.model_files import Cut


def introductions(answers: dict[str, Answer], study: Study) -> dict[str, Introduction]:
    """The total's, and each site's whose own is known. They have no count but that of rows."""
    by_party, schema = _noisy(answers, "scales"), study.schema
    total, seeds = reduce(add, by_party.values()), all_seeds(study.experiment)
    mean, squares = np.zeros((2, schema.width))
    for at, counts in zip(np.flatnonzero(schema.continuous()), total.counts, strict=False):
        mean[at], squares[at] = _mean_and_variance(counts, total.variance)
    sums = Sums(np.ones(schema.width), mean, squares)
    groups = np.zeros((len(schema.attributes), FURTHER, schema.group_count))
    classes = np.zeros((len(seeds), schema.logits), int)
    return {
        party: Introduction(True, each.rows, [], [sums] * len(seeds), groups, classes[0], classes)
        for party, each in (by_party | {POOLED: total}).items()
    }


def cuts(
    models: Mapping[Job, Array | None],
    pooled: Pooled,
    study: Study,
    ask: Callable[[Inquiry], dict[str, Answer]],
) -> dict[str, float]:
    """One for each model, for all sites and seeds."""
    found, rule = {}, study.threshold
    for job in (job for job in models if job.federated and not job.seed):
        if rule.kind == "probability":
            found[job.model] = float(logit(rule.value))
        else:
            final = [models[Job(seed, job.model)] for seed in range(study.experiment.seeds)]
            answers = ask(Inquiry(NOISY, job, final, b"", {}, pooled))
            found[job.model] = _cut(reduce(add, _noisy(answers, "scores").values()), study)
    return found


def measured(found: RunOutputs, pooled: Pooled) -> RunOutputs:
    """With what the usual analyses make their tables from. The first seed stands for all."""
    study, spent = found.study, found.of_job("spent", next(iter(found.measured)))
    rows = [(party, each.epsilon, each.delta) for party, each in spent.items()]
    for job, kept in found.measured.items():
        if job.federated:
            kept["cut"] = {POOLED: Packed.of(Cut(pooled.cuts[job.model], 1, False))}
        if counts := found.of_job("counts", job):
            total, levels = (
                as_paired(reduce(add, counts.values()), study),
                found.of_job("levels", job),
            )
            paired = {party: _own(levels.get(party), total) for party in found.parties}
            found.compared[job]["estimates"] = {
                party: Packed.of(each) for party, each in (paired | {POOLED: total}).items()
            }
            kept["performance"] = {POOLED: Packed.of(_final_metrics(total, study))}
    return replace(
        found, tables={"privacy": pd.DataFrame(rows, columns=["party", "epsilon", "delta"])}
    )


def _noisy(answers: dict[str, Answer], name: str) -> dict[str, Noisy]:
    """Each site's, or else their sum."""
    named = {party: answer[0].get(NOISY, {}) for party, answer in answers.items() if answer}
    return {party: each[name].open() for party, each in named.items() if name in each}


def _mean_and_variance(counts: Array, noise: float) -> tuple[float, float]:
    """As if the rows of each bin were spread evenly over it."""
    edges = np.concatenate([SIZE_EDGES[:1] * 2, SIZE_EDGES, SIZE_EDGES[-1:] * 2])
    weights = np.where(counts >= min(SURE * noise**0.5, counts.max()), np.maximum(counts, 1), 0)
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    mean = np.average(centres, weights=weights)
    if weights.nonzero()[0].tolist() == [len(counts) // 2]:  # the few that are not 0 are drowned
        return 0.0, 1.0
    return mean, np.average((centres - mean) ** 2 + widths**2 / 12, weights=weights)


def _cut(scores: Noisy, study: Study) -> float:
    from scipy.optimize import isotonic_regression  # slow to import

    rule, (negative, positive) = study.threshold, scores.counts
    events = np.clip((scores.counted + positive.sum() - negative.sum()) / 2, 1, scores.counted - 1)
    counts, whole = (
        (positive, events) if rule.kind == "sensitivity" else (positive + negative, scores.counted)
    )
    wanted = events if rule.kind == "prevalence" else rule.value * whole
    # The total is known, so the noise in it is taken back evenly from the bins.
    below = isotonic_regression(np.cumsum(counts - (counts.sum() - whole) / len(counts))[:-1]).x
    return float(np.interp(whole - wanted, below, SCORE_EDGES))


def _own(levels: Levels | None, total: Paired) -> Paired:
    own = total.verdicts_only(kept=levels is None)
    if levels:
        own.gaps, own.overall, own.floors = levels.gaps, levels.overall, levels.floors
    return own


def _final_metrics(total: Paired, study: Study) -> FinalMetrics:
    tally, classes = total.moments.tally(1), Tally(*np.zeros((2, study.schema.logits)))
    if not study.schema.classes:
        both = tally[-1, [FALSE_POSITIVE, TRUE_POSITIVE], 0]
        classes = Tally(np.array([both.totals[0] - both.hits[0], both.hits[1]]), both.totals)
    score = Score(tally, total.gaps[..., 1], "test", None, total.counts)
    return FinalMetrics(score, np.zeros(0), classes, 0.0)
