"""Builds the model that is used after a run: its final one, or else the mean of its seeds'."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields

from fedfair.base.arrays import Array
from fedfair.config import sweeps
from fedfair.data.sample import Sample
from fedfair.data.schema import Images, Schema
from fedfair.errors import InputError
from fedfair.protocol.jobs import CENTRALIZED, STANDALONE
from fedfair.runs.finished import FinishedRun
from fedfair.runs.in_use import passed_over
from fedfair.runs.own_code import require_unedited
from fedfair.runs.predictor import Predictor, load_model

Seeds = Sequence[int | None]  # None stands for the final model


class SeedEnsemble(NamedTuple):
    """One or more models that act as one, by averaging their logits and their margins."""

    members: list[Predictor]

    @property
    def schema(self) -> Schema:
        """The input columns, label and attributes, which all members share."""
        return self.members[0].schema

    def say(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """As `Predictor.say`."""
        logits, margins = zip(*(member.say(rows) for member in self.members), strict=True)
        return np.mean(logits, axis=0, dtype=float), np.mean(margins, axis=0)

    def say_of(self, rows: Sample) -> tuple[Array, Array]:
        """As `Predictor.say_of`."""
        logits, margins = zip(*(member.say_of(rows) for member in self.members), strict=True)
        return np.mean(logits, axis=0, dtype=float), np.mean(margins, axis=0)

    def reading(self, images: Images | None) -> "SeedEnsemble":
        """The same models, for rows that point into these decoded images and not the run's own."""
        schema = with_fields(self.schema, images=images)
        return SeedEnsemble([replace(member, schema=schema) for member in self.members])

    def decide(self, rows: pd.DataFrame) -> Array:
        """The index of each row's class."""
        logits, margins = self.say(rows)
        return logits.argmax(axis=1) if self.schema.classes else (margins > 0).astype(int)


def open_ensemble(
    result: FinishedRun, name: str, party: str | None, seeds: Seeds | None = None
) -> SeedEnsemble:
    """Open a model of the run for a party, from these seeds or else the `seeds_in_use`.

    A party that the run does not have gets the shared model, and the parties' mean threshold.
    """
    seeds = seeds or seeds_in_use(result, name)
    if party in result.manifest["parties"] and not result.leaves_at_sites(name):
        return SeedEnsemble([result.model(name, seed, party) for seed in seeds])
    paths = [result.model_path(name, seed) for seed in seeds]
    if name == STANDALONE or result.experiment.data.scaling == "per-party":
        own = "model" if name == STANDALONE else "scaling"
        raise InputError(f"Each party has its own {own}, so name one of the run's, with --party.")
    known = party if party in result.manifest["parties"] else None
    factory = result.experiment.model.factory
    require_unedited(result.manifest, name, paths[0])
    return SeedEnsemble([load_model(path, known, factory, shared=True) for path in paths])


def seeds_in_use(result: FinishedRun, name: str) -> Seeds:
    """The seeds whose models are averaged to make the one in use. None is the final model."""
    if result.experiment.final and name != CENTRALIZED:
        return [None]
    # A run under a budget counted what one model flags, and so that one is in use.
    return result.experiment.seed_values[: 1 if "budget_version" in result.manifest else None]


def digest(result: FinishedRun, name: str, seeds: Seeds) -> str:
    """A digest of these seeds' model files, or "" if the run lacks any of them."""
    paths = [result.model_path(name, seed) for seed in seeds]
    if not all(path.exists() for path in paths):
        return ""
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def provenance(result: FinishedRun, name: str) -> str:
    """Sentences for the user on which model is in use, and how it was trained and chosen."""
    used, seeds = seeds_in_use(result, name), result.experiment.seeds
    if used == [None]:
        said = f"'{name}' is the final model, trained on all of the run's rows."
    elif "budget_version" in result.manifest:
        said = f"'{name}' is the model that was audited{', of the first seed' * (seeds > 1)}."
    else:
        which = f"the mean of {seeds} seeds' models, each" if seeds > 1 else "one seed's model,"
        said = (
            f"'{name}' is {which} trained on part of the rows. Audit with --final for one on all."
        )
    if name in passed_over(result):
        return f"{said} The sweep chose another point."
    is_swept = result.experiment.is_swept(name) and "sweep" in result.manifest["tables"]
    value = sweeps.label(sweeps.conditions(result.experiment.sweep)[0])
    within = f", in the run with {value}" * bool(value)
    return said + f" It is the point that the sweep chose{within}." * is_swept
