"""Who influences whom, and whose influence stands out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.metrics import INFLUENCE_GAPS
from fedfair.record import Influence, Record
from fedfair.stats import sources as outliers
from fedfair.tables.evidence import Evidence
from fedfair.tables.frames import columns, known_mean, long, stack


def _by_model(evidence: Evidence) -> dict[str, list[Influence]]:
    found = {m: [r.influence for r in rs if r.influence] for m, rs in evidence.by_model().items()}
    return {model: by_seed for model, by_seed in found.items() if by_seed}


def influence(evidence: Evidence) -> pd.DataFrame:
    """Its labels are categorical, since its rows grow as the square of the parties."""
    frames, by_model, parties = [], _by_model(evidence), list(evidence.parties)
    for model, by_seed in by_model.items():
        totals = np.array([each.totals() for each in by_seed]).transpose(0, 3, 4, 1, 2)
        axes = {
            "seed": range(len(by_seed)),
            "model": pd.CategoricalIndex([model], list(by_model)),
            "attribute": pd.CategoricalIndex(evidence.attributes),
            "metric": pd.CategoricalIndex(INFLUENCE_GAPS),
            "source": pd.CategoricalIndex(parties),
            "target": pd.CategoricalIndex([POOLED] if by_seed[0].pooled else parties),
        }
        frames.append(long(axes, {"influence": totals}))
    return stack(frames, "seed model attribute metric source target influence")


def cumulative_influence(evidence: Evidence) -> pd.DataFrame:
    """Each source's influence up to each round: the mean over targets and seeds."""
    frames = []
    for model, by_seed in _by_model(evidence).items():
        by_round = known_mean(np.array([each.by_round for each in by_seed], float))
        # A measured round stands for those since the last one.
        kept = [r for r in range(1, len(by_round) + 1) if evidence.experiment.measures(r)]
        by_round = (by_round[np.subtract(kept, 1)].T * np.diff(kept, prepend=0)).T
        running = np.where(np.isnan(by_round), np.nan, np.nancumsum(by_round, axis=0))
        axes = {"model": model, "round": kept, "source": evidence.parties}
        axes["attribute"] = evidence.attributes
        frames.append(long(axes, columns(INFLUENCE_GAPS, running)))
    return stack(frames, " ".join(["model round source attribute", *INFLUENCE_GAPS]))


def sources(evidence: Evidence) -> pd.DataFrame:
    frames = [
        rank_sources(records, list(evidence.parties), at, gap).assign(
            model=model, attribute=attribute, metric=gap
        )
        for model, records in evidence.by_model().items()
        if records[0].influence
        for at, attribute in enumerate(evidence.attributes)
        for gap in INFLUENCE_GAPS
    ]
    return stack(frames, "model attribute metric party influence low high flagged score")


def rank_sources(
    records: Sequence[Record], parties: Sequence[str], attribute: int, gap: str
) -> pd.DataFrame:
    """The parties that trained, most harmful first, by their mean influence over all targets."""
    by_seed = [record.influence for record in records if record.influence]
    rows = np.max([each.rows for each in by_seed], axis=0)
    totals = np.array(
        [each.totals()[..., attribute, INFLUENCE_GAPS.index(gap)] for each in by_seed]
    )
    means = known_mean(totals[:, rows > 0], axis=2)
    table = pd.DataFrame({"party": np.array(parties)[rows > 0], "flagged": None})
    table[["influence", "low", "high", "score"]] = np.nan
    if len(means := means[np.isfinite(means).all(axis=1)]):
        table["influence"], table["low"], table["high"] = outliers.mean_interval(means)
        if len(table) >= outliers.MIN_PARTIES:
            table["score"] = outliers.standing(means, rows[rows > 0])
            stands_out = table["score"] < outliers.threshold(len(table))
            table["flagged"] = stands_out & (table["influence"] < 0)
    return table.astype({"flagged": "boolean"}).sort_values("influence", kind="stable")
