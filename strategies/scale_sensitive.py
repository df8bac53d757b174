"""Scale the few weights that hold the bias (Chang and Shokri 2023, section 3.4)."""

from collections.abc import Sequence

from pydantic import NonNegativeFloat

from fedfair.arrays import Array
from fedfair.config import Experiment
from fedfair.data.schema import Schema
from fedfair.models.backend import build_backend
from fedfair.models.first_layer import FirstLayer
from fedfair.strategy import Mitigation, State

from .fedavg import FedAvg


class ScaleSensitive(FedAvg):
    """After FedAvg, shrink the first-layer weights that read the attribute."""

    needs_two_classes = False

    class Settings(Mitigation):
        factor: NonNegativeFloat = 0.1

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        super().check(experiment, schema, parties)
        name = self.settings.attribute or experiment.data.sensitive[0]
        layer = FirstLayer(build_backend(experiment.model, schema).layout, schema)
        if not layer.reads[experiment.data.sensitive.index(name)].any():
            raise ValueError(f"no weights to scale: '{name}' must feed a linear first layer.")

    def finish(self, state: State) -> Array:
        layer = FirstLayer(self.layout, self.consortium.schema)
        reads = layer.reads[self.consortium.attribute(self.settings.attribute)]
        return layer.scaled(state.model, reads, self.settings.factor)
