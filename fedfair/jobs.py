"""A job trains one model for one seed."""

import hashlib
import re

from msgspec import Struct

from fedfair.config import Experiment

STANDALONE = "standalone"
CENTRALIZED = "centralized"
# A second standalone model, trained on validation rows. It measures a party's bias
# without touching any row that the party's benefit rests on.
TWIN = "twin"

TWIN_SEEDS = 3
MIN_PARTIES_TO_CORRELATE = 5


class Job(Struct, frozen=True):
    seed: int
    model: str
    without: tuple[str, ...] = ()  # parties left out of training, for a what-if

    @property
    def alone(self) -> bool:
        """Whether each party keeps a model of its own, which is never aggregated."""
        return self.model in (STANDALONE, TWIN)

    @property
    def federated(self) -> bool:
        return not self.alone and self.model != CENTRALIZED

    @property
    def audited(self) -> bool:
        """Whether the job has rows in the main tables."""
        return self.model != TWIN and not self.without

    @property
    def key(self) -> str:
        """A name that is safe for a file, and no other job's."""
        name = re.sub(r"[^a-z0-9-]+", "_", self.model.lower())[:60]
        if name != self.model or self.without:
            name += "." + hashlib.sha256(repr((self.model, self.without)).encode()).hexdigest()[:8]
        return f"{name}-seed{self.seed}"


def main_jobs(experiment: Experiment, party_count: int) -> list[Job]:
    baselines = [STANDALONE] if experiment.silos else [STANDALONE, CENTRALIZED]
    models = [*baselines, *experiment.variants]
    jobs = [Job(seed, model) for model in models for seed in range(experiment.seeds)]
    if (
        experiment.explain.enabled
        and experiment.split.validation
        and party_count >= MIN_PARTIES_TO_CORRELATE
    ):
        jobs += [Job(seed, TWIN) for seed in range(min(experiment.seeds, TWIN_SEEDS))]
    return jobs
