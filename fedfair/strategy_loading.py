"""From a model's name in a run to its strategy."""

from flwr.serverapp import strategy as flower

from fedfair.config import Experiment
from fedfair.errors import InputError
from fedfair.experiments import validated
from fedfair.flower_adapter import FlowerAdapter
from fedfair.plugins import find_strategy
from fedfair.strategy import Strategy


def make_strategy(model: str, experiment: Experiment) -> Strategy:
    family, name, settings = experiment.variants[model]
    kind = find_strategy(name)
    if not (isinstance(kind, type) and issubclass(kind, flower.Strategy)):
        raise InputError(
            f"'{name}' is neither a fedfair.Strategy nor a Strategy of flwr.serverapp.strategy."
        )
    if not issubclass(kind, Strategy):
        return FlowerAdapter(kind, settings)
    return kind(**dict(validated(kind.Settings, settings, f"settings.{family}")))
