"""`LocalRule`, the base class for the part of a federated method that runs at each party."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsFloat

from fedfair.base.arrays import Array
from fedfair.methods import recording
from fedfair.methods.part import Part, overrides
from fedfair.models.base import OwnLoss, Trained, TrainingPlan
from fedfair.party.context import PartyContext
from fedfair.party.planning import plan_training, reused_plan
from fedfair.protocol.messages import Objective, Query
from fedfair.protocol.statistics import Counts, Statistic, Vector

if TYPE_CHECKING:
    from fedfair.models.backends.batch import Batch


class LocalRule(Part):
    """A party's side of a federated method: how it trains, and what it sends back.

    Every method here runs at a party. In each round the party calls `plan`, trains by that plan,
    and calls `reply`. Most subclasses override only `loss`. By default a party follows the
    strategy's `Objective`.

    Name a subclass as a strategy's `local`, or give it to `audit` as a strategy by itself, in which
    case the server runs FedAvg.

    Args:
        **settings: Values for the fields of the class's `Settings`.

    Attributes:
        Settings: A nested subclass of `fedfair.Settings` that declares the rule's settings.
        settings: Their values in this run.
        needs: What the rule needs of a run, as for `Strategy`.
        costs: A sentence for the report, on what the method costs beyond FedAvg.
        discloses: A sentence for the report, on what it shows the server beyond FedAvg.
    """

    def record(self, name: str, value: SupportsFloat) -> None:
        """Record a number for this round, for the table `recorded` and for `on_round`.

        Call it from `loss`, `plan` or `reply`. The party averages the round's values of each name,
        such as one for each batch, and sends that with its update as a `Mean`. Under plain
        aggregation a real site sends three significant digits, and logs them. Under secure
        aggregation the server gets only the mean over all sites, and every site must record the
        same names in a round.

        Args:
            name: Any text, such as `"penalty"`. It is sent too, so put no data in it.
            value: One number, which may be in an array or a tensor.

        Raises:
            TypeError: The name is not text, or the value is not one number.
        """
        recording.record(name, value)

    def loss(self, batch: "Batch", objective: Objective) -> Any:
        """Give the number to minimise. It is called for each batch of training rows.

        A rule that overrides this trains in PyTorch, which is slower than the compiled code that
        the built-in models otherwise use.

        Args:
            batch: The model's outputs on the batch, as tensors. It has `logits` (row, class),
                `groups` (row, attribute), and for each row its `scores` (risks), `labels`, `losses`
                (cross-entropy) and `weights`. `loss` is the weighted sum of the losses. It also has
                the rows' `representation`, and the `module`.
            objective: What the strategy sent for this round. `objective.extra` has any values that
                it added for this rule.

        Returns:
            A scalar tensor. By default, `batch.loss`.
        """
        return batch.loss

    def plan(self, party: PartyContext, model: Array, objective: Objective) -> TrainingPlan:
        """Plan a round's training of the shared model: the rows, batches and learning rate.

        To change one thing, call this method and use `_replace` on its result.

        Args:
            party: The party. `party.training_sample()` gives the rows to train on.
            model: The shared weights that it received, as a flat array.
            objective: What the strategy sent for this round.

        Returns:
            The plan, a named tuple with fields such as `targets`, `row_weights` and
            `learning_rate`.
        """
        sample = party.training_sample()
        plan = _planning(self)(party, sample, model, objective)
        if not overrides(self, LocalRule, "loss"):
            return plan
        return plan._replace(loss=OwnLoss(lambda batch: self.loss(batch, objective), sample.groups))

    def plan_own(self, party: PartyContext, own: Array, shared: Array | None) -> TrainingPlan:
        """Plan a round's training of the model that the party keeps for itself.

        It is called only for the baseline, and for a method that needs `"own models"`.

        Args:
            party: The party.
            own: The weights of its own model, as a flat array.
            shared: The shared weights that it received, or None if it trains alone.

        Returns:
            The plan. By default, plain training on the party's rows.
        """
        return _planning(self)(party, party.training_sample(shielded=False), own, Objective())

    def reply(
        self, party: PartyContext, model: Array, objective: Objective, trained: Trained
    ) -> dict[str, Statistic]:
        """Say what to send to the server beside the trained model. It is called after training.

        Args:
            party: The party.
            model: The shared weights that it received.
            objective: What the strategy sent for this round.
            trained: The result of training. Assign to `trained.model` to send other weights.

        Returns:
            Statistics by name, which the strategy finds in `Update.statistics`. By default there
            are none.
        """
        return {}

    def answer(self, party: PartyContext, model: Array, query: Query) -> Statistic:
        """Answer the question that `Strategy.query` asked between rounds.

        By default two questions are understood, both about the party's training rows. `"counts"`
        gets each group's counts of rows, and of right and of positive predictions. `"gradient"`
        gets the gradient of the mean loss, as a `Vector`.

        Args:
            party: The party.
            model: The current shared weights, as a flat array.
            query: The question.

        Returns:
            The statistic that goes to `Strategy.receive`.

        Raises:
            ValueError: The rule does not know this question.
        """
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


def _planning(rule: LocalRule) -> Callable[..., TrainingPlan]:
    """A subclass may change a plan's arrays in place, so it gets new ones in each round."""
    return reused_plan if type(rule) is LocalRule else plan_training
