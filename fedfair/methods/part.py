"""What a method's three parts share: its strategy, its local rule and its post-processor."""

from collections.abc import Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from fedfair.base import settings as base
from fedfair.base.arrays import seeded
from fedfair.config.attributes import joined
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Schema
from fedfair.protocol.capabilities import Capability


class Mitigation(base.Settings):
    """The base class for the settings of a method that acts on a sensitive attribute.

    Subclass it in place of `Settings`. The audit then checks that the attribute is one of the
    run's, and a strategy finds its index as `self.attribute` or `self.attributes`.

    Attributes:
        attribute: The attribute to act on, or several as a list or as `"sex,age"`. By default it is
            the run's first.

    Example:
        >>> import fedfair
        >>> class Penalty(fedfair.Mitigation):
        ...     strength: float = 1.0
        >>> Penalty(attribute=["sex", "age"]).attribute
        'sex,age'
    """

    attribute: Annotated[str | None, BeforeValidator(joined)] = None


class Part:
    """What `Strategy`, `LocalRule` and `PostProcessor` have in common.

    Args:
        **settings: Values for the fields of the class's `Settings`.

    Attributes:
        Settings: The class that declares this part's settings.
        settings: Their values in this run. The parts of one method share them.
        needs: What the part needs of a run, such as `"two classes"` or `"losses"`. A run that
            cannot offer one is refused before any training.
        costs: A sentence for the report, on what the method costs beyond FedAvg.
        discloses: A sentence for the report, on what it shows the server beyond FedAvg.
    """

    Settings: ClassVar[type[base.Settings]] = base.Settings
    needs: Set[Capability] = frozenset()
    costs = discloses = "Not stated by the strategy."

    def __init__(self, **settings: Any) -> None:
        self.settings: Any = self.Settings(**settings)

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        """Refuse settings that do not fit this federation. It is called before any training.

        An override should call this one too, which checks a `Mitigation`'s attribute.

        Args:
            experiment: The run's settings.
            schema: The table's columns, label and attributes.
            parties: The parties' names.

        Raises:
            ValueError: The settings do not fit. The user is shown the message.
        """
        if isinstance(self.settings, Mitigation):
            experiment.attribute(self.settings.attribute)


def seeded_for(part: object, *keys: str | int) -> AbstractContextManager[None]:
    """Seed the global generators from the keys, so that a user's part repeats its random draws.

    fedfair's own strategies draw nothing from those, and seeding takes longer than their steps.
    """
    is_ours = type(part).__module__.startswith("fedfair_strategies.")
    return nullcontext() if is_ours else seeded(*keys)


def overrides(part: object, base: type, *hooks: str) -> list[str]:
    """Which of these hooks the object's class has changed from those of `base`."""
    return [hook for hook in hooks if getattr(type(part), hook) is not getattr(base, hook)]
