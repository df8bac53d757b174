"""The requests that the server sends to a node, and how they and the answers are packed.

Whatever a party puts in an answer is a `Statistic`.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, Message, RecordDict
from msgspec import Struct, field
from msgspec.structs import replace

from fedfair.base import codec
from fedfair.data.schema import Scaler
from fedfair.protocol.jobs import Job
from fedfair.protocol.statistics import Packed

PARTY_FAILED = 100  # the code of an error whose reason already names the party
SITE_REFUSED = 101  # likewise, for bad input at a real site
UNAPPROVED = 102  # the site has not approved the study, or not yet
NEW_KEY = 103  # the request lacks the site's key for the run. The reason is a SignedKey, in JSON.


class Objective(Struct, frozen=True, omit_defaults=True):
    """What a party should minimise in one round. `Strategy.objective` returns it.

    The default is the mean cross-entropy on the party's training rows. The fields reweigh the rows,
    or add to the gradient. With plain SGD, each step changes the weights `w` like this:

        g = gradient(w) + proximal * (w - anchor) + control_weight * (control - gradient(anchor))
        w -= rate_factor * learning_rate * (clip(g) + correction)

    It cannot be subclassed. Put anything else that a `LocalRule` needs in `extra`.

    Attributes:
        attribute: The index of the attribute whose groups `cell_weights` or `reweigh` refers to, or
            a tuple of several. With several, `cell_weights` has a first axis for them, and a row's
            weight is 1 plus each attribute's excess over 1.
        cell_weights: A row's weight in the loss, shaped (group, label). A row of unknown group
            weighs 1.
        reweigh: In place of `cell_weights`, how far to go toward the weights that make group and
            label independent among the party's own rows: 0 is not at all, and 1 is fully.
        proximal: The strength of a pull toward `anchor`, as in FedProx.
        anchor: Flat weights to pull toward. By default, the model that the party received.
        control: A flat gradient over all parties, which takes the place of the batch's own gradient
            at `anchor`.
        control_weight: How much of that replacement to make.
        correction: A flat array to add to every gradient after clipping, as in SCAFFOLD.
        rate_factor: A multiplier of the learning rate.
        extra: Numbers and arrays by name, for the strategy's own `LocalRule` to read.

    Example:
        This counts the second group's rows with the outcome twice.

        >>> import numpy as np
        >>> import fedfair
        >>> objective = fedfair.Objective(cell_weights=np.array([[1.0, 1.0], [1.0, 2.0]]))
    """

    attribute: int | tuple[int, ...] = 0
    cell_weights: np.ndarray | None = None
    reweigh: float = 0.0
    proximal: float = 0.0
    anchor: np.ndarray | None = None
    control: np.ndarray | None = None
    control_weight: float = 0.0
    correction: np.ndarray | None = None
    rate_factor: float = 1.0
    extra: dict[str, Any] = {}


class Query(Struct, frozen=True):
    """A strategy's question to the parties about the shared model, asked between rounds.

    `Strategy.query` returns it, `LocalRule.answer` answers it at each party, and `Strategy.receive`
    gets the answers.

    Attributes:
        about: What is asked. The default local rule answers `"counts"` and `"gradient"`, and a rule
            of your own may answer anything else.
        trainers_only: Ask only the parties that train in the coming round.
    """

    about: str
    trainers_only: bool = False


class Final(Struct):
    """What to do with a job's final model."""

    model: np.ndarray | None  # None: each party's own
    pooled: Packed | None = None  # the sum of the answers to its post-processor's query
    named: list[str] = []  # by the source test, if a post-processor heeds it


class Task(Struct):
    """One job's part of a request: measure the model after `round` rounds, and train the next.

    Both are asked at once to save an exchange. One round past the last, there is only a final model
    to measure.
    """

    job: Job
    round: int
    model: np.ndarray | None  # None: each party's own
    confirmed: int  # the round of the server's last checkpoint
    objectives: dict[str, Objective] = {}  # by party; the others sit this round out
    leave_one_out: np.ndarray | None = None  # (source, weight): the aggregate without each
    pooled_target: bool = False  # no party has a gap of its own, so send counts to pool
    final: Final | None = None
    query: Query | None = None  # if set, the parties under `objectives` answer only this
    memory: dict[str, np.ndarray] = {}  # the strategy's, if parties work out their terms of a sum
    pooled: Packed | None = None  # the sum of the last answers, if a post-processor asks again


class Hello(Struct, tag=True):
    """The request for each party's `Introduction`, with which a run begins."""

    resumed: bool = False  # so a site under a budget must have paid for the run's first counts
    usual: Scaler | None = None  # what came of `Scales`, for each site to compare its own with


