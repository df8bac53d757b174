"""A method's half inside a party."""

from typing import TYPE_CHECKING, Any

from fedfair.base.arrays import Array
from fedfair.methods.part import Part, overrides
from fedfair.models.base import OwnLoss, Trained, TrainingPlan
from fedfair.party.context import PartyContext
from fedfair.party.training import plan_training
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.statistics import Counts, Statistic, Vector

if TYPE_CHECKING:
    from fedfair.models.backends.batch import Batch


class LocalRule(Part):
    """By default it follows the strategy's `Objective`, on the kernel if the model is there."""

    def loss(self, batch: "Batch", objective: Objective) -> Any:
        """The PyTorch number to minimise in one step."""
        return batch.loss

    def plan(self, party: PartyContext, model: Array, objective: Objective) -> TrainingPlan:
        """The round's training of the shared model."""
        sample = party.training_sample()
        plan = plan_training(party, sample, model, objective)
        if not overrides(self, LocalRule, "loss"):
            return plan
        return plan._replace(loss=OwnLoss(lambda batch: self.loss(batch, objective), sample.groups))

    def plan_own(self, party: PartyContext, own: Array, shared: Array | None) -> TrainingPlan:
        """The round's training of the party's own model, if the method needs "own models"."""
        return plan_training(party, party.training_sample(shielded=False), own, Objective())

    def reply(
        self, party: PartyContext, model: Array, objective: Objective, trained: Trained
    ) -> dict[str, Statistic]:
        """What to send beside `trained.model`, which this may still replace."""
        return {}

    def answer(self, party: PartyContext, model: Array, query: Query) -> Statistic:
        """Answer the strategy's query. "counts" and "gradient" are about the training rows."""
        if query.about == "counts":
            said = party.model(model).say(party.sample("train"))
            return Counts(party.tabulator("train", party.study.metrics.core).tally(said), "train")
        if query.about == "gradient":
            sample = party.training_sample()
            rows = sample.features, sample.labels, sample.weights
            return Vector(
                party.study.backend.loss_gradient(model, *rows), len(sample), weight=sample.weight
            )
        raise ValueError(f"{type(self).__name__} has no answer to the query '{query.about}'")
