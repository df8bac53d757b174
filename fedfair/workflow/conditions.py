"""A sweep over settings that no two models of one run can differ in: a run for each condition."""

import hashlib
import re
from typing import NamedTuple

from fedfair.config import sweeps
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.config.sweeps import TUNED
from fedfair.errors import InputError


class Condition(NamedTuple):
    """One run of a grid: its value of each setting that the grid varies, and its experiment."""

    point: dict[str, str]
    draw: int | None  # the seed, if each has a partition of its own
    experiment: Experiment

    @property
    def world(self) -> str:
        """The values that are not chosen among, such as `data.partition.alpha=5`.

        Runs are compared only with those of the same world. The tables call it `condition`.
        """
        return sweeps.label({k: v for k, v in self.point.items() if not k.startswith(TUNED)})

    @property
    def tuned(self) -> str:
        """The values that validation rows choose among, such as `rounds=20`."""
        return sweeps.label({k: v for k, v in self.point.items() if k.startswith(TUNED)})

    @property
    def name(self) -> str:
        """All of its values, and its seed if it has its own partition: its key in `Result.runs`."""
        return sweeps.label(self.point | ({} if self.draw is None else {"seed": str(self.draw)}))

    @property
    def folder(self) -> str:
        """Its path in the grid's folder. A digest keeps apart names that had to be simplified."""
        plain = re.sub(r"[^a-z0-9=,._-]+", "_", self.name)[:100]
        digest = hashlib.sha256(self.name.encode()).hexdigest()[:8]
        return f"runs/{plain}" + f".{digest}" * (plain != self.name)


def conditions(experiment: Experiment) -> list[Condition]:
    """Each keeps its own value as a sweep of one, so that validation rows judge its models."""
    found = []
    for point in sweeps.conditions(experiment.sweep):
        narrowed = {name: dict(swept) for name, swept in experiment.sweep.items()}
        for key, value in point.items():
            section, dot, rest = key.partition(".")
            narrowed[section if dot else sweeps.RUN][rest or key] = [value]
        values = {key: sweeps.value_of(value) for key, value in point.items()}
        own = resolve(experiment, values | {"sweep": narrowed}) if point else experiment
        if not ((partition := own.data.partition) and partition.redraw):
            found.append(Condition(point, None, own))
            continue
        for seed in own.seed_values:
            drawn = partition.model_dump() | {"seed": partition.seed + seed, "redraw": False}
            found.append(
                Condition(point, seed, resolve(own, {"seeds": [seed], "data.partition": drawn}))
            )
    return found


def require_one_run(experiment: Experiment) -> None:
    """Raise an InputError if the experiment needs a grid of runs."""
    first, *others = conditions(experiment)
    if others or first.experiment != experiment:
        what = ", ".join(first.point) or "data.partition.redraw"
        raise InputError(f"{what} needs a run for each value, which only `fedfair audit` makes.")