class Pace(Struct, frozen=True):
    """How a site trains in a round under a privacy budget. Its noise follows from this."""

    steps: int = 1  # each on all of its rows
    learning_rate: float = 1.0
    clip_norm: float = 1.0


class Pooled(Struct):
    """What the parties' introductions add up to, by seed."""

    scalers: dict[int, Scaler] = {}
    prevalences: dict[int, float] = {}  # over training and validation rows
    # Under a privacy budget:
    cuts: dict[str, float] = {}  # by a job's key, the threshold that all sites share
    pace: Pace = Pace()


class Scales(Struct, tag=True):
    """Before a run greets real sites, it asks how large their numbers roughly are."""


class RoundRequest(Struct, tag=True):
    """The request for one round of each of several jobs."""

    tasks: list[Task]
    pooled: Pooled
    save: bool  # a checkpoint follows, so parties write their state to disk


class Inquiry(Struct, tag=True):
    """An analysis's own question about a model, once all its seeds are trained."""

    analysis: str
    job: Job  # the first seed's
    final: list[np.ndarray | None]  # by seed; a given score has none
    question: bytes
    own: dict[str, bytes]  # by party: what is for it alone
    pooled: Pooled


class Survey(Struct, tag=True):
    """Under a privacy budget, a request for noisy counts: of the rows, or of a model's scores."""

    about: Literal["rows", "spreads", "calibration", "scores", "cut"]
    edges: np.ndarray | None = None  # of the bins, rising; for spreads, by numeric input
    models: list[tuple[Job, np.ndarray | None]] = []  # the one whose scores are counted, if any
    pooled: Pooled = field(default_factory=Pooled)


class Close(Struct, tag=True):
    """The last request. It has every final model, so that each party can compare them."""

    models: list[tuple[Job, np.ndarray | None]]
    pooled: Pooled
    own: dict[str, bytes] = {}  # by party: what the inquiries found of it


Body = Hello | Scales | Survey | RoundRequest | Inquiry | Close


class Brief(Struct):
    """All that a real site is told of a run."""

    run: str  # names the run's folder at the site
    experiment_json: str
    keys: dict[str, str] = {}  # each site's permanent public one, whose fingerprint the study has
    as_audited: bool = False  # the second part of an evaluation, which is of the seeds' models


class SignedKey(Struct):
    """The public half of a site's key for one run, signed with the site's permanent key."""

    public: bytes
    signature: bytes


class Request(Struct):
    """The envelope of every request to a node: its `body`, and which run it belongs to."""

    version: str
    plan: str | Brief  # a simulated node finds its parties at this path
    body: Body
    nonce: bytes = b""  # new for each exchange, and with it the masks
    run_keys: dict[str, SignedKey] = {}  # of real sites, from which their masks come


# By section, such as "update", and then by name. An answer has a reply for each task or model.
Reply = dict[str, dict[str, Packed]]
Answer = list[Reply]


def addressed(body: Body, parties: list[str]) -> Body:
    """The request for a node that hosts these parties, with nothing that is meant for another."""
    if isinstance(body, Hello | Scales | Survey):
        return body
    if not isinstance(body, RoundRequest):
        return replace(body, own={party: body.own[party] for party in parties if party in body.own})
    return replace(body, tasks=[_addressed(task, parties) for task in body.tasks])


def _addressed(task: Task, parties: list[str]) -> Task:
    own = replace(task, objectives={p: task.objectives[p] for p in parties if p in task.objectives})
    if task.final and task.final.named:
        own.final = replace(task.final, named=[p for p in task.final.named if p in parties])
    return own


def pack(value: Struct | Mapping[str, Answer]) -> RecordDict:
    """Encode a request, or a node's answers, as the content of a Flower message."""
    return holding(codec.encode(value))


def holding(data: bytes) -> RecordDict:
    """Wrap bytes as a message's content.

    They go in one array of one record, since Flower makes a network call for each record, array and
    chunk.
    """
    body = FlowerArray(dtype="uint8", shape=(len(data),), stype="fedfair.msgpack", data=data)
    return RecordDict({"fedfair": ArrayRecord({"body": body})})


def packed(content: RecordDict) -> bytes:
    """The bytes that `holding` put in a message's content."""
    return content.array_records["fedfair"]["body"].data


def empty(*messages: Message) -> None:
    """Free the bytes of messages that have been read.

    Flower's records refer to themselves, so they would otherwise wait for the garbage collector.
    """
    for message in (each for each in messages if each.has_content()):
        message.content.array_records["fedfair"]["body"].data = b""


def unpack_request(content: RecordDict) -> Request:
    """Decode the request in a message's content."""
    return codec.decode(packed(content), Request)


def unpack_answers(content: RecordDict) -> dict[str, Answer]:
    """Decode a node's reply into the answer of each party that it hosts."""
    return codec.decode(packed(content), dict[str, Answer])
