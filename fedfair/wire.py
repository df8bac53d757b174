"""Everything that passes between the server and a party. Nothing else does.

Shapes use A for attributes, G for groups, R for metrics.RATES, M for metrics.GAPS,
I for metrics.INFLUENCE_GAPS, C for input columns and P for the model's length.
"""

from types import GenericAlias
from typing import Literal, TypeVar

import numpy as np
from flwr.app import Array as FlowerArray
from flwr.app import ArrayRecord, RecordDict
from msgspec import Struct

from fedfair import codec
from fedfair.data.schema import Scaler, Sums
from fedfair.jobs import Job
from fedfair.metrics import Tally
from fedfair.stats.benefit import Interval, Moments

PARTY_FAILED = 100  # the code of an error whose reason already names the party
SITE_REFUSED = 101  # likewise, for bad input at a real site


# What the server asks


Condition = Literal["none", "predictions", "labels"]


class Adversary(Struct, frozen=True):
    """A discriminator to train against, which guesses the group from the representation."""

    weights: np.ndarray
    hidden: int
    strength: float  # of the reversed gradient
    rate_factor: float
    condition: Condition  # it sees the representation times these, as a vector over the classes
    squared: bool  # its loss l becomes l^2 / 2


class Objective(Struct, frozen=True, omit_defaults=True):
    """What a party minimises in a round. The default is its plain mean cross-entropy.

    A step is  w -= rate_factor * learning_rate * (clip(g) + correction),  where
    g = gradient(w) + proximal * (w - anchor) + control_weight * (control - gradient(anchor)).
    """

    attribute: int = 0  # the sensitive attribute that weights and an adversary refer to
    cell_weights: np.ndarray | None = None  # (G, label): each row's weight in the loss
    reweigh: float = 0.0  # or this much of the weights that balance the party's own cells
    proximal: float = 0.0
    anchor: np.ndarray | None = None  # by default, the model received
    control: np.ndarray | None = None
    control_weight: float = 0.0
    correction: np.ndarray | None = None
    rate_factor: float = 1.0
    adversary: Adversary | None = None  # in place of the terms in g above
    personal: float | None = None  # also train a model of its own, pulled this hard to the shared
    report_tally: bool = False  # add the received model's tally on training rows to the update


class Repair(Struct, frozen=True):
    """Asks a party to narrow a gap of its choice in the final model."""

    attribute: int
    metric: str
    budget: float | None  # None: as narrow as it can, and no wider than when training alone
    pooled: np.ndarray  # (G, label, MARGIN_BINS): the federation's margins
    epochs: int  # of training the repair into the weights; with 0, it stays an offset by group


# What can be asked about the shared model between rounds, on rows other than test rows.
Survey = Literal["tally", "gradient", "margins"]


class Final(Struct):
    model: np.ndarray | None  # None: each party's own
    repairs: dict[str, Repair] = {}
    probe: bool = False  # ask the simulation's pool what the representation reveals


class Task(Struct):
    """Measure the model that `round` rounds have made, then train the next round from it."""

    job: Job
    round: int
    model: np.ndarray | None  # None: each party's own
    confirmed: int  # the round of the server's last checkpoint
    objectives: dict[str, Objective] = {}  # by party; the others sit this round out
    variants: np.ndarray | None = None  # (sources, P): the aggregate without each source
    pooled_target: bool = False  # no party has a gap of its own, so send tallies to pool
    personal: bool = False  # each party keeps a model of its own for this job
    final: Final | None = None  # after the last round: what to assess
    survey: Survey | None = None  # if set, the parties under `objectives` answer only this


class Hello(Struct, tag=True):
    pass


class Round(Struct, tag=True):
    tasks: list[Task]
    scalers: dict[int, Scaler]  # by seed, pooled over the federation
    save: bool  # a checkpoint follows, so parties write their state to disk


class Comparison(Struct, frozen=True):
    """A model against training alone, or a what-if against the same model with everyone."""

    model: str
    without: tuple[str, ...] = ()


class Finished(Struct):
    job: Job
    model: np.ndarray | None
    personal: bool  # parties may have kept a model or offsets of their own


class Close(Struct, tag=True):
    models: list[Finished]
    comparisons: list[Comparison]
    scalers: dict[int, Scaler]


class Brief(Struct):
    """All that a real site is told of a run."""

    run: str  # names the run's folder at the site
    experiment_json: str


class Request(Struct):
    version: str
    plan: str | Brief  # a simulated node finds its parties at this path
    body: Hello | Round | Close


# What a party answers


class Introduction(Struct, tag=True):
    labelled: bool
    train_rows: list[int]  # by seed
    sums: list[Sums]  # by seed: the continuous features of the training rows
    make_up: np.ndarray  # (A, R, G): the denominators of the rates, over all the party's rows
    class_rows: np.ndarray  # (classes): over all its rows


