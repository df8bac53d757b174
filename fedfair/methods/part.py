"""What a method's three parts share: its strategy, its local rule and its post-processor."""

from collections.abc import Sequence, Set
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from fedfair.base import settings as base
from fedfair.config.attributes import joined
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Schema
from fedfair.protocol.capabilities import Capability


class Mitigation(base.Settings):
    """The settings of a method that acts on a sensitive attribute, or on several."""

    attribute: Annotated[str | None, BeforeValidator(joined)] = None


class Part:
    Settings: ClassVar[type[base.Settings]] = base.Settings
    needs: Set[Capability] = frozenset()
    # For the report: what it takes, and what it shows the server, beyond FedAvg.
    costs = discloses = "Not stated by the strategy."

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = self.Settings(**settings)

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        """Raise ValueError, before any training, if the settings do not fit this federation."""
        if isinstance(self.settings, Mitigation):
            experiment.attribute(self.settings.attribute)


def overrides(part: object, base: type, *hooks: str) -> list[str]:
    """The hooks that are not as the base class has them."""
    return [hook for hook in hooks if getattr(type(part), hook) is not getattr(base, hook)]
