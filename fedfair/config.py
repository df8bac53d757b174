"""The typed experiment: everything that decides an audit's results."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    model_validator,
)

from fedfair.data.settings import Data, Split
from fedfair.errors import suggest
from fedfair.plugins import registered_strategies
from fedfair.settings import Names, Settings, typed

Values = Annotated[Names, Field(min_length=1)]
Sweep = Annotated[dict[str, Values], Field(min_length=1, max_length=1)]  # one setting's values


class Variant(NamedTuple):
    """A strategy with its settings: one model of the run."""

    family: str  # as listed under `strategies`; a sweep's models share it
    strategy: str
    settings: dict[str, Any]


class Groups(Settings):
    min_rows: PositiveInt = 10
    min_share: float = Field(0.0, ge=0, lt=0.5)


class Model(Settings):
    hidden: PositiveInt = 32
    factory: str | None = None
    backend: Literal["auto", "torch"] = "auto"
    options: dict[str, Any] = {}  # keyword arguments for the factory
    device: str = "auto"

    @property
    def arguments(self) -> dict[str, Any]:
        return typed(self.options)


class Training(Settings):
    local_epochs: PositiveInt = 1
    local_steps: PositiveInt | None = None  # in place of epochs
    batch_size: PositiveInt | None = None  # by default it grows with the party
    learning_rate: PositiveFloat = 0.1
    centralized_learning_rate: PositiveFloat | None = None
    schedule: Literal["constant", "cosine"] = "constant"
    class_weights: Literal["equal", "balanced"] = "equal"
    clip_norm: PositiveFloat | None = 1.0
    parties_per_round: PositiveInt | None = None


class Explain(Settings):
    """The analyses that say how the bias arises, and how much of the run they sample."""

    enabled: bool = True
    rows: PositiveInt = 200
    rounds: PositiveInt = 8
    factors: list[NonNegativeFloat] = [0, 0.1, 0.5, 1, 2, 5, 10]


class Experiment(Settings):
    name: str = Field("audit", min_length=1)
    description: str = ""
    data: Data = Data()
    split: Split = Split()
    groups: Groups = Groups()
    model: Model = Model()
    training: Training = Training()
    rounds: PositiveInt = 50
    seeds: PositiveInt = 5
    strategies: Annotated[Names, Field(min_length=1)] = ["fedavg"]
    settings: dict[str, dict[str, Any]] = {}
    sweep: dict[str, Sweep] = {}
    accuracy_tolerance: NonNegativeFloat = 0.01
    influence: Literal["exact", "gradient", "off"] = "exact"
    measure_every: PositiveInt = 1
    metric: Literal["dp_gap", "eo_gap", "accuracy_gap"] = "dp_gap"
    explain: Explain = Explain()
    without: Names = []
    silos: bool = False  # parties behave as real sites do, which a deployment always sets

    @model_validator(mode="before")
    @classmethod
    def _silos_hide_updates(cls, given: Any) -> Any:
        if isinstance(given, dict) and TypeAdapter(bool).validate_python(given.get("silos", False)):
            return {"influence": "gradient"} | given
        return given

    def measures(self, round_: int) -> bool:
        """Whether gaps and influence are measured after this many rounds."""
        return round_ % self.measure_every == 0 or round_ == self.rounds

    @property
    def variants(self) -> dict[str, Variant]:
        """The federated models by name. A swept strategy has one for each value."""
        variants = {}
        for name in self.strategies:
            settings = dict(self.settings.get(name, {}))
            strategy = str(settings.pop("strategy", name))
            for key, values in self.sweep.get(name, {}).items():
                for value in values:
                    named = name if str(settings.get(key)) == value else f"{name}({key}={value})"
                    variants[named] = Variant(name, strategy, settings | {key: value})
            if name not in self.sweep:
                variants[name] = Variant(name, strategy, settings)
        return variants

    @model_validator(mode="after")
    def _settings_name_strategies(self) -> Self:
        # Settings may outlast a narrower --strategy, but must be some strategy's.
        named = [name for name, settings in self.settings.items() if "strategy" in settings]
        known = [*self.strategies, *named, *registered_strategies()]
        for section, names in (("settings", self.settings), ("sweep", self.sweep)):
            for name in names:
                if name not in known:
                    raise ValueError(f"{section}.{name} names no strategy. {suggest(name, known)}")
        if reserved := {"standalone", "centralized", "twin"}.intersection(self.strategies):
            raise ValueError(f"'{reserved.pop()}' is the name of a baseline, which always runs.")
        if self.sweep and not self.split.validation:
            raise ValueError("a sweep chooses on validation rows, so split.validation cannot be 0.")
        return self
