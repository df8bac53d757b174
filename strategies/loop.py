"""The round loop. One exchange serves one round of every job."""

import time
from collections.abc import Sequence
from functools import reduce
from operator import add

from flwr.serverapp import Grid

from fedfair import wire
from fedfair.jobs import STANDALONE, TWIN, Job
from fedfair.journal import Progress
from fedfair.models.backend import build_backend
from fedfair.plan import Plan
from fedfair.record import read_record
from fedfair.strategy import Consortium
from fedfair.strategy_loading import make_strategy
from fedfair.tables.evidence import Evidence

from .exchange import Exchange
from .job_run import JobRun
from .site_exchange import SiteExchange

CHECKPOINT_SECONDS = 10.0
PROGRESS_SECONDS = 0.2


class Coordinator:
    def __init__(self, grid: Grid, plan: Plan) -> None:
        self._plan = plan
        self._exchange = SiteExchange(grid, plan) if plan.deployment else Exchange(grid, plan)
        self._parties = self._exchange.greet()
        self._backend = build_backend(plan.experiment.model, plan.schema)
        strategies = (make_strategy(model, plan.experiment) for model in plan.experiment.variants)
        self._probed = any(each.adversarial for each in strategies) and not plan.experiment.silos
        self._scalers = {
            seed: reduce(add, (party.sums[seed] for party in self._parties.values())).scaler()
            for seed in range(plan.experiment.seeds)
            if plan.experiment.data.scaling == "pooled"
        }

    def train(self, jobs: Sequence[Job]) -> None:
        """Take each job from its checkpoint, if it has one, to its assessed final model.

        One that waits for a job in another process is left at its checkpoint, for a later call.
        """
        runs = [self._run(job) for job in jobs]
        saved_at, posted_at = time.monotonic(), 0.0
        while active := [run for run in runs if run.ready()]:
            if time.monotonic() - posted_at > PROGRESS_SECONDS:
                posted_at = self._post_progress(runs)
            due = bool(self._plan.deployment) or time.monotonic() - saved_at > CHECKPOINT_SECONDS
            save, tasks = due or any(run.ending for run in active), [run.task() for run in active]
            answers = self._exchange.ask(wire.Round(tasks, self._scalers, save), wire.Outcomes)
            for at, (run, task) in enumerate(zip(active, tasks, strict=True)):
                run.absorb(task, {name: answer.by_task[at] for name, answer in answers.items()})
            if save:
                for run in active:
                    run.checkpoint()
                saved_at = time.monotonic()
        self._post_progress(runs)

    def close(self, jobs: Sequence[Job]) -> Evidence:
        """Show the parties every final model, so that each can reach its own verdicts."""
        records = {job: read_record(self._plan.folder, job) for job in jobs}
        models = [
            wire.Finished(job, r.state.model if r.state else None, r.personal)
            for job, r in records.items()
        ]
        comparisons = [
            wire.Comparison(job.model, job.without)
            for job in jobs
            if job.seed == 0 and job.model not in (STANDALONE, TWIN)
        ]
        findings = self._exchange.ask(wire.Close(models, comparisons, self._scalers), wire.Findings)
        return Evidence(
            self._plan.experiment,
            self._plan.schema,
            self._backend.layout,
            self._parties,
            self._scalers,
            records,
            comparisons,
            findings,
        )

    def _run(self, job: Job) -> JobRun:
        plan, layout = self._plan, self._backend.layout
        consortium = Consortium(plan.experiment, plan.schema, layout, self._parties, job.seed)
        return JobRun(job, consortium, self._backend, plan.folder, self._probed)

    def _post_progress(self, runs: Sequence[JobRun]) -> float:
        self._plan.journal.post(Progress({run.job.key: run.progress for run in runs}))
        return time.monotonic()
