"""How a party counts its rows for its first reply."""

from typing import Any

import numpy as np
from msgspec import UNSET

from fedfair.base.arrays import Array, subset
from fedfair.metrics.tabulator import with_everyone
from fedfair.party.data import PartyData
from fedfair.party.weighing import blurred_count, left_out
from fedfair.protocol.introduction import Introduction, Weighed
from fedfair.protocol.jobs import all_seeds


def introduction(data: PartyData) -> Introduction:
    """Count the rows that the party uses, by group, label and seed, before any is withheld."""
    experiment, seeds = data.study.experiment, all_seeds(data.study.experiment)
    sizes = data.tabulator(np.s_[:], data.study.metrics.core).sizes
    found = Introduction(
        labelled=data.rows.labelled,
        sums=[data.sums(seed, shielded=True) for seed in seeds if experiment.pools_scaling],
        make_up=sizes.rows,
        unfollowed=_unfollowed(data, 1),
        unfollowed_shown=_unfollowed(data, experiment.groups.min_rows),
        **_sizes(data, None),
    )
    if data.weights is not None:
        found.weighed = Weighed(make_up=sizes.totals, **_sizes(data, data.weights))
    return found


def _sizes(data: PartyData, weights: Array | None) -> dict[str, Any]:
    """The rows in all, for training and by class, or else their `weights`."""
    seeds, labels = all_seeds(data.study.experiment), data.rows.labels

    def total(rows: Array | slice) -> float:
        return len(labels[rows]) if weights is None else float(weights[rows].sum())

    def by_class(rows: Array | slice) -> Array:
        sums = np.bincount(labels[rows] + 1, subset(weights, rows), data.study.schema.logits + 1)
        return sums[1:] if weights is None else sums[1:].astype(float)

    parts = [(data.indices(seed, "train"), data.indices(seed, "validation")) for seed in seeds]
    return {
        "rows": total(np.s_[:]),
        "train_rows": [total(train) for train, _ in parts],
        "class_rows": by_class(np.s_[:]),
        "fitting_rows": np.array([by_class(np.concatenate(pair)) for pair in parts]),
    }


def _unfollowed(data: PartyData, floor: int) -> Array | None:
    """As an `Introduction` has them, blurred where a stratum has fewer than the `floor`."""
    rows, size = data.all_rows, data.study.schema.group_count + 1
    if rows.lost is UNSET:
        return None
    dropped = left_out(rows, data.all_rows_weighed)
    kinds = (blurred_count(rows, each, floor) for each in (rows.lost, dropped))
    codes = with_everyone(rows.groups).T + 1
    counts = [[np.bincount(own, kind, size)[1:] for own in codes] for kind in kinds]
    return np.rint(counts).astype(int)
