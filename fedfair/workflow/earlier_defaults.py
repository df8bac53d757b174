"""A stored run that began under other defaults keeps them, unless the command names its own."""

from typing import Any

from fedfair.config.experiment import Experiment
from fedfair.runs.folder import NotARunError, RunFolder

OF_A_STRATEGY = "settings."  # how a key such as `settings.qffl.weighting` begins


def earlier_defaults(
    folder: RunFolder, experiment: Experiment, finished_too: bool
) -> dict[str, Any]:
    """The defaults that the folder's run began with and this experiment leaves unset, by key.

    A finished run gives none, unless `finished_too`.
    """
    try:
        stored = folder.read_manifest()
    except NotARunError:
        return {}
    if stored.get("tables") and not finished_too:
        return {}

    def is_unset(key: str) -> bool:
        section, _, name = key.rpartition(".")
        if section.startswith(OF_A_STRATEGY):
            strategy = section.removeprefix(OF_A_STRATEGY)
            given = experiment.settings.get(strategy, {})
            return strategy in experiment.strategies and name not in given
        asked = (getattr(experiment, section) if section else experiment).model_fields_set
        return name not in asked

    defaults = stored.get("defaults", {}).items()
    return {key: value for key, value in defaults if is_unset(key) and _holds(stored, key, value)}


def _holds(stored: dict[str, Any], key: str, value: Any) -> bool:
    """A strategy's earlier default lapses once none of the run's recipes has it.

    That happens when an earlier release trained nothing, as when a site was away at the start, and
    this release then began the strategy with its own default.
    """
    if not key.startswith(OF_A_STRATEGY):
        return True
    strategy, _, name = key.removeprefix(OF_A_STRATEGY).rpartition(".")
    return any(
        model.partition("(")[0] == strategy and recipe["settings"].get(name) == value
        for model, recipe in stored["recipes"].items()
    )


def defaults_of_a_grid(grid: RunFolder, experiment: Experiment) -> dict[str, Any]:
    """The strategies' earlier defaults that any run of a grid began with, by key.

    A grid pools its runs, so one that has yet to begin must train by the same methods as the rest.
    """
    runs = (RunFolder(path.parent) for path in grid.path.glob("*/**/run.json"))
    return {
        key: value
        for run in runs
        for key, value in earlier_defaults(run, experiment, finished_too=True).items()
        if key.startswith(OF_A_STRATEGY)
    }


def with_earlier(experiment: Experiment, defaults: dict[str, Any]) -> Experiment:
    """The experiment as if it had asked for those values."""
    for key, value in defaults.items():
        section, _, name = key.rpartition(".")
        if section.startswith(OF_A_STRATEGY):
            strategy, settings = section.removeprefix(OF_A_STRATEGY), experiment.settings
            own = settings.get(strategy, {}) | {name: value}
            name, value = "settings", settings | {strategy: own}
        elif section:
            name, value = section, getattr(experiment, section).model_copy(update={name: value})
        experiment = experiment.model_copy(update={name: value})
    return experiment
