"""A party's side of FADE: train against a discriminator that tries to tell the groups apart."""

from typing import TYPE_CHECKING, Any

from fedfair.base.arrays import Array
from fedfair.methods.local_rule import LocalRule
from fedfair.models.base import Trained, TrainingPlan
from fedfair.party.context import PartyContext
from fedfair.protocol.messages import Objective
from fedfair.protocol.statistics import Statistic, Vector

if TYPE_CHECKING:
    from fedfair.models.backends.batch import Batch


class AgainstAdversary(LocalRule):
    """Trains a party's model together with the discriminator, and sends back both.

    The discriminator learns to guess the groups of the party's own rows, which for a party of one
    group is one side of the adversarial loss. The encoder gets that gradient reversed and
    multiplied by the strength, so it learns to hide the groups.
    """

    def plan(self, party: PartyContext, model: Array, objective: Objective) -> TrainingPlan:
        plan = super().plan(party, model, objective)
        if not (objective.extra and plan.loss):  # pretraining, or the party has opted out
            return plan._replace(loss=None)
        discriminator, rate = objective.extra["discriminator"], self.settings.discriminator_rate
        return plan._replace(loss=plan.loss._replace(extra=discriminator, extra_rate=rate))

    def loss(self, batch: "Batch", objective: Objective) -> Any:
        import torch  # which a run without FADE's training never needs

        assert batch.representation is not None
        seen, settings = batch.representation.view_as(batch.representation), self.settings
        seen.register_hook(lambda gradient: -objective.extra["strength"] * gradient)
        if settings.condition != "none":
            classes = batch.logits.detach().softmax(dim=1)
            if settings.condition == "labels":
                classes = batch.labels[:, None] == torch.arange(classes.shape[1]).to(classes.device)
            seen = (classes[..., None] * seen[:, None]).flatten(1)
        guesses, truth = (
            discriminate(batch.extra, seen, settings.hidden),
            batch.groups[:, objective.attribute],
        )
        losses = torch.nn.functional.cross_entropy(
            guesses, truth, reduction="none", ignore_index=-1
        )
        loss = losses @ batch.weights
        return batch.loss + (loss**2 / 2 if settings.loss == "squared" else loss)

    def reply(
        self, party: PartyContext, model: Array, objective: Objective, trained: Trained
    ) -> dict[str, Statistic]:
        if trained.extra is None:
            return {}
        sample = party.training_sample()
        return {"discriminator": Vector(trained.extra, len(sample), weight=sample.weight)}


def discriminate(flat: Any, inputs: Any, hidden: int) -> Any:
    """Return the discriminator's logits, shaped (row, group).

    `flat` has the weights of a network with one hidden ReLU layer, as `mlp.layout` orders them.
    """
    from torch.nn.functional import linear

    width = inputs.shape[1]
    groups = (len(flat) - hidden * (width + 1)) // (hidden + 1)
    weight, bias, head, head_bias = flat.split([hidden * width, hidden, groups * hidden, groups])
    units = linear(inputs, weight.view(hidden, width), bias).relu()
    return linear(units, head.view(groups, hidden), head_bias)
