"""The settings of local training."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fedfair.base.settings import Settings

USUAL_RATES = {"sgd": 0.1, "adam": 0.001}
IMAGES_RATE = 0.01  # for pixels, and for a backbone's hundreds of correlated numbers
PIXELS_NETWORK = "fedfair.models.networks:convnet"


class Training(Settings):
    local_epochs: PositiveInt = 1
    local_steps: PositiveInt | None = None  # in place of epochs
    batch_size: PositiveInt | None = None  # by default it grows with the party
    optimizer: Literal["sgd", "adam"] = "sgd"
    learning_rate: PositiveFloat = USUAL_RATES["sgd"]
    momentum: float = Field(0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    centralized_learning_rate: PositiveFloat | None = None
    schedule: Literal["constant", "cosine"] = "constant"
    class_weights: Literal["equal", "balanced"] = "equal"
    clip_norm: PositiveFloat | None = 1.0
    parties_per_round: PositiveInt | None = None
    # Of the rounds' models. "auto" is the best, unless a method or the rows allow no choice.
    keep: Literal["last", "best", "auto"] = "last"
    patience: PositiveInt | None = None  # rounds without a better one, after which training stops
    monitor: Literal["loss", "accuracy", "auroc"] = "loss"  # on validation rows

    @property
    def chooses_round(self) -> bool:
        return self.keep == "auto" or self.must_choose_round

    @property
    def must_choose_round(self) -> bool:
        return self.keep == "best" or self.patience is not None

    @property
    def is_plain_sgd(self) -> bool:
        return self.optimizer == "sgd" and not self.momentum

    def varied(self, changes: Mapping[str, Any]) -> Self:
        """A rate that is its optimiser's usual one follows a change of optimiser."""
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
