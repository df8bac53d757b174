"""Secure aggregation: the server reads only totals over all sites, and withholds small ones.

The masks themselves are made in `fedfair.protocol.sums`.
"""

import numpy as np
from msgspec.structs import replace

from fedfair.aggregation.aggregator import Aggregator, Ask, Introduced, Methods
from fedfair.aggregation.census import Census
from fedfair.aggregation.gate import Draft, Gate, Named, Rule
from fedfair.aggregation.suppressed import SiteGate
from fedfair.aggregation.suppression import choose_shown, choose_shown_to_sites
from fedfair.config.privacy import PLAIN
from fedfair.data.rows import POOLED
from fedfair.errors import Refusal, RunError
from fedfair.methods.strategy import Strategy
from fedfair.party.budget import Budget
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Answer, Body, Hello, Reply, RoundRequest, Task
from fedfair.protocol.policy import Policy
from fedfair.protocol.rounds import State, Update
from fedfair.protocol.statistics import Packed, Statistic
from fedfair.protocol.sums import SITS_OUT, SUMMED, digest, totals
from fedfair.protocol.words import arrays_of, fieldwise_sum, mapped


class SecureGate(SiteGate):
    """A site's half of secure aggregation.

    Each statistic gives a `summand`, which is masked so that only its total over all sites can be
    read. It may also give an `aside`, which leaves unmasked, in the site's own name.
    """

    masks = True

    def introduce(self, introduction: Introduction) -> Draft:
        """Draft the first reply, with a census from which the server chooses what to withhold."""
        experiment = self.study.experiment
        if experiment.score and np.isnan(self.data.rows.values[0]).any():
            raise Refusal(f"it has no baseline, and a secure sum is of all sites. {PLAIN[:-1]}")
        if experiment.data.time and not introduction.labelled:
            raise Refusal(
                "it followed too few people to the horizon, and a secure sum is of all sites. "
                "Shorten the horizon, or go without it"
            )
        draft = super().introduce(introduction)
        # A few rows are nearly always left over, and would withhold everything. Their outcomes do
        # not follow: the coordinator stores totals of test rows, and sites get those of the rest.
        census = Census.of(self.data, experiment.seeds, leftovers=False)
        return {"hello": {"census": census, **draft["hello"]}}

    def update(self, strategy: Strategy, task: Task, own: Update) -> Named:
        """The site's share of the round's weighted average, in a form that can be summed."""
        assert task.model is not None
        strategy.layout = self.study.backend.layout
        # A sum's single precision has a fixed step, which would not suit weights of every scale.
        precision = np.float32 if self.data.weights is None else float
        return {"model": strategy.share(State(task.model, task.memory), own, precision)}

    def trains_on(self, job: Job) -> PartyData:
        """The site's rows, less a few that it sets aside if the job leaves other sites out."""
        return self.data.without(job.without) if job.without else self.data

    def release(self, body: Body, drafts: list[Draft]) -> Answer:
        answer = super().release(body, drafts)
        for at, task in enumerate(body.tasks if isinstance(body, RoundRequest) else ()):
            if self.data.name in task.job.without:
                answer[at] = {SITS_OUT: {}}
        return answer

    def rules(self, policy: Policy) -> dict[str, Rule]:
        """One rule for what leaves in the site's name, and one for what is masked and summed."""

        def aside(statistic: Statistic) -> Statistic | None:
            return statistic.aside(policy) if "aside" in vars(type(statistic)) else None

        def summand(statistic: Statistic) -> Statistic | None:
            _require_fieldwise(statistic)
            return statistic.summand(policy)

        return {"": aside, SUMMED: summand}


class SecureSum(Aggregator):
    """The server's half of secure aggregation.

    It adds up the sites' masked parts, withholds small counts from the totals, and files what is
    left under `POOLED`. The masked parts are then dropped.
    """

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        # Until a census says what to withhold. Sums that carry noise come with none.
        self._for_storing = self._for_sites = Policy.unrestricted(study.rules(), study.schema)

    def gate(self, data: PartyData, method: Methods, budget: Budget | None) -> Gate:
        return SecureGate(data)

    def collect(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        """Add up the masked parts, and keep what each site sent in its own name."""
        try:
            pool = list(map(self._total, zip(*answers.values(), strict=True)))
        except ValueError as error:
            raise RunError(
                f"A secure sum failed: {error}. Every site must have the same code, and be asked "
                "the same."
            ) from error
        asides = {
            party: [{k: v for k, v in reply.items() if not k.endswith(SUMMED)} for reply in answer]
            for party, answer in answers.items()
        }
        return asides | {POOLED: pool}

    def introduce(self, hello: Hello, ask: Ask) -> Introduced:
        found = super().introduce(hello, ask)
        if self._for_sites.shown["fitting"].classes.all():
            return found
        return found._replace(pooled=replace(found.pooled, prevalences={}))

    def _total(self, replies: tuple[Reply, ...]) -> Reply:
        found: Reply = {}
        for section, name, total in totals(replies):
            if isinstance(total, Census):  # which comes first, and goes no further
                self._choose_policies(total)
                continue
            # A strategy passes the answer to its query on, and a site can take off its own part.
            policy = self._for_sites if section == "query" else self._for_storing
            if (shown := total.totalled(policy)) is not None:
                found.setdefault(section, {})[name] = Packed.of(shown)
        return found

    def _choose_policies(self, census: Census) -> None:
        study, secret = self.study, digest(census).hex()
        stored, floor = choose_shown(census, study), study.experiment.groups.min_rows
        self._for_storing, self._for_sites = (
            Policy(study.rules(), floor, shown, secret)
            for shown in (stored, choose_shown_to_sites(census, study, stored))
        )


def _require_fieldwise(statistic: Statistic) -> None:
    """Masks add number by number. Tried on made-up numbers, so that no row decides the outcome."""
    kind = type(statistic)
    converts = kind.summand is not Statistic.summand and kind.totalled is not Statistic.totalled
    if kind.is_built_in() or converts or not hasattr(kind, "__add__"):
        return

    def made_up(step: int) -> Statistic:
        return mapped(
            statistic, lambda a: (step * np.arange(1, a.size + 1)).reshape(a.shape).astype(a.dtype)
        )

    first, second = made_up(2), made_up(5)
    wanted = arrays_of(fieldwise_sum(first, second))
    try:
        own = arrays_of(first + second)  # type: ignore[operator]
        same = all(
            a.shape == b.shape and np.allclose(a, b) for a, b in zip(own, wanted, strict=True)
        )
    except Exception:
        same = False
    if not same:
        raise Refusal(
            f"its {kind.__name__} has a + that is not the sum of each field, which is all that a "
            "secure sum can give. Hold raw sums, such as a total in place of a mean"
        )
