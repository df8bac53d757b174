"""The settings of local training."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fedfair.base.settings import Settings

USUAL_RATES = {"sgd": 0.1, "adam": 0.001}
IMAGES_RATE = 0.01  # for pixels, and for a backbone's hundreds of correlated numbers
PIXELS_NETWORK = "fedfair.models.networks:convnet"


class Training(Settings):
    """How each party trains the model in a round, and which round's model is kept."""

    local_epochs: PositiveInt = 1
    """How many times a party goes through its training rows in each round."""

    local_steps: PositiveInt | None = None
    """The number of batches that a party trains on in each round. If set, it takes the place of
    `local_epochs`.
    """

    batch_size: PositiveInt | None = None
    """The number of rows in a batch.

    Default: a hundredth of the party's training rows, but at least 32 and at most 2,048. For images
    it is 32.
    """

    optimizer: Literal["sgd", "adam"] = "sgd"
    """The optimiser that each party runs. It starts afresh in each round."""

    learning_rate: PositiveFloat = USUAL_RATES["sgd"]
    """The step size of that optimiser.

    Default: `0.1`. It is 0.001 for Adam, and 0.01 for images with SGD and a built-in model.
    """

    momentum: float = Field(0.0, ge=0, lt=1)
    """The momentum of SGD, as in PyTorch. It cannot be set for Adam."""

    weight_decay: NonNegativeFloat = 0.0
    """The penalty on large weights, as in PyTorch."""

    centralized_learning_rate: PositiveFloat | None = None
    """The learning rate of the centralized model, which a simulation trains on all parties' rows
    together for comparison.

    Default: the same as `learning_rate`.
    """

    schedule: Literal["constant", "cosine"] = "constant"
    """Whether the learning rate stays `constant`, or falls over the rounds along a `cosine` curve.
    """

    class_weights: Literal["equal", "balanced"] = "equal"
    """How rows are weighted in the loss. With `equal`, the row's label makes no difference. With
    `balanced`, each class that a party holds has the same total weight.
    """

    clip_norm: PositiveFloat | None = 1.0
    """The longest gradient of a batch. A longer one is shortened to this. `null` turns that off."""

    parties_per_round: PositiveInt | None = None
    """How many parties train in each round. They are drawn at random, by the seed.

    Default: all of them.
    """

    keep: Literal["last", "best", "auto"] = "last"
    """Which round's model becomes the result: the `last`, or the `best` by `monitor`. `auto` keeps
    the best, but keeps the last for a strategy that trains for parity or for a loss of its own, and
    if sites withhold their losses.

    Default: `auto`. It is `last` if `standalone` is `same`, under a privacy budget, and with
    balanced class weights.
    """

    patience: PositiveInt | None = None
    """Stop training after this many rounds in which `monitor` did not improve. Without it, all
    rounds are run.
    """

    monitor: Literal["loss", "accuracy", "auroc"] = "loss"
    """What `keep` and `patience` judge a round by. It is measured on validation rows."""

    @property
    def chooses_round(self) -> bool:
        """Whether training tries to keep the best round, or to stop early."""
        return self.keep == "auto" or self.must_choose_round

    @property
    def must_choose_round(self) -> bool:
        """Whether the user asked for that outright, so that the last round will not do."""
        return self.keep == "best" or self.patience is not None

    @property
    def is_plain_sgd(self) -> bool:
        """Whether each step is just the gradient times the learning rate, as some strategies
        assume.
        """
        return self.optimizer == "sgd" and not self.momentum

    def varied(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some settings changed, for one point of a sweep.

        A learning rate that is its optimiser's usual one follows a change of optimiser.
        """
        usual = self.learning_rate == USUAL_RATES[self.optimizer]
        kept = self.model_dump(exclude={"learning_rate"} if usual else None)
        return self.model_validate(kept | dict(changes))

    @model_validator(mode="before")
    @classmethod
    def _adam_has_its_own_rate(cls, given: Any) -> Any:
        adam = isinstance(given, dict) and given.get("optimizer") == "adam"
        return {"learning_rate": USUAL_RATES["adam"]} | given if adam else given

    @model_validator(mode="after")
    def _momentum_is_sgds(self) -> Self:
        if self.momentum and self.optimizer == "adam":
            raise ValueError("momentum is for sgd. Adam has its own, of 0.9.")
        return self
