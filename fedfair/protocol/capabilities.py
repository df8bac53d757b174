"""What a method or an analysis may need of a run."""

from collections.abc import Iterable
from typing import Literal, get_args

from fedfair.base.text import suggest
from fedfair.config.experiment import Experiment
from fedfair.config.privacy import PLAIN
from fedfair.data.schema import Schema

Capability = Literal[
    "two classes",  # a label with a positive value
    "pooled rows",  # it works on everyone's rows in one place, and not at each party
    "unlabelled rows",  # parties without labels train too
    "own models",  # each party keeps a model of its own, and is judged by that
    "losses",  # each update comes with the party's loss on the model that it received
    "plain SGD",  # its rule reads or corrects local steps, which momentum and Adam would bend
    "single updates",  # the server reads each party's own, and not just their sum
    "exact counts",  # what a party sends rests on its rows as a whole, which no budget covers
]
UNACCOUNTED = "exact counts", "own models", "losses"


def require(needs: Iterable[str], experiment: Experiment, schema: Schema, model: str = "") -> None:
    """Raise a ValueError that says what to change, if the run cannot offer one of these needs."""
    mode = experiment.mode
    for need in needs:
        if need not in (known := get_args(Capability)):
            raise ValueError(f"no run offers '{need}'. {suggest(need, known)}")
        if need == "two classes" and schema.classes:
            raise ValueError("it needs a label of two values. Name one with data.positive.")
        if need == "plain SGD" and not experiment.training_of(model).is_plain_sgd:
            raise ValueError("its rule is for plain SGD. Leave out Adam and momentum.")
        if need == "pooled rows" and not mode.offers("pooled rows"):
            raise ValueError("sites do not pool their rows. Leave it out of this run.")
        if need == "single updates" and not mode.offers("single updates"):
            raise ValueError(f"it needs each site's own update, and only sums are sent. {PLAIN}")
        if need in UNACCOUNTED and not mode.offers("exact counts"):
            raise ValueError("what it sends is covered by no privacy budget. Leave it out.")
