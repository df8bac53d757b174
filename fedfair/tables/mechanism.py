"""How the bias travels: gaps and weights by round, attributions, proxies and the scaling sweep."""

import numpy as np
import pandas as pd

from fedfair.arrays import ratio
from fedfair.data.rows import POOLED
from fedfair.data.schema import Schema
from fedfair.metrics import ATTRIBUTION_BINS, GAPS
from fedfair.tables.evidence import Evidence
from fedfair.tables.frames import columns, known_mean, long, name_groups, stack

STAGES = ("received", "local")


def rounds(evidence: Evidence) -> pd.DataFrame:
    """The aggregate after each round, and each party's next update from it. Mean over seeds."""
    frames = []
    for model, records in evidence.by_model().items():
        if histories := [record.history for record in records if record.history]:
            gaps = known_mean(np.array([history.gaps for history in histories], float))
            norms = known_mean(np.array([history.norms for history in histories], float))
            axes = {"model": model, "round": range(len(gaps)), "party": evidence.parties}
            axes |= {"stage": STAGES, "attribute": evidence.attributes}
            values = {**columns(GAPS, gaps), "weight_norm": norms}
            frames.append(long(axes, values).dropna(subset=list(values), how="all"))
    return stack(frames, " ".join(["model round party stage attribute", *GAPS, "weight_norm"]))


def reliance(evidence: Evidence) -> pd.DataFrame:
    """The mean absolute attribution to each attribute at sampled rounds of the first seed."""
    rows = [
        (model, round_, party, stage, attribute, value)
        for model, records in evidence.by_model().items()
        for round_, by_party in records[0].reliance.items()
        for party, by_stage in by_party.items()
        for stage, values in zip(STAGES, by_stage, strict=False)
        for attribute, value in zip(evidence.attributes, values, strict=True)
        if np.isfinite(value)
    ]
    header = ["model", "round", "party", "stage", "attribute", "attribution"]
    return pd.DataFrame(rows, columns=header)


def _summed(evidence: Evidence, field: str) -> dict[str, tuple[dict[str, object], np.ndarray]]:
    """By model: the axes, and a field of the attributions summed over seeds, the pool last."""
    summed = {}
    for model, by_party in evidence.by_model_and_party():
        if next(iter(by_party.values()))[0].attributions:
            parts = [[getattr(a.attributions, field) for a in each] for each in by_party.values()]
            values = np.sum(parts, axis=1)
            axes = {"model": model, "party": [*by_party, POOLED], **evidence.group_axes}
            summed[model] = axes, np.concatenate([values, values.sum(axis=0, keepdims=True)])
    return summed


def attributions(evidence: Evidence) -> pd.DataFrame:
    frames, counts = [], _summed(evidence, "rows")
    names = [column.name for column in evidence.schema.columns]
    for model, (axes, sums) in _summed(evidence, "sums").items():
        rows = np.repeat(counts[model][1][..., None], len(names), axis=-1)
        means = {"mean": ratio(sums[:, 0], rows), "mean_absolute": ratio(sums[:, 1], rows)}
        frame = long({**axes, "column": names}, {"rows": rows, **means})
        frames.append(name_groups(frame[frame["rows"] > 0], evidence.schema))
    return stack(frames, "model party attribute group column rows mean mean_absolute")


def attribution_spread(evidence: Evidence) -> pd.DataFrame:
    """Sampled rows by their attribution to the sensitive attribute itself."""
    frames, schema = [], evidence.schema
    centres = (2 * np.arange(ATTRIBUTION_BINS) + 1 - ATTRIBUTION_BINS) / ATTRIBUTION_BINS
    stated = [each.name for each in schema.attributes if schema.features_of(each).any()]
    for axes, counts in _summed(evidence, "histogram").values():
        frame = long({**axes, "attribution": centres}, {"rows": counts})
        kept = (frame["rows"] > 0) & frame["attribute"].isin(stated)
        frames.append(name_groups(frame[kept], schema))
    return stack(frames, "model party attribute group attribution rows")


def proxies(attributions: pd.DataFrame, groups: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """How much of the difference between the most and least selected groups each column carries.

    Attributions add up to a row's predicted probability less the baseline's, so their group
    means split the difference in mean probability among the columns. It is taken within each
    party, since each has its own baseline, and averaged.
    """
    # Against its opposite, a column's effect shows in full in both groups, and so twice over.
    opposed = [column.name for column in schema.columns if schema.is_opposed(column)]
    frames = []
    pooled = groups[groups["party"] == POOLED]
    own = attributions[attributions["party"] != POOLED]
    for (model, attribute), rows in own.groupby(["model", "attribute"], sort=False):
        means = rows.pivot(index=["party", "column"], columns="group", values="mean")
        rates = pooled[(pooled["model"] == model) & (pooled["attribute"] == attribute)]
        # A rare group may have an extreme rate by chance, and few parties to compare it in.
        common = means.columns[means.notna().mean() >= 0.5]
        rates = rates[rates["group"].isin(common)].set_index("group")["selection_rate"]
        if len(rates) < 2 or rates.idxmax() == rates.idxmin():
            continue
        higher, lower = rates.idxmax(), rates.idxmin()
        carried = (means[higher] - means[lower]).groupby("column").mean().dropna()
        carried[carried.index.isin(opposed)] /= 2
        frame = carried.sort_values(ascending=False).rename("contribution").reset_index()
        frames.append(frame.assign(model=model, attribute=attribute, higher=higher, lower=lower))
    return stack(frames, "model attribute higher lower column contribution")


def scaling(evidence: Evidence) -> pd.DataFrame:
    """The mean over parties, with some first-layer weights multiplied by each factor."""
    frames, measures = [], ["accuracy", *GAPS]
    for model, records in evidence.by_model().items():
        for seed, record in enumerate(records):
            if sweeps := [a.scaling for a in record.assessments.values() if a.scaling is not None]:
                axes = {"seed": seed, "model": model, "attribute": evidence.attributes}
                axes["parameters"] = ["sensitive", "other"]
                axes["factor"] = [float(factor) for factor in evidence.experiment.explain.factors]
                frame = long(axes, columns(measures, known_mean(np.array(sweeps))))
                frames.append(frame.dropna(subset=measures, how="all").assign(parties=len(sweeps)))
    return stack(frames, " ".join(["seed model attribute parameters factor", *measures, "parties"]))
