"""Turns any final model into another, at each party, with no new training job."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fedfair.base.arrays import Array
from fedfair.config.experiment import Experiment
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.methods.part import Part, overrides
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.statistics import Statistic


class Fitted(NamedTuple):
    """What a party has learned. It is saved with the party's model."""

    arrays: dict[str, Array]
    weights: Array | None = None  # that decide in place of the model's, which still give the risk
    report: Statistic | None = None  # for an analysis to make a table of


class PostProcessor(Part):
    """Subclasses define `fit`, and `apply` or `rescore`. None of them may read test rows."""

    needs = frozenset({"two classes"})
    uses_groups = True  # a prediction looks up the person's group
    exchanges = 1  # if it has a query; each after the first is answered by `refine`
    heeds_source_test = False  # if so, `fit` waits for it, and may read `party.named_as_source`

    @property
    def changes_risks(self) -> bool:
        return bool(overrides(self, PostProcessor, "rescore"))

    @property
    def moves_decisions(self) -> bool:
        return bool(overrides(self, PostProcessor, "apply"))

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        super().check(experiment, schema, parties)
        if not (self.changes_risks or self.moves_decisions):
            raise ValueError(f"{type(self).__name__} must define apply or rescore.")

    def query(self, party: PartyContext, model: Model) -> Statistic | None:
        """Something that adds up over the parties, for `fit`. It costs an exchange."""
        return None

    def refine(self, party: PartyContext, model: Model, pooled: Any) -> Statistic | None:
        """As `query`, given the sum of the answers in the exchange before."""
        raise NotImplementedError(f"{type(self).__name__} must define refine(party, model, pooled)")

    def fit(self, party: PartyContext, model: Model, pooled: Any) -> Fitted:
        raise NotImplementedError(f"{type(self).__name__} must define fit(party, model, pooled)")

    def rescore(self, arrays: dict[str, Array], log_odds: Array, sample: Sample) -> Array:
        """The new log-odds, which give the risks and are then cut. The labels are hidden."""
        return log_odds

    def apply(self, arrays: dict[str, Array], margins: Array, sample: Sample) -> Array:
        """The new margins, which decide; risks stay as they are. The labels are hidden."""
        return margins

    def reads(self, arrays: dict[str, Array], schema: Schema) -> list[int]:
        """The attributes whose groups it looks up, and which new rows must therefore have."""
        return list(range(len(schema.attributes))) if self.uses_groups else []


def processed(
    model: Model, post: PostProcessor, arrays: dict[str, Array], deciding: Array | None
) -> Model:
    """The model after a post-processor, given the `arrays` and `deciding` weights of its fit."""

    def blind(hook: str, values: Array, sample: Sample) -> Array:
        hidden = replace(sample, labels=np.full_like(sample.labels, -1))
        found = getattr(post, hook)(arrays, values, hidden)
        return checked(found, sample, f"{type(post).__name__}.{hook}")

    def rescored(weights: Array | None, sample: Sample) -> Array:
        return blind("rescore", model.scorer(weights, sample), sample)

    return replace(
        model,
        scorer=rescored if post.changes_risks else model.scorer,
        repair=partial(blind, "apply") if post.moves_decisions else None,
        deciding=deciding,
    )


def checked(margins: Any, sample: Sample, who: str) -> Array:
    """What a user's code gave, if that is a number for each row."""
    found = np.asarray(margins)
    if found.shape != (len(sample),) or found.dtype.kind != "f" or np.isnan(found).any():
        raise ValueError(f"{who} must give each row a margin, in log-odds, as an array of floats")
    return np.nan_to_num(found)
