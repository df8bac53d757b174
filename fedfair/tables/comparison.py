"""The models side by side, and a sweep's choice among its settings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedfair.data.rows import POOLED
from fedfair.metrics import ACCURACY, GAPS
from fedfair.tables.evidence import Evidence
from fedfair.tables.frames import known_mean, stack
from fedfair.tables.performance import pool
from fedfair.wire import Score


def comparison(metrics: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """For each model and gap: the average party, the worst, the pool, and how many lost."""
    keys = ["model", "attribute", "metric"]
    gaps = metrics.melt(["model", "party", "attribute", "accuracy"], list(GAPS), "metric", "gap")
    means = gaps.groupby([*keys, "party"], sort=False)[["accuracy", "gap"]].mean().reset_index()
    parties, pooled = means[means["party"] != POOLED], means[means["party"] == POOLED]
    widest = parties.dropna(subset="gap").sort_values("gap", kind="stable").groupby(keys).last()
    own = verdicts[verdicts["party"] != POOLED]
    worse = own["verdict"] == "worse"
    counts = {"worse": worse, "clearly_worse": worse & own["discovery"].fillna(False)}
    table = parties.groupby(keys, sort=False)[["accuracy", "gap"]].mean()
    return table.assign(
        pooled_gap=pooled.set_index(keys)["gap"],
        worst_gap=widest["gap"],
        worst_party=widest["party"],
        **{
            name: each.groupby([own[k] for k in keys]).sum().astype("Int64")
            for name, each in counts.items()
        },
    ).reset_index()


def repairs(evidence: Evidence) -> pd.DataFrame:
    """What each party asked of a repair, and what came of it. Gaps are means over seeds."""
    rows = []
    for model, by_party in evidence.by_model_and_party():
        for party, by_seed in by_party.items():
            if not (done := [each.repaired for each in by_seed if each.repaired]):
                continue
            wish, cell = done[0], (done[0].attribute, GAPS.index(done[0].metric))
            gaps = np.array(
                [
                    (r.bound, r.reached, a.score.gaps[cell])
                    for r, a in zip(done, by_seed, strict=True)
                ]
            )
            known = gaps[np.isfinite(gaps[:, 1])]
            met = bool((known[:, 1] <= known[:, 0] + 1e-9).all()) if len(known) else None
            about = model, party, evidence.attributes[wish.attribute], wish.metric, wish.form
            rows.append((*about, *known_mean(gaps), met))
    header = "model party attribute metric form bound fitted_gap test_gap met"
    return pd.DataFrame(rows, columns=header.split())


def sweep(evidence: Evidence) -> pd.DataFrame:
    """Of each sweep, the narrowest gap within the tolerance of its best accuracy is chosen.

    Only validation rows decide, on the attribute that the strategy is set to act on.
    """
    experiment, records, frames = evidence.experiment, evidence.by_model(), []
    for strategy, swept in experiment.sweep.items():
        if strategy not in experiment.strategies:
            continue
        (setting,) = swept
        attribute = experiment.settings.get(strategy, {}).get("attribute") or evidence.attributes[0]
        cell = evidence.attributes.index(attribute), GAPS.index(experiment.metric)
        rows = []
        for model, variant in experiment.variants.items():
            if variant.family == strategy:
                by_seed = [
                    _accuracy_and_gap(
                        [a.validation for a in r.assessments.values() if a.validation],
                        cell,
                        evidence,
                    )
                    for r in records[model]
                ]
                rows.append((model, variant.settings[setting], *known_mean(np.array(by_seed))))
        frame = pd.DataFrame(rows, columns=["model", "value", "accuracy", "gap"])
        allowed = frame["accuracy"] >= frame["accuracy"].max() - experiment.accuracy_tolerance
        best = frame[allowed].dropna(subset="gap").nsmallest(1, "gap").index
        frame = frame.rename(columns={"accuracy": "validation_accuracy", "gap": "validation_gap"})
        about = {"strategy": strategy, "setting": setting, "attribute": attribute}
        frames.append(frame.assign(**about, chosen=frame.index.isin(best)))
    header = "model strategy setting value attribute validation_accuracy validation_gap chosen"
    return stack(frames, header)


def _accuracy_and_gap(
    scores: Sequence[Score], cell: tuple[int, int], evidence: Evidence
) -> tuple[float, float]:
    """The average party's, but the pooled gap if no party has one of its own."""
    accuracy = known_mean(np.array([score.overall.rates()[ACCURACY, 0] for score in scores]))
    gap = known_mean(np.array([score.gaps[cell] for score in scores]))
    if np.isnan(gap):
        gap = pool(scores, evidence)[0].gaps[cell]
    return float(accuracy), float(gap)
