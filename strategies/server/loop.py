"""The round loop. One exchange serves one round of every job."""

import time
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

from flwr.serverapp import Grid

from fedfair.aggregation.choice import choose_aggregator
from fedfair.analyses.causes.sources import flagged_parties
from fedfair.analyses.outputs import ByName, Inquired, RunOutputs, file_answers
from fedfair.base import codec
from fedfair.data.schema import Scaler
from fedfair.protocol.jobs import Job
from fedfair.protocol.magnitudes import compares_scales
from fedfair.protocol.messages import Answer, Body, Close, Hello, RoundRequest, Scales
from fedfair.runs.checkpoints import Checkpoint, read_checkpoint
from fedfair.runs.journal import Progress
from fedfair.runs.plan import Plan
from fedfair.workflow.schedule import Schedule

from .inquiry import Inquirer
from .job import JobRun
from .sites import RealSites
from .transport import SimulatedNodes

CHECKPOINT_SECONDS = 10.0
PROGRESS_SECONDS = 0.2


class RoundLoop:
    """Runs jobs to their end, and then collects what the tables need.

    Making one greets the parties and gets their introductions. Call `run` for each set of jobs, and
    `close` once at the end.
    """

    def __init__(self, grid: Grid, plan: Plan) -> None:
        self._plan, self.schedule = plan, Schedule(plan)
        self._transport = (RealSites if plan.deployment else SimulatedNodes)(grid, plan)
        self._study = self.schedule.parts.study
        self._aggregator = choose_aggregator(self._study)
        hello = Hello(plan.folder.has_checkpoints, self._usual_scales())
        introduced = self._aggregator.introduce(hello, self._ask)
        self._introductions, self._pooled, self.notices = introduced
        self._parties = {party: self._introductions.get(party) for party in plan.parties}
        self._pooled.scalers |= (plan.start.scalers if plan.start else {}) | self._pinned()
        self._must_pin = not (
            plan.experiment.mode.offers("pooled rows") or plan.experiment.mode.budget
        )
        self._inquiries: dict[str, dict[str, Inquired]] = {}

    def run(self, jobs: Sequence[Job]) -> None:
        """Run the jobs side by side until all are done, each from its checkpoint if it has one."""
        shared = self._plan, self.schedule, self._parties, self.flagged, self._aggregator, self._ask
        runs = [JobRun(job, *shared) for job in jobs]
        saved_at, posted_at = time.monotonic(), 0.0
        while active := [run for run in runs if not run.done]:
            if time.monotonic() - posted_at > PROGRESS_SECONDS:
                posted_at = self._post_progress(runs)
            due = bool(self._plan.deployment) or time.monotonic() - saved_at > CHECKPOINT_SECONDS
            save, tasks = due or any(run.ending for run in active), [run.task() for run in active]
            answers = self._ask(RoundRequest(tasks, self._pooled, save))
            if self._must_pin:  # a site may leave, and the rest could not give this scaling again
                codec.save(self._plan.folder.pinned_scalers, self._pooled.scalers)
                self._must_pin = False
            for at, (run, task) in enumerate(zip(active, tasks, strict=True)):
                run.absorb(task, {name: answer[at] for name, answer in answers.items()})
                if save or run.done:
                    run.save()
            saved_at = time.monotonic() if save else saved_at
        self._post_progress(runs)

    def flagged(self, model: str) -> tuple[str, ...]:
        """The parties that the source test names, by any attribute."""
        found = self._inquire(model).get("sources")
        return flagged_parties(found.findings) if found else ()

    def close(self) -> tuple[RunOutputs, Close]:
        """Show the parties every final model, so that each can reach its own verdicts."""
        inquiries = {model: self._inquire(model) for model in self._plan.experiment.shared_models}
        told = {
            party: codec.encode(
                {
                    m: {k: i.findings.get(party) for k, i in by.items()}
                    for m, by in inquiries.items()
                }
            )
            for party in self._parties
        }
        models = [(job, c.state.model if c.state else None) for job, c in self._checkpoints()]
        request = self._aggregator.before_closing(Close(models, self._pooled, told), self._ask)
        # The checkpoints are read again afterwards, so as not to fill memory while parties answer.
        answers, kept = self._ask(request), dict(self._checkpoints())
        measured = {job: checkpoint.measured for job, checkpoint in kept.items()}
        compared: dict[Job, ByName] = {job: {} for job in kept if job.seed == 0}
        file_answers(answers, measured, compared)
        traces = {job: checkpoint.traces for job, checkpoint in kept.items()}
        parties, introductions = self._plan.parties, self._introductions
        found = RunOutputs(
            self._study, parties, introductions, traces, measured, compared, inquiries
        )
        return self._aggregator.outputs(found, request), request

    def _checkpoints(self) -> Iterator[tuple[Job, Checkpoint]]:
        for job in self.schedule.jobs:
            yield job, codec.read(self._plan.folder.checkpoint(job), Checkpoint)

    def _usual_scales(self) -> Scaler | None:
        """Of real sites' numbers, before a run begins. A simulation compares them as it reads."""
        plan = self._plan
        is_new = plan.deployment and not plan.folder.has_checkpoints
        if not (is_new and compares_scales(plan.experiment, plan.schema)):
            return None
        replies = (reply for (reply,) in self._ask(Scales()).values() if reply)
        return reduce(add, (reply["hello"]["scales"].open() for reply in replies)).scaler()

    def _pinned(self) -> dict[int, Scaler]:
        """The stored scaling of each seed that has begun."""
        folder = self._plan.folder
        if not folder.pinned_scalers.exists():
            return {}
        stored = codec.read(folder.pinned_scalers, dict[int, Scaler])
        return {seed: each for seed, each in stored.items() if folder.has_begun_seed(seed)}

    def _ask(self, body: Body) -> dict[str, Answer]:
        return self._aggregator.collect(self._transport.ask(body))

    def _inquire(self, model: str) -> dict[str, Inquired]:
        parts, plan, first = self.schedule.parts, self._plan, Job(0, model)
        if model not in self._inquiries and "pooled rows" not in parts.method(first).needs:
            jobs = (Job(seed, model) for seed in range(plan.experiment.seeds))
            seeds = [read_checkpoint(plan.folder, job) or Checkpoint(0, None) for job in jobs]
            inquirer = Inquirer(self._ask, len(self._parties), self._pooled)
            self._inquiries[model] = {
                a.name: inquirer.run(a, first, seeds) for a in parts.covering(first, "inquire")
            }
        return self._inquiries.get(model, {})

    def _post_progress(self, runs: Sequence[JobRun]) -> float:
        last = self._plan.experiment.rounds + 1
        self._plan.journal.post(
            Progress({run.job.key: (run.checkpoint.round, last) for run in runs})
        )
        return time.monotonic()
