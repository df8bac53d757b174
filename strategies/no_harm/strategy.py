"""No-harm: FedAvg, after which each party narrows the gap that it cares about.

The server sums the parties' margin histograms. From them each party finds offsets that would
equalise its chosen groups across the federation, and departs from those as far as its own
rows give it reason to, and as far as its bound needs (see `repair`).
"""

from collections.abc import Sequence
from typing import Any

from pydantic import Field, PositiveInt

from fedfair.base.text import suggest
from fedfair.config.experiment import Experiment
from fedfair.data.schema import Schema
from fedfair.methods.postprocessor import Fitted
from fedfair.party.context import Model, PartyContext
from fedfair.protocol.statistics import Histogram

from ..offsets import MARGIN_BINS, Offsetting, margin_bins
from .repair import Repairer, Wish


class NoHarm(Offsetting):
    """Let each party narrow its chosen gap as far as its other gaps allow, or to a budget."""

    costs = "Two more exchanges, at the end, and a version of the model for each party."
    discloses = "As FedAvg, and each party's histogram of scores by group and label, once."

    class Settings(Wish):
        epochs: PositiveInt = 20
        """The most epochs for which a party trains its own weights, when `form` is `training`."""

        parties: dict[str, Wish] = Field(default_factory=dict)
        """The wishes of parties that differ from the rest, by the party's name. Each may set
        `attribute`, `metric`, `budget` and `form`, as in `{North: {attribute: ethnicity}}`.
        """

    @property
    def uses_groups(self) -> bool:  # type: ignore[override]
        return any(wish.form == "offsets" for wish in self._wishes)

    def check(self, experiment: Experiment, schema: Schema, parties: Sequence[str]) -> None:
        for name in self.settings.parties:
            if name not in parties:
                raise ValueError(f"there is no party '{name}'. {suggest(name, parties)}")
        for wish in self._wishes:
            experiment.attribute(wish.attribute)
            if wish.form == "training" and experiment.score:
                raise ValueError("the training form needs weights, and scores have none.")

    def query(self, party: PartyContext, model: Model) -> Histogram:
        sample = party.sample("fitting")
        found = Histogram.of(margin_bins(model(sample)), MARGIN_BINS, sample, "fitting")
        wanted = [party.experiment.attribute(wish.attribute) for wish in self._wishes]
        return found.only(wanted)

    def fit(self, party: PartyContext, model: Model, pooled: Any) -> Fitted:
        return Repairer(party, self._wish(party.name), pooled).repair(model, self.settings.epochs)

    @property
    def _wishes(self) -> list[Wish]:
        return [self.settings, *map(self._wish, self.settings.parties)]

    def _wish(self, party: str) -> Wish:
        own = self.settings.parties.get(party)
        return self.settings.model_copy(update=own.model_dump(exclude_unset=True) if own else {})
