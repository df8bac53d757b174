"""What every party of a run, and its server, work from. Parties in one process share it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.config.mode import OPEN, Mode
from fedfair.config.threshold import Threshold
from fedfair.config.training import Training
from fedfair.data.schema import Column, Schema
from fedfair.metrics.definitions import RecordedOutcome
from fedfair.metrics.gaps import ALIASES, CLINICAL, CORE, Metrics, load_metric
from fedfair.metrics.metric import Metric
from fedfair.metrics.tabulator import Rules
from fedfair.models.backends.select import build_backend
from fedfair.models.base import Backend, Comparer, Trained
from fedfair.models.first_layer import FirstLayer
from fedfair.protocol.jobs import Job

if TYPE_CHECKING:
    from fedfair.models.backends.pytorch import TorchBackend


@dataclass
class Study:
    """A run's settings and schema, with what follows from them: its metrics and its backend."""

    experiment: Experiment
    schema: Schema
    at_site: bool = False  # a real one, whose own tables are exact
    followed: bool = False  # by a callback, which wants every round's losses
    device: str = "cpu"  # for PyTorch
    parties: Sequence[str] = ()  # as a party knows them
    # By party, job and whether it is the party's own model: what a node has trained together.
    ahead: dict[tuple[str, Job, bool], Trained] = field(default_factory=dict)
    _comparers: dict[Job, tuple[Array, Comparer]] = field(default_factory=dict)

    @property
    def mode(self) -> Mode:
        """The privacy mode of the tables made here. A site's own tables withhold nothing."""
        return OPEN if self.at_site else self.experiment.mode

    @cached_property
    def metrics(self) -> Metrics:
        """The run's metrics: the built-in ones that suit its label, and any that it names."""
        names = {reference: metric.name for reference, metric in self._further.items()}
        leading = (names | ALIASES).get(self.experiment.metric, self.experiment.metric)
        shown = [] if self.schema.classes else [RecordedOutcome()]
        return Metrics(list(self._further.values()), leading, shown)

    @property
    def metric_references(self) -> dict[str, str]:
        """By the name of each further metric, how the experiment refers to it."""
        return {metric.name: reference for reference, metric in self._further.items()}

    @cached_property
    def _further(self) -> dict[str, Metric]:
        """The one that leads is named as they are, or by its name in the tables."""
        leading, known = self.experiment.metric, (*CORE, *ALIASES)
        asked = *(() if self.schema.classes else CLINICAL), *self.experiment.metrics
        found = {name: load_metric(name) for name in asked if name not in known}
        if leading not in (*known, *found, *(metric.name for metric in found.values())):
            found[leading] = load_metric(leading)
        return found

    @cached_property
    def threshold(self) -> Threshold:
        """The run's threshold rule. With more than two classes it is 0.5, a margin of 0."""
        return Threshold.read(0.5 if self.schema.classes else self.experiment.threshold)

    def score_of(self, model: str) -> Column | None:
        """The given score behind one of the run's models."""
        variant = self.experiment.variants.get(model)
        at = self.schema.place(variant.score if variant else model)
        return self.schema.columns[at] if self.experiment.score and at is not None else None

    @cached_property
    def training_of(self) -> Callable[[str], Training]:
        """A cached function from a model's name to its training settings."""
        return cache(self.experiment.training_of)

    def rules(self, metrics: Metrics | None = None) -> Rules:
        """The rules on which groups count toward a gap, for these metrics or all the run's."""
        floors, schema = self.experiment.groups, self.schema
        counting = floors.min_rows, floors.min_share, bool(schema.classes)
        weighing = bool(self.experiment.data.weighing_columns), bool(self.experiment.data.time)
        return Rules(metrics or self.metrics, schema.group_count, *counting, *weighing)

    @cached_property
    def backend(self) -> Backend:
        """The code that trains and runs the experiment's model."""
        return build_backend(self.experiment.model, self.schema, self.device)

    @cached_property
    def pytorch(self) -> "TorchBackend":
        """A backend for what the compiled one cannot do. PyTorch is imported only if needed."""
        from fedfair.models.backends.pytorch import TorchBackend

        if isinstance(self.backend, TorchBackend):
            return self.backend
        return TorchBackend(self.experiment.model, self.schema)

    @cached_property
    def first_layer(self) -> FirstLayer:
        """Which weights of the model's first layer read each attribute."""
        return FirstLayer(self.backend.layout, self.schema)

    def comparer(self, job: Job, model: Array, others: Array) -> Comparer:
        """A comparer of the model with the others, made once a round for all the node's parties."""
        if job not in self._comparers or self._comparers[job][0] is not others:
            self._comparers[job] = others, self.backend.comparer(model, others)
        return self._comparers[job][1]
