"""The gate, which is the only way for anything to leave a party.

A party first drafts its reply. The gate then applies each statistic's own rule for what may be
released, and rejects anything that is not a `Statistic`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from fedfair.methods.strategy import Strategy
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Answer, Body, Reply, Task
from fedfair.protocol.policy import Policy
from fedfair.protocol.rounds import Update
from fedfair.protocol.statistics import Packed, Statistic, TrainedModel

Named = dict[str, Statistic | None]
Draft = dict[str, Named]  # a reply before the gate, by section
Rule = Callable[[Statistic], Statistic | None]


class Gate(ABC):
    """The half of an aggregator that runs at one party, and decides what leaves it."""

    masks = False  # whether what it releases has summands, which must be masked before they go
    sends_drafts = (
        True  # or else it works out all that it sends, and drafts are for the party alone
    )

    def __init__(self, data: PartyData) -> None:
        self.data, self.study = data, data.study

    def introduce(self, introduction: Introduction) -> Draft:
        """The draft of the party's first reply."""
        return {"hello": {"introduction": introduction}}

    def trains_on(self, job: Job) -> PartyData:
        """The rows that the party uses in the job's rounds."""
        return self.data

    def update(self, strategy: Strategy, task: Task, own: Update) -> Named:
        """The statistics by which the party reports one round of its training."""
        rows, weight = (int(own.rows), None) if own.people is None else (own.people, own.rows)
        descended = TrainedModel(own.model, rows, own.steps, own.learning_rate, weight)
        return {**own.statistics, "model": descended}

    @abstractmethod
    def release(self, body: Body, drafts: list[Draft]) -> Answer:
        """What may leave of the drafts that answer this request, before any mask."""


def released(draft: Draft, rules: Mapping[str, Rule]) -> Reply:
    """Turn a draft into a reply, by applying each of the `rules` to every statistic.

    A rule's key is added to the names of the sections that it produces. A statistic for which a
    rule gives None is left out.

    Raises:
        TypeError: If the draft holds anything but a `Statistic` with its own `release` method.
    """
    reply: Reply = {}
    for section, named in draft.items():
        for ending, rule in rules.items():
            for name, found in named.items():
                if found is not None and (shown := rule(_ruled(name, found))) is not None:
                    packed = Packed.of(shown if shown is found else _ruled(name, shown))
                    reply.setdefault(section + ending, {})[name] = packed
    return reply


def whole(study: Study) -> Rule:
    """The rule that withholds nothing. A user's statistic still goes by its own `release`."""
    policy = Policy.unrestricted(study.rules(), study.schema)
    return lambda statistic: statistic if statistic.is_built_in() else statistic.release(policy)


def _ruled(name: str, found: object) -> Statistic:
    kind = type(found).__name__
    if not isinstance(found, Statistic):
        raise TypeError(f"'{name}' is a {kind}, and only a fedfair.Statistic may leave a party")
    # An inherited rule would pass any field that was added after it was written.
    if "release" not in vars(type(found)):
        raise TypeError(f"'{name}' cannot leave the party: {kind} has no release rule of its own")
    return found