class Update(Struct):
    """One party's part in a round."""

    party: str
    model: np.ndarray
    rows: int
    steps: int
    learning_rate: float = 0.0
    discriminator: np.ndarray | None = None
    tally: Tally | None = None  # (A, R, G), if the objective asked for it


class Sounding(Struct, omit_defaults=True):
    """The answer to a survey, in the field of its name."""

    rows: int
    tally: Tally | None = None  # (A, R, G), on training rows
    gradient: np.ndarray | None = None  # (P): of the mean loss on training rows
    margins: np.ndarray | None = None  # (A, G, label, MARGIN_BINS), on training and validation rows


class Reading(Struct, omit_defaults=True):
    """A round's measurements, on test rows."""

    received: np.ndarray | None = None  # (A, M): gaps of the model received
    trained: np.ndarray | None = None  # (A, M): gaps after the local update
    influence: np.ndarray | None = None  # (sources, A, I): a variant's gap minus the model's
    tallies: Tally | None = None  # (each variant and then the model, A, R, G)
    gradients: np.ndarray | None = None  # (A, I, P): of the smoothed gaps
    gradient_rows: np.ndarray | None = None  # (A, I): effective number of rows behind each
    reliance: np.ndarray | None = None  # (received or trained, A): mean absolute attribution


class Attributions(Struct):
    """Integrated Gradients over a sample of test rows."""

    rows: np.ndarray  # (A, G)
    sums: np.ndarray  # (signed or absolute, A, G, C)
    histogram: np.ndarray  # (A, G, ATTRIBUTION_BINS): of the attribute's own columns


class Score(Struct):
    """How one model does on one party's test rows."""

    overall: Tally  # (R, 1)
    groups: Tally  # (A, R, G)
    gaps: np.ndarray  # (A, M)


class Repaired(Struct):
    """What a party asked of its repair, and what it reached on the rows that it fitted on."""

    attribute: int
    metric: str
    form: Literal["offsets", "training"]
    bound: float
    reached: float


class Assessment(Struct, omit_defaults=True):
    """All that is measured on a final model."""

    score: Score
    noise_floors: np.ndarray  # (A, M)
    classes: Tally  # (classes): rows rightly predicted, and in all
    balanced_accuracy: float
    validation: Score | None = None  # for a sweep to choose by
    histogram: np.ndarray | None = None  # (A, G, label, SCORE_BINS)
    attributions: Attributions | None = None
    scaling: np.ndarray | None = None  # (A, sensitive or other, factor, accuracy then M)
    repaired: Repaired | None = None


class Probe(Struct):
    auc: np.ndarray  # (A): of a new network that guesses the group from the representation
    picture: np.ndarray  # (A, G, PICTURE_BINS, PICTURE_BINS)
    collapse: float


class Outcome(Struct, omit_defaults=True):
    update: Update | None = None
    reading: Reading | None = None
    assessment: Assessment | None = None
    sounding: Sounding | None = None
    probe: Probe | None = None  # from the pool alone, and so only in simulation


class Outcomes(Struct, tag=True):
    by_task: list[Outcome]


class Finding(Struct):
    """A party's answer to one comparison."""

    accuracy: Interval | None
    gaps: list[list[Interval | None]]  # (A, M)
    accuracy_moments: Moments
    gap_moments: list[Moments]  # (A)
    disjoint: np.ndarray | None  # (twin seeds, bias or benefit, A, M), from rows apart


class Fitted(Struct):
    """What of a final model is the party's own."""

    model: np.ndarray | None
    scaler: Scaler | None
    offsets: np.ndarray | None = None  # (A, G): added to the margin of each group's rows


class Findings(Struct, tag=True):
    by_comparison: list[Finding | None]
    by_model: list[Fitted]


Answer = Introduction | Outcomes | Findings
A = TypeVar("A", bound=Answer)


def pack(value: Request | dict[str, Answer]) -> RecordDict:
    """One record holding one array: Flower makes a request per record, array and chunk."""
    data = codec.encode(value)
    body = FlowerArray(dtype="uint8", shape=(len(data),), stype="fedfair.msgpack", data=data)
    return RecordDict({"fedfair": ArrayRecord({"body": body})})


def unpack_request(content: RecordDict) -> Request:
    return codec.decode(content.array_records["fedfair"]["body"].data, Request)


def unpack_answers(content: RecordDict, kind: type[A]) -> dict[str, A]:
    by_party = GenericAlias(dict, (str, kind))
    return codec.decode(content.array_records["fedfair"]["body"].data, by_party)
