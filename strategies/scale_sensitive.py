"""Scale the few weights that hold the bias (Chang and Shokri 2023, section 3.4)."""

from collections.abc import Sequence

from pydantic import NonNegativeFloat

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Schema
from fedfair.methods.part import Mitigation
from fedfair.models.backends.select import build_backend
from fedfair.models.first_layer import FirstLayer
from fedfair.protocol.rounds import State

from .fedavg import FedAvg


class ScaleSensitive(FedAvg):
    """After FedAvg, shrink the first-layer weights that read the attribute."""

    class Settings(Mitigation):
        factor: NonNegativeFloat = 0.1
        """What the first-layer weights that read the attribute are multiplied by. 0 removes them,
        and 1 leaves the model as it is.
        """

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        super().check(experiment, schema, parties)
        at = experiment.attribute(self.settings.attribute)
        layer = FirstLayer(build_backend(experiment.model, schema).layout, schema)
        if not layer.reads[at].any():
            name = experiment.data.sensitive[at]
            raise ValueError(f"no weights to scale: '{name}' must feed a linear first layer.")

    def finish(self, state: State) -> Array:
        layer = FirstLayer(self.layout, self.consortium.schema)
        reads = layer.reads[self.attribute]
        return layer.scaled(state.model, reads, self.settings.factor)
