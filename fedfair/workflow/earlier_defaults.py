"""A stored run that began under other defaults keeps them, unless the command names its own."""

from typing import Any

from fedfair.config.experiment import Experiment
from fedfair.runs.folder import NotARunError, RunFolder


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

    def is_asked(key: str) -> bool:
        section, _, name = key.rpartition(".")
        return name in (getattr(experiment, section) if section else experiment).model_fields_set

    return {key: value for key, value in stored.get("defaults", {}).items() if not is_asked(key)}


def with_earlier(experiment: Experiment, defaults: dict[str, Any]) -> Experiment:
    """The experiment as if it had asked for those values."""
    for key, value in defaults.items():
        section, _, name = key.rpartition(".")
        if section:
            name, value = section, getattr(experiment, section).model_copy(update={name: value})
        experiment = experiment.model_copy(update={name: value})
    return experiment
