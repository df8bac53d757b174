"""The requests by which an audit measures a user's own Flower app, and the first replies."""

import threading
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from fedfair.protocol.messages import Pooled
from fedfair.protocol.policy import Policy
from fedfair.protocol.statistics import Statistic

QUERY = "query.fedfair"
LABEL, SCORE = "label", "score"  # of the table that `measure` gives; its other columns are groups
MODEL, FIRST = "model", "first"  # the records that hold the shared model, now and at the start
SERVING = threading.Event()  # set in a server's process, so that a node there knows it is simulated

# How a party's own model follows from its reply: it is the reply, or gains the reply's trees.
Joining = Literal["replace", "bagging"]


class Greet(Struct, tag=True):
    """Asks whether the party is a real site. It comes before the party first trains."""


class Describe(Struct, tag=True):
    """Asks which labels and groups the party has."""


class Introduce(Struct, tag=True):
    """Asks for the party's counts of rows, by group and by label."""


class Watch(Struct, tag=True):
    """Asks the party to measure the shared model, and that model without each source's update.

    The models without each source come as the records `0`, `1` and so on.
    """

    sources: int
    pooled_target: bool


class Standalone(Struct):
    """How to train alone. Each round's message comes as the records `ROUND/KEY`."""

    message_type: str
    model_key: str
    joining: Joining
    rounds: list[int]


class Inquire(Struct, tag=True):
    """Answer the source test, about the final model."""


class Conclude(Struct, tag=True):
    """Asks the party to train its baseline, if it can, and to compare the final model with it."""

    standalone: Standalone | None
    named: bool  # by the source test


class AppRequest(Struct):
    """The envelope of any of those requests, with the settings that the party needs to answer."""

    version: str
    experiment_json: str
    pooled: Pooled
    body: Greet | Describe | Introduce | Watch | Inquire | Conclude


class Greeting(Statistic):
    """Whether the party is a real site."""

    site: bool

    def release(self, policy: Policy) -> Self:
        return self


class Vocabulary(Statistic):
    """The labels and groups that the party has. Of their rows, only that there are enough."""

    rows: dict[str, dict[str, int]]  # by column and value; empty for a number that needs bands
    decides: bool  # its scores are all 0 or 1

    def release(self, policy: Policy) -> Self:
        enough = {
            column: {value: policy.floor for value, count in rows.items() if count >= policy.floor}
            for column, rows in self.rows.items()
        }
        return replace(self, rows=enough)
