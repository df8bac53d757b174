"""Which of a run's models `predict`, `export` and `evaluate` use."""

from typing import NamedTuple

from fedfair.base.text import listed, suggest
from fedfair.errors import InputError
from fedfair.runs.finished import FinishedRun


class InUse(NamedTuple):
    """A model's `name`, in the run that has its files."""

    result: FinishedRun
    name: str


def model_in_use(result: FinishedRun, asked: str | None = None) -> InUse:
    """The model that is `asked` for, or else the first strategy's.

    For a strategy that was swept, it is the point that the sweep chose. In a grid over settings
    such as `rounds`, it is in the run of the chosen value.
    """
    variants = result.experiment.variants
    trained = [each for each in result.strategies if result.experiment.trains(each)]
    if not trained:
        raise InputError(f"The run in {result.path} audited scores, so it has no model of its own.")
    families = {each: variants[each].family if each in variants else each for each in trained}
    if asked not in (None, *result.models, *families.values()):
        raise InputError(f"This run has no model '{asked}'. {suggest(str(asked), result.models)}")
    family = families.get(asked or trained[0], asked)
    points = [asked] if asked in result.models else [m for m in trained if families[m] == family]
    if len(points) == 1 and not result.runs:
        return InUse(result, str(points[0]))
    if "sweep" not in result.manifest["tables"] and not result.runs:
        raise InputError(
            "The coordinator's report says which point of the sweep was chosen. Name it with "
            f"--model: {listed(points)}."
        )
    chosen = result.sweep[(result.sweep["strategy"] == family) & result.sweep["chosen"]]
    if not result.runs:
        if chosen.empty:
            raise InputError(f"The sweep chose no point. Name one with --model: {listed(points)}.")
        return InUse(result, chosen["model"].iloc[0])
    if len(chosen) != 1 or (value := chosen["tuned"].iloc[0]) not in result.runs:
        folders = listed((run.path for run in result.runs.values()), 4)
        raise InputError(
            f"This is a grid of runs, and none is the chosen one. Name one: {folders}."
        )
    return InUse(result.runs[value], asked if asked in result.models else chosen["model"].iloc[0])


def passed_over(result: FinishedRun) -> list[str]:
    """A sweep's points that were not chosen."""
    if not (result.experiment.sweep and "sweep" in result.manifest["tables"]):
        return []
    return list(result.sweep["model"][~result.sweep["chosen"]])
