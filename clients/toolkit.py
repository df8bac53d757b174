"""What a party works with besides its rows. Parties in one process share it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from fedfair.arrays import Array
from fedfair.config import Experiment
from fedfair.data.schema import Schema
from fedfair.jobs import Job
from fedfair.models.backend import Backend, Comparer
from fedfair.models.first_layer import FirstLayer
from fedfair.models.offsets import shifted

from .holdings import Sample

if TYPE_CHECKING:
    from fedfair.models.pytorch import TorchBackend

    from .attribution import Attributor


@dataclass
class Toolkit:
    experiment: Experiment
    schema: Schema
    backend: Backend
    _comparers: dict[Job, tuple[Array, Comparer]] = field(default_factory=dict)

    def comparer(self, job: Job, model: Array, variants: Array) -> Comparer:
        """Made once a round, however many of the node's parties are given these variants."""
        if job not in self._comparers or self._comparers[job][0] is not variants:
            self._comparers[job] = variants, self.backend.comparer(model, variants)
        return self._comparers[job][1]

    def margins(self, model: Array, sample: Sample, offsets: Array | None = None) -> Array:
        return shifted(
            self.backend.margins(model, sample.features, sample.labels), sample.groups, offsets
        )

    @cached_property
    def first_layer(self) -> FirstLayer:
        return FirstLayer(self.backend.layout, self.schema)

    @cached_property
    def traced_rounds(self) -> set[int]:
        """The rounds at which attributions are sampled: closer together early, when they move."""
        explain, rounds = self.experiment.explain, self.experiment.rounds
        stated = any(self.schema.features_of(each).any() for each in self.schema.attributes)
        if not (self.attributes_inputs and stated):
            return set()
        return {round(rounds * ((k + 1) / explain.rounds) ** 2) for k in range(explain.rounds)}

    @cached_property
    def pytorch(self) -> "TorchBackend":
        """For what the kernel cannot do. Importing torch takes seconds, so it waits until here."""
        from fedfair.models.pytorch import TorchBackend

        if isinstance(self.backend, TorchBackend):
            return self.backend
        return TorchBackend(self.experiment.model, self.schema)

    @property
    def attributes_inputs(self) -> bool:
        """Attributions are of the favourable probability, to the columns of a table."""
        return self.experiment.explain.enabled and not (self.schema.classes or self.schema.images)

    @cached_property
    def attributor(self) -> "Attributor":
        from .attribution import Attributor

        return Attributor(self.pytorch, self.schema, self.experiment.explain.rows)
