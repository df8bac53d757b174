"""Works out a finished simulation's predictions for its test rows, which no run folder stores."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fedfair.base.arrays import Array, subset
from fedfair.config.experiment import Experiment
from fedfair.data.federation import Federation
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.metrics.tabulator import ModelOutputs
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol.jobs import STANDALONE
from fedfair.runs.finished import FinishedRun


class HeldOutRows(NamedTuple):
    """One party's test rows in one seed."""

    seed: int
    party: str
    places: Array  # in the table
    units: Array
    sample: Sample  # unscaled, since each model has its own scaler


def as_it_was_read(experiment: Experiment, schema: Schema) -> Experiment:
    """The experiment with each column's kind stated as the run found it, to read its rows again."""
    data = experiment.data
    if data.source != "table" or data.columns:
        return experiment
    numbers = [column.name for column in schema.columns if not column.categories]
    settled = {"numeric": [*dict.fromkeys([*data.numeric, *numbers])]}
    settled["categorical"] = [
        *dict.fromkeys([*data.categorical, *[schema.label] * bool(schema.classes)])
    ]
    return experiment.model_copy(update={"data": data.model_copy(update=settled)})


class StoredPredictions:
    """Applies a run's stored models to each seed's test rows. The rows must be those audited."""

    def __init__(self, result: FinishedRun, federation: Federation) -> None:
        raw = [column.name for column in result.schema.columns if column.raw]
        federation = replace(federation, schema=federation.schema.leaving_raw(raw))
        if federation.fingerprint() != result.manifest.get("data_fingerprint"):
            raise InputError(f"The run in {result.path} was made from other rows than these.")
        assert federation.table
        self._result, self._index = result, federation.table.frame.index
        self.tested, study = list[HeldOutRows](), Study(result.experiment, result.schema)
        parties = {name: PartyData(name, rows, study) for name, rows in federation.parties.items()}
        self._unlabelled = [name for name, data in parties.items() if not data.rows.labelled]
        for place, seed in enumerate(result.experiment.seed_values):
            for name, data in parties.items():
                test = data.indices(place, "test")
                own, places = (
                    data.rows.take(test),
                    federation.table.positions[name][data.used][test],
                )
                sample = Sample(own.values, own.labels, own.groups, result.schema, own.values.view)
                sample = replace(sample, weights=subset(data.weights, test))
                units = places if own.units is None else own.units
                self.tested += [HeldOutRows(seed, name, places, units, sample)] * bool(len(test))

    @property
    def models(self) -> list[str]:
        """The names of the models that the run trained, and whose files it has."""
        result = self._result
        models = filter(result.experiment.trains, result.models)
        return [name for name in models if not result.leaves_at_sites(name)]

    def said(self, model: str) -> Iterator[tuple[HeldOutRows, ModelOutputs, Array]]:
        """Yield each party's test rows in each seed, with the model's outputs and logits for them.

        A party without labels has no standalone model, and is passed over for that one.
        """
        unlabelled = self._unlabelled if model == STANDALONE else ()
        for each in (each for each in self.tested if each.party not in unlabelled):
            logits, margins = self._result.model(model, each.seed, each.party).say_of(each.sample)
            if self._result.schema.classes:
                margins = np.where(logits.argmax(axis=1) == each.sample.labels, 1.0, -1.0)
            yield each, ModelOutputs(margins, logits[:, 1] - logits[:, 0]), logits

    def frame(self, model: str) -> pd.DataFrame:
        """One model's predictions as a table, as `Result.predictions` describes it."""
        schema, frames = self._result.schema, []
        for (seed, party, places, _, sample), said, logits in self.said(model):
            table = {"seed": seed, "model": model, "party": party, "row": [*self._index[places]]}
            if schema.classes:
                names = np.array([*schema.classes, None], object)
                table |= {"label": names[sample.labels], "score": softmax(logits, 1).max(axis=1)}
                table["decision"] = names[logits.argmax(axis=1)]
            else:
                table["label"] = pd.Series(sample.labels, dtype="Int64").mask(sample.labels < 0)
                table["score"] = expit(said.log_odds.astype(float))
                table["decision"] = (said.margins > 0).astype(int)
            if sample.weights is not None:
                table["weight"] = sample.weights
            for attribute, codes in zip(schema.attributes, sample.groups.T, strict=True):
                heading = attribute.name + " (group)" * (attribute.name in table)
                table[heading] = np.array([*attribute.groups, None], object)[codes]
            frames.append(pd.DataFrame(table))
        return pd.concat(frames, ignore_index=True)
