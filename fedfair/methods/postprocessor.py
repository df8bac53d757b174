"""Turns any final model into another, at each party, with no new training job."""

from typing import Any, NamedTuple

from fedfair.base.arrays import Array
from fedfair.data.sample import Sample
from fedfair.data.schema import Schema
from fedfair.methods.part import Part
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.statistics import Statistic


class Fitted(NamedTuple):
    """What a party has learned. It is saved with the party's model."""

    arrays: dict[str, Array]
    weights: Array | None = None  # that decide in place of the model's, which still give the risk
    report: Statistic | None = None  # for an analysis to make a table of


class PostProcessor(Part):
    """Subclasses define `fit` and `apply`. Neither they nor `query` may read test rows."""

    needs = frozenset({"two classes"})
    uses_groups = True  # a prediction looks up the person's group
    exchanges = 1  # if it has a query; each after the first is answered by `refine`

    def query(self, party: PartyContext, model: Model) -> Statistic | None:
        """Something that adds up over the parties, for `fit`. It costs an exchange."""
        return None

    def refine(self, party: PartyContext, model: Model, pooled: Any) -> Statistic | None:
        """As `query`, given the sum of the answers in the exchange before."""
        raise NotImplementedError(f"{type(self).__name__} must define refine(party, model, pooled)")

    def fit(self, party: PartyContext, model: Model, pooled: Any) -> Fitted:
        raise NotImplementedError(f"{type(self).__name__} must define fit(party, model, pooled)")

    def apply(self, arrays: dict[str, Array], margins: Array, sample: Sample) -> Array:
        """The new margins, which decide; risks stay as they are. The labels are hidden."""
        raise NotImplementedError(f"{type(self).__name__} must define apply")

    def reads(self, arrays: dict[str, Array], schema: Schema) -> list[int]:
        """The attributes whose groups `apply` looks up, and which new rows must therefore have."""
        return list(range(len(schema.attributes))) if self.uses_groups else []
