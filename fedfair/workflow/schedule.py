"""Which of a run's jobs are missing, in the order that they can be done."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from fedfair.analyses.causes.turns import TURNS
from fedfair.base import codec
from fedfair.base.text import in_prose
from fedfair.config.privacy import FEWEST_SITES
from fedfair.config.promises import FLAGGED
from fedfair.party.study import Study
from fedfair.protocol.jobs import ALL_ROWS, Job, main_jobs
from fedfair.runs.checkpoints import Checkpoint, read_checkpoint
from fedfair.runs.journal import Notice
from fedfair.runs.plan import Plan
from fedfair.workflow.leaving import going_on
from fedfair.workflow.parts import Parts

Flagged = Callable[[str], tuple[str, ...]]  # from a model to its flagged parties


class Schedule:
    """Works out from a run's checkpoints which jobs are left to do, and in what order."""

    def __init__(self, plan: Plan) -> None:
        self.parts = Parts(Study(plan.experiment, plan.schema), plan.code)
        _ = self.parts.analyses  # loading them defines the statistics that parties will send
        self._plan, self._experiment = plan, plan.experiment
        self._methods = {name: self.parts.method(Job(0, name)) for name in plan.experiment.variants}
        self.jobs: list[Job] = []  # all of them, once the stages are through

    def stages(self, flagged: Flagged = lambda model: ()) -> Iterator[list[Job]]:
        """Yield lists of unfinished jobs. The jobs of one list can be done at the same time.

        Finish each list before asking for the next, since a what-if may need to know which parties
        are `flagged` as sources.
        """
        if self._plan.spent:
            return
        self.jobs = main_jobs(self._experiment, len(self._plan.parties))
        for final in (False, True):  # a model of all rows follows what its seeds chose
            jobs = [job for job in self.jobs if (job.seed == ALL_ROWS) == final]
            yield from filter(None, self._missing(jobs))
        what_ifs = [
            Job(seed, model, without)
            for model, method in self._methods.items()
            if "pooled rows" not in method.needs and not self._experiment.only_tries(model)
            for without in dict.fromkeys(self._left_out(model, flagged))
            for seed in range(self._experiment.seeds * bool(without))
        ]
        yield from filter(None, self._missing(what_ifs))
        self.jobs += what_ifs

    def usable(self, job: Job) -> Checkpoint | None:
        """The job's checkpoint, unless its rounds must be run again to measure more in them."""
        stored, wanted = read_checkpoint(self._plan.folder, job), self.parts.watched(job)
        stored = stored and going_on(stored, self._experiment, self._plan.parties)
        if stored and stored.round > self._experiment.rounds:
            return stored if {*wanted} <= {*stored.watched} else None
        return stored if stored and stored.resumable and wanted == stored.watched else None

    def _missing(self, jobs: list[Job]) -> Iterator[list[Job]]:
        """Post-processors come last: they may need the standalone models, or share FedAvg's."""
        missing = [job for job in jobs if not self._is_measured(job)]
        posted = [name for name, method in self._methods.items() if method.post]
        later = [j for j in missing if j.model in posted and self._experiment.trains(j.model)]
        untrained = {job: self._trained_by(job) for job in later if not self._trained(job)}
        yield [job for job in missing if job not in later or untrained.get(job) == job]
        for job, other in untrained.items():
            if other != job and (done := self._trained(other)):
                watching = [TURNS, *(each.name for each in self.parts.covering(job, "fold"))]
                traces = {name: each for name, each in done.traces.items() if name in watching}
                copy = replace(done, measured_by="", measured={}, traces=traces)
                codec.save(self._plan.folder.checkpoint(job), copy)
        yield later

    def _trained_by(self, job: Job) -> Job:
        """The job whose training stands for this one's: another's, if both are plain FedAvg."""
        if not self._methods[job.model].trains_as_fedavg:
            return job
        variants, recipes = self._experiment.variants, self._plan.manifest["recipes"]
        training = recipes[job.model].get("training")
        alike = [name for name, each in recipes.items() if each.get("training") == training]
        plain = [n for n in variants if n in alike and self._methods[n].trains_as_fedavg]
        plain.sort(key=lambda name: self._methods[name].post is not None)
        stored = [name for name in alike if recipes[name]["strategy"] == "fedavg"]
        others = [replace(job, model=name) for name in (*plain, *stored)]
        # An explained model needs all that was watched in its rounds.
        explains = self._experiment.explains
        others = [each for each in others if explains(each.model) or not explains(job.model)]
        return next(filter(self._trained, others), others[0])

    def _trained(self, job: Job) -> Checkpoint | None:
        stored = self.usable(job)
        return stored if stored and stored.round > self._experiment.rounds else None

    def _is_measured(self, job: Job) -> bool:
        stored = self._trained(job)
        return stored is not None and stored.measured_by == self.parts.measured_by(job)

    def _left_out(self, model: str, flagged: Flagged) -> Iterator[tuple[str, ...]]:
        for asked in self._plan.manifest["what_ifs"]:
            names = flagged(model) if asked == FLAGGED else tuple(asked)
            staying = len(self._plan.parties) - len(names)
            if staying >= FEWEST_SITES or self._experiment.mode.offers("single updates"):
                yield names
            else:
                said = f"{model} is not trained without {in_prose(names)}: a secure sum needs"
                self._plan.journal.post(Notice(f"{said} {FEWEST_SITES} sites."))
