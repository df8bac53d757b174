"""Jobs, the units of a run's work. Each trains one model for one seed."""

import hashlib
import re

from msgspec import Struct

from fedfair.config.experiment import Experiment

STANDALONE = "standalone"
CENTRALIZED = "centralized"
# A second standalone model, trained on validation rows. It measures a party's bias
# without touching any row that the party's benefit rests on.
TWIN = "twin"

TWIN_SEEDS = 3
ALL_ROWS = -1  # in place of a seed: the job trains on every row, and is tested on none
MIN_PARTIES_TO_CORRELATE = 5


class Job(Struct, frozen=True):
    """The training of one model for one seed. `seed` is a position among the run's seeds."""

    seed: int
    model: str
    without: tuple[str, ...] = ()  # parties left out of training, for a what-if

    @property
    def alone(self) -> bool:
        """Whether each party keeps a model of its own, which is never aggregated."""
        return self.model in (STANDALONE, TWIN)

    @property
    def federated(self) -> bool:
        """Whether parties train it together, rather than each alone or on their pooled rows."""
        return not self.alone and self.model != CENTRALIZED

    @property
    def audited(self) -> bool:
        """Whether the job has rows in the main tables."""
        return self.model != TWIN and not self.without and self.seed != ALL_ROWS

    @property
    def kept(self) -> bool:
        """Whether its model is saved."""
        return self.audited or self.seed == ALL_ROWS

    @property
    def baseline(self) -> "Job | None":
        """The job to compare it with: training alone, or for a what-if its model with everyone."""
        if self.alone:
            return None
        return Job(self.seed, self.model if self.without else STANDALONE)

    @property
    def key(self) -> str:
        """A name that is safe for a file, and no other job's."""
        name = re.sub(r"[^a-z0-9-]+", "_", self.model.lower())[:60]
        if name != self.model or self.without:
            name += "." + hashlib.sha256(repr((self.model, self.without)).encode()).hexdigest()[:8]
        return f"{name}-final" if self.seed == ALL_ROWS else f"{name}-seed{self.seed}"


def all_seeds(experiment: Experiment) -> list[int]:
    """Each seed's position, and then ALL_ROWS if the run has a final model.

    ALL_ROWS is -1 and comes last, so it is also its own index in a list by seed.
    """
    return [*range(experiment.seeds), *[ALL_ROWS] * experiment.final]


def main_jobs(experiment: Experiment, party_count: int) -> list[Job]:
    """Every job of the run but the what-ifs: baselines, strategies, scorers and final models."""
    baselines = [STANDALONE, *[CENTRALIZED] * experiment.mode.offers("pooled rows")]
    models = [*(experiment.scores or baselines), *experiment.variants, *experiment.scorers]
    jobs = [Job(seed, model) for model in models for seed in range(experiment.seeds)]
    if (
        experiment.explain.enabled
        and not experiment.score
        and experiment.mode.offers("counts by party")
        and experiment.split.validation
        and party_count >= MIN_PARTIES_TO_CORRELATE
    ):
        jobs += [Job(seed, TWIN) for seed in range(min(experiment.seeds, TWIN_SEEDS))]
    if experiment.final:
        jobs += [Job(ALL_ROWS, model) for model in (STANDALONE, *experiment.variants)]
    return jobs


def in_use(experiment: Experiment, model: str) -> Job:
    """Under a privacy budget, the job whose model decides: the final one, or the first seed's.

    The mean of several noisy models would flag fewer people than any that was audited.
    """
    return Job(ALL_ROWS if experiment.final else 0, model)
