"""A party's rows, split and encoded once for each seed."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from msgspec import UNSET

from fedfair.base.arrays import Array, stream, subset
from fedfair.config.data import Split
from fedfair.data.rows import PARTS, Part, Rows, split_as_given, split_by_lot, split_rows
from fedfair.data.sample import Sample
from fedfair.data.schema import Scaler, Sums
from fedfair.data.shield import shielded_classes, shielded_groups, shielded_values
from fedfair.metrics.gaps import Metrics
from fedfair.metrics.tabulator import Tabulator, with_everyone
from fedfair.metrics.weighted import tabulator_of
from fedfair.party.set_aside import rows_kept
from fedfair.party.study import Study
from fedfair.party.weighing import with_final_weights
from fedfair.protocol.jobs import ALL_ROWS, TWIN, Job

T = TypeVar("T")


class PartyData:
    """A party's rows, with each seed's split and the encoded samples made from it.

    `rows` are those that the party uses: all of `all_rows`, but for any that it sets aside or that
    weigh 0.
    """

    def __init__(self, name: str, rows: Rows, study: Study, without: Sequence[str] = ()) -> None:
        """Name the sites that it is to be `without`, for a what-if under secure aggregation."""
        self.name, self.study, self.all_rows = name, study, rows
        self._experiment, self._schema = study.experiment, study.schema
        self.rows = self.all_rows_weighed = rows = with_final_weights(rows, self._experiment)
        weighs = np.ones(len(rows.labels), bool) if rows.weights is UNSET else rows.weights > 0
        self._not_aside = np.ones_like(weighs)
        if without or self._experiment.sets_rows_aside:
            partners = {*study.parties} - {*without}
            self._not_aside = rows_kept(len(rows.labels), self.secret, partners)
        self.used = weighs & self._not_aside  # by each of all its rows
        self._places: Array | None = None  # of each row among those that it uses, or -1
        if not self.used.all():
            self.rows = rows.take(self.used)
            self._places = np.where(self.used, self.used.cumsum() - 1, -1)
        self.weights = None if self.rows.weights is UNSET else self.rows.weights
        # Under a budget, noise does that work, and no row may change what another adds.
        mode = self._experiment.mode
        self._shields = mode.offers("exact counts") and not mode.offers("pooled rows")
        self._splits: dict[int, dict[Part, Array]] = {}
        self._samples: dict[tuple[int, Part, Part | None, bool], Sample] = {}
        self._kept: dict[Hashable, Any] = {}

    def indices(self, seed: int, part: Part) -> Array:
        """The positions in `rows` of the seed's training, validation or test rows."""
        if seed not in self._splits:
            parts, places = self._split(seed), self._places
            if places is not None:  # all rows are split, so that none changes its part
                parts = {name: places[rows][places[rows] >= 0] for name, rows in parts.items()}
            self._splits[seed] = {name: rows.astype(np.int32) for name, rows in parts.items()}
        return self._splits[seed][part]

    def with_the_lost(self) -> Rows:
        """Its rows with those lost to follow-up put back, and with only their sampling weights."""
        return self.rows if self.all_rows.lost is UNSET else self.all_rows.take(self._not_aside)

    def without(self, sites: Sequence[str]) -> "PartyData":
        """The party as it trains for a secure sum without those sites, with some rows set aside."""
        return self.kept(
            ("without", *sites), lambda: type(self)(self.name, self.all_rows, self.study, sites)
        )

    def sums(self, seed: int, part: Part = "train", shielded: bool = False) -> Sums:
        """The count, mean and squares of each continuous input, from which a scaler is made."""
        return self._sums(self.indices(seed, part), shielded).only(self._schema.continuous())

    def own_scaler(self, job: Job, shielded: bool = False) -> Scaler | None:
        """The scaler this party uses for a job, unless that is the federation's."""
        if self._experiment.score:
            return Scaler(np.zeros(self._schema.width), np.ones(self._schema.width))
        if self._experiment.data.scaling == "per-party":
            return self._shielded_scaler if shielded else self._whole_scaler
        return self.sums(job.seed, learns_from(job)).scaler() if job.alone else None

    def sample(self, job: Job, part: Part, pooled: dict[int, Scaler], shielded: bool) -> Sample:
        """One part of the job's rows, scaled and encoded. It is cached, and read-only.

        `pooled` has the federation's scaler for each seed. `shielded` hides rare values, if the
        party behaves as a site does.
        """
        own = job.alone and self._experiment.pools_scaling
        shielded = shielded and self._shields
        key = job.seed, part, learns_from(job) if own else None, shielded
        if key not in self._samples:
            rows, floor = self.indices(job.seed, part), self._experiment.groups.min_rows
            scaler = self.own_scaler(job, shielded) or pooled[job.seed]
            labels, groups = self.rows.labels[rows], self.rows.groups[rows]
            if shielded:
                groups = shielded_groups(groups, floor)
                labels = shielded_classes(labels, floor) if self._schema.classes else labels
            features = self._schema.encode(self._values(rows, shielded), scaler)
            values, weights = partial(self._values, rows, shielded), subset(self.weights, rows)
            sample = Sample(features, labels, groups, self._schema, values, rows, weights)
            self._samples[key] = sample.lasting()
        return self._samples[key]

    def tabulator(self, rows: Array | slice, metrics: Metrics, everyone: bool = False) -> Tabulator:
        """A tabulator of these rows. With `everyone`, a last attribute has them as one group."""
        groups = with_everyone(self.rows.groups[rows]) if everyone else self.rows.groups[rows]
        rules = self.study.rules(metrics)
        return tabulator_of(self.rows.labels[rows], groups, rules, subset(self.weights, rows))

    def units(self, rows: Array) -> Array:
        """Whose each row is, numbered from 0. Without units, a row is its own."""
        units = self.rows.units
        return rows if units is None else units[rows] - units.min()

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """Call `make` once for this key, and cache the result until `forget_samples`."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    @property
    def held_bytes(self) -> int:
        """About what `forget_samples` would free. A backend keeps up to as much again."""
        return sum(each.features.nbytes for each in self._samples.values())

    def forget_samples(self) -> None:
        """Free the cached samples, and all that was made from them."""
        self._samples.clear()
        self._kept.clear()

    @cached_property
    def secret(self) -> str:
        """A seed for random draws that the party can repeat, and that nobody else can."""
        return self.all_rows.secret()

    def _split(self, seed: int) -> dict[Part, Array]:
        experiment, rows, split = self._experiment, self.all_rows, self._experiment.split
        everyone = np.arange(len(rows.labels))
        if seed == ALL_ROWS:
            everyone = stream("all rows", self.name).permutation(everyone)
            return {"train": everyone, "validation": everyone[:0], "test": everyone[:0]}
        if experiment.score and experiment.seeds == 1:  # nothing learns from them
            return {"train": everyone, "validation": everyone[:0], "test": everyone}
        if experiment.score:
            held = bool(experiment.sweep)
            split = Split(train=experiment.seeds - 1 - held, validation=held, test=1)
        elif rows.parts is not UNSET:
            return split_as_given(rows.parts, split, self.name, experiment.seed(seed), rows.units)
        if rows.folds is not UNSET and seed < rows.folds.shape[1]:
            order = stream("inherited split", seed, self.name).permutation(everyone)
            return {part: order[rows.folds[order, seed] == at] for at, part in enumerate(PARTS)}
        if rows.lots is not UNSET:
            return split_by_lot(rows.lots, split, self.name, experiment.seed(seed))
        return split_rows(len(everyone), split, self.name, experiment.seed(seed), rows.units)

    def _sums(self, rows: Array | slice, shielded: bool) -> Sums:
        return self._schema.sums(self._values(rows, shielded), subset(self.weights, rows))

    def _values(self, rows: Array | slice, shielded: bool) -> Array:
        values = self.rows.values[rows]
        if not (shielded and self._shields) or self._schema.images:
            return values
        return shielded_values(values, self._schema, self._experiment.groups.min_rows)

    @cached_property
    def _whole_scaler(self) -> Scaler:
        return self._sums(np.s_[:], False).only(self._schema.scaled()).scaler()

    @cached_property
    def _shielded_scaler(self) -> Scaler:
        return self._sums(np.s_[:], True).only(self._schema.scaled()).scaler()


def learns_from(job: Job) -> Part:
    """The part that a job trains on: the training rows, or validation rows for the twin model."""
    return "validation" if job.model == TWIN else "train"
