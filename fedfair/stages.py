"""The jobs of a run, in the order that they can be known."""

from collections.abc import Iterator

from fedfair.jobs import Job, main_jobs
from fedfair.plan import Plan
from fedfair.record import read_record
from fedfair.strategy_loading import make_strategy
from fedfair.tables.influence import rank_sources

FLAGGED = ("flagged",)  # in place of party names, in a what-if


def stages(plan: Plan) -> Iterator[list[Job]]:
    """Train each list before asking for the next: a what-if may need to know who is flagged."""
    experiment = plan.experiment
    yield main_jobs(experiment, len(plan.parties))
    what_ifs = []
    for model in experiment.variants:
        if make_strategy(model, experiment).central:
            continue
        asked = [_flagged(plan, model) if names == FLAGGED else names for names in plan.what_ifs]
        for without in filter(None, dict.fromkeys(asked)):
            what_ifs += [Job(seed, model, without) for seed in range(experiment.seeds)]
    if what_ifs:
        yield what_ifs


def _flagged(plan: Plan, model: str) -> tuple[str, ...]:
    records = [read_record(plan.folder, Job(seed, model)) for seed in range(plan.experiment.seeds)]
    ranked = rank_sources(records, plan.parties, 0, plan.experiment.metric)
    return tuple(sorted(ranked.loc[ranked["flagged"].fillna(False), "party"]))
