"""Plain aggregation: each site sends in its own name, and withholds its small counts itself."""

from functools import cache

from fedfair.aggregation.aggregator import Aggregator, Methods
from fedfair.aggregation.census import Census
from fedfair.aggregation.gate import Draft, Gate, Rule, released
from fedfair.aggregation.suppression import choose_shown
from fedfair.errors import Refusal
from fedfair.metrics.tabulator import effective_rows
from fedfair.party.budget import Budget
from fedfair.party.data import PartyData
from fedfair.party.planning import batch_size
from fedfair.protocol.introduction import Introduction
from fedfair.protocol.messages import Answer, Body, RoundRequest
from fedfair.protocol.policy import Policy

# What to show is chosen for this many seeds at once, so that adding seeds changes no earlier one's.
SEEDS_AT_ONCE = 5


class SiteGate(Gate):
    """A real site's gate, which withholds small counts by each statistic's `release` rule."""

    def __init__(self, data: PartyData) -> None:
        super().__init__(data)
        self._policy = cache(self._choose_policy)

    def introduce(self, introduction: Introduction) -> Draft:
        """Draft the first reply, or refuse now if training would rest on too few people."""
        weights, floor = self.data.weights, self._policy(0).floor
        if weights is not None and effective_rows(weights) < floor <= len(weights):
            raise Refusal(
                f"a few rows have most of its weight, so that all are worth under {floor} people, "
                "which is its floor. Trim the largest weights"
            )
        for training in self.study.experiment.trainings:
            fewest, steps = min(introduction.train_rows), training.local_steps
            drawn = steps * batch_size(training, self.study.schema, fewest) if steps else fewest
            self._policy(0).require(min(fewest, drawn))
        return super().introduce(introduction)

    def release(self, body: Body, drafts: list[Draft]) -> Answer:
        """Apply each draft's own seed's policy, or for all seeds the last, which shows least."""
        seeds = [self.study.experiment.seeds - 1] * len(drafts)
        seeds = (
            [max(task.job.seed, 0) for task in body.tasks]
            if isinstance(body, RoundRequest)
            else seeds
        )
        rules = (self.rules(self._policy(seed // SEEDS_AT_ONCE)) for seed in seeds)
        return list(map(released, drafts, rules))

    def rules(self, policy: Policy) -> dict[str, Rule]:
        """The rules that `released` applies to each statistic, under this policy."""
        return {"": lambda statistic: statistic.release(policy)}

    def _choose_policy(self, block: int) -> Policy:
        data, study = self.data, self.study
        shown = choose_shown(Census.of(data, (block + 1) * SEEDS_AT_ONCE), study)
        keeps_verdict = data.name in study.experiment.privacy.keep_verdict
        floor = study.experiment.groups.min_rows
        return Policy(study.rules(), floor, shown, data.secret, keeps_verdict)


class Suppressed(Aggregator):
    """Plain aggregation: each site's own statistics arrive, less any that reveal a small count."""

    def gate(self, data: PartyData, method: Methods, budget: Budget | None) -> Gate:
        return SiteGate(data)
