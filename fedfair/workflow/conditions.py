"""A sweep over settings that no two models of one run can differ in: a run for each condition."""

import hashlib
import re
from typing import NamedTuple

from fedfair.config import sweeps
from fedfair.config.experiment import Experiment
from fedfair.config.loading import resolve
from fedfair.errors import InputError

TUNED = "model.", "rounds"  # these are chosen among; the others describe the world


class Condition(NamedTuple):
    point: dict[str, str]
    draw: int | None  # the seed, if each has a partition of its own
    experiment: Experiment

    @property
    def world(self) -> str:
        return sweeps.label({k: v for k, v in self.point.items() if not k.startswith(TUNED)})

    @property
    def tuned(self) -> str:
        return sweeps.label({k: v for k, v in self.point.items() if k.startswith(TUNED)})

    @property
    def name(self) -> str:
        return sweeps.label(self.point | ({} if self.draw is None else {"seed": str(self.draw)}))

    @property
    def folder(self) -> str:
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
    first, *others = conditions(experiment)
    if others or first.experiment != experiment:
        what = ", ".join(first.point) or "data.partition.redraw"
        raise InputError(f"{what} needs a run for each value, which only `fedfair audit` makes.")
