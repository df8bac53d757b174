"""The one model that a run leaves a party: as a rule its final one, or the mean of its seeds'."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fedfair.base.arrays import Array
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.runs.predictor import Predictor, load_model
from fedfair.runs.result import Result


class Committee(NamedTuple):
    members: list[Predictor]

    @property
    def schema(self) -> Schema:
        return self.members[0].schema

    def say(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """As `Predictor.say`."""
        logits, margins = zip(*(member.say(rows) for member in self.members), strict=True)
        return np.mean(logits, axis=0, dtype=float), np.mean(margins, axis=0)

    def decide(self, rows: pd.DataFrame) -> Array:
        """The index of each row's class."""
        logits, margins = self.say(rows)
        return logits.argmax(axis=1) if self.schema.classes else (margins > 0).astype(int)


def committee(result: Result, name: str, party: str | None) -> Committee:
    """A party that the run does not have gets the shared model, and the parties' mean cut."""
    alone = _is_final(result, name) or _is_private(result)
    seeds = [None] if alone else result.experiment.seed_values
    if party in result.manifest["parties"] and not result.leaves_at_sites(name):
        return Committee([result.model(name, seed, party) for seed in seeds])
    paths = [result.model_path(name, seed) for seed in seeds]
    if name == STANDALONE or result.experiment.data.scaling == "per-party":
        own = "model" if name == STANDALONE else "scaling"
        raise InputError(f"Each party has its own {own}, so name one of the run's, with --party.")
    known = party if party in result.manifest["parties"] else None
    factory = result.experiment.model.factory
    return Committee([load_model(path, known, factory, shared=True) for path in paths])


def chosen_model(result: Result, name: str | None) -> str:
    """By default the first strategy, which the report is about."""
    trained = [each for each in result.strategies if result.experiment.trains(each)]
    if not trained:
        raise InputError(f"The run in {result.path} audited scores, so it has no model of its own.")
    return name or trained[0]


def provenance(result: Result, name: str) -> str:
    seeds = result.experiment.seeds
    if _is_final(result, name):
        return f"'{name}' is the final model, trained on all of the run's rows."
    if _is_private(result):
        return f"'{name}' is the model that was audited{', of the first seed' * (seeds > 1)}."
    which = f"the mean of {seeds} seeds' models, each" if seeds > 1 else "one seed's model,"
    return f"'{name}' is {which} trained on part of the rows. Audit with --final for one on all."


def _is_final(result: Result, name: str) -> bool:
    return result.experiment.final and name != CENTRALIZED


def _is_private(result: Result) -> bool:
    """Whether the run counted what one model flags, under a budget. That one is then in use."""
    return "budget_version" in result.manifest
