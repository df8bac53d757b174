"""The server's side of one job: the task for each exchange, and what to keep of the answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from fedfair import codec
from fedfair.arrays import Array, stream
from fedfair.data.rows import POOLED
from fedfair.errors import RunError
from fedfair.folder import RunFolder
from fedfair.jobs import CENTRALIZED, STANDALONE, Job
from fedfair.metrics import GAPS, SELECTION
from fedfair.models.backend import Backend
from fedfair.models.first_layer import FirstLayer
from fedfair.record import History, Record, is_finished, read_record
from fedfair.strategy import Consortium, State
from fedfair.strategy_loading import make_strategy
from fedfair.wire import Final, Objective, Outcome, Reading, Task, Update

from . import influence
from .fedavg import FedAvg


class JobRun:
    def __init__(
        self, job: Job, everyone: Consortium, backend: Backend, folder: RunFolder, probed: bool
    ) -> None:
        self.job, self._folder = job, folder
        self._experiment = everyone.experiment
        self._index = {name: at for at, name in enumerate(everyone.parties)}
        self._first_layer = FirstLayer(backend.layout, everyone.schema)
        # The centralized model is FedAvg over a single party that holds everyone's rows.
        self._strategy = make_strategy(job.model, self._experiment) if job.federated else FedAvg()
        self._central = job.model == CENTRALIZED or self._strategy.central
        self._probed = probed and job.audited
        self._members = {
            name: party
            for name, party in everyone.parties.items()
            if (party.labelled or self._strategy.adversarial) and name not in job.without
        }
        groups = [np.count_nonzero(p.make_up[0, SELECTION]) for p in everyone.parties.values()]
        self._pooled_target = bool(max(groups) < 2) and self._experiment.influence == "exact"
        self._strategy.consortium = replace(everyone, parties=self._members)
        self._strategy.layout = backend.layout
        stored = read_record(folder, job) if folder.checkpoint(job).exists() else None
        with self._strategy_at_fault(0):
            resumes = stored and (stored.finished or self._strategy.resumable)
            self.record = stored if stored and resumes else self._begin(backend)
        self._confirmed = self.record.round

    @property
    def progress(self) -> tuple[int, int]:
        return self.record.round, self._experiment.rounds + 1

    @property
    def ending(self) -> bool:
        """Whether the job may stop after the next exchange, which must therefore be saved."""
        return self.record.round >= self._experiment.rounds - self._strategy.repairs

    def ready(self) -> bool:
        """Whether there is a task to send. A repair waits for the seed's standalone models."""
        if self._strategy.repairs and self.record.round == self._experiment.rounds:
            return is_finished(self._folder, Job(self.job.seed, STANDALONE))
        return not self.record.finished

    def task(self) -> Task:
        record, state = self.record, self.record.state
        last = record.round == self._experiment.rounds
        task = Task(self.job, record.round, state.model if state else None, self._confirmed)
        task.personal = self.job.alone or self._strategy.personal
        if state is None:
            task.objectives = {} if last else dict.fromkeys(self._members, Objective())
            task.final = Final(None) if last else None
            return task
        with self._strategy_at_fault(record.round):
            task.survey = None if record.surveyed else self._strategy.survey(state, record.round)
            if task.survey:
                # A gradient is as costly as training, so it is asked of this round's parties.
                asked = self._trainers(state) if task.survey == "gradient" else self._members
                task.objectives = dict.fromkeys(asked, Objective())
            elif last:
                task.final = self._final(state)
            else:
                task.objectives = {
                    n: self._strategy.objective(state, n) for n in self._trainers(state)
                }
        if self._experiment.influence == "exact" and not task.survey:
            task.variants, task.pooled_target = record.variants, self._pooled_target
        return task

    def absorb(self, task: Task, outcomes: dict[str, Outcome]) -> None:
        record = self.record
        record.surveyed = task.survey is not None
        if record.state and task.survey:
            soundings = [outcome.sounding for outcome in outcomes.values() if outcome.sounding]
            with self._strategy_at_fault(record.round):
                record.state = self._strategy.surveyed(record.state, soundings)
            return
        readings = {name: o.reading for name, o in outcomes.items() if o.reading}
        updates = [outcome.update for outcome in outcomes.values() if outcome.update]
        record.assessments = {name: o.assessment for name, o in outcomes.items() if o.assessment}
        if traced := {n: r.reliance for n, r in readings.items() if r.reliance is not None}:
            record.reliance[record.round] = traced
        if state := record.state:
            if record.history and self._experiment.measures(record.round):
                self._note_history(record.history, state.model, readings, updates)
            if record.influence and record.variants is not None:
                change = influence.changes(list(readings.values()), state.model, record.variants)
                influence.accumulate(record.influence, record.round, record.sources, change)
            record.variants = None
            if updates:
                self._aggregate(state, updates)
        if final := task.final:
            record.state = None if final.model is None else State(final.model)
            record.finished, record.personal = True, task.personal or bool(final.repairs)
            record.probe = outcomes[POOLED].probe if final.probe else None
        record.round += 1

    def checkpoint(self) -> None:
        codec.save(self._folder.checkpoint(self.job), self.record)
        self._confirmed = self.record.round

    def _begin(self, backend: Backend) -> Record:
        if self.job.alone:
            return Record(0, None)
        record = Record(0, self._strategy.begin(backend.initial(self.job.seed)))
        if self.job.audited and not self._central:
            rounds, parties = self._experiment.rounds, len(self._index)
            attributes = len(self._experiment.data.sensitive)
            if self._experiment.influence != "off":
                record.influence = influence.blank(parties, attributes, rounds, self._pooled_target)
            if self._experiment.explain.enabled:
                norms = np.full((rounds + 1, parties, 2, attributes), np.nan, np.float32)
                record.history = History(np.stack([norms] * len(GAPS), axis=-1), norms)
        return record

    def _final(self, state: State) -> Final:
        asked = {name: self._strategy.repair(state, name) for name in self._members}
        model = self._strategy.finish(state).astype(np.float32)
        return Final(
            model, {name: repair for name, repair in asked.items() if repair}, self._probed
        )

    def _trainers(self, state: State) -> list[str]:
        if self._central:
            return [POOLED]
        count, queue = self._experiment.training.parties_per_round, list(self._members)
        if count:  # a lot per name, so that a what-if draws the same parties as far as it can
            queue.sort(
                key=lambda name: stream("turn", self.job.seed, self.record.round, name).random()
            )
        return self._strategy.choose(state, queue, count or len(queue))

    def _aggregate(self, state: State, updates: list[Update]) -> None:
        record = self.record
        with self._strategy_at_fault(record.round):
            if record.influence:
                record.sources = [self._index[update.party] for update in updates]
                record.influence.rows[record.sources] = [update.rows for update in updates]
                if self._experiment.measures(record.round + 1):
                    record.variants = self._strategy.leave_one_out(state, updates)
            record.state = self._strategy.aggregate(state, updates)
            if not np.isfinite(record.state.model).all():
                raise FloatingPointError("aggregation made the model non-finite")

    @contextmanager
    def _strategy_at_fault(self, round_: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            where = f"{self.job.model} failed (seed {self.job.seed}, round {round_ + 1})"
            raise RunError(f"The strategy {where}: {type(error).__name__}: {error}") from error

    def _note_history(
        self, history: History, model: Array, readings: dict[str, Reading], updates: list[Update]
    ) -> None:
        gaps, norms = history.gaps[self.record.round], history.norms[self.record.round]
        for name, reading in readings.items():
            gaps[self._index[name], 0] = reading.received
            if reading.trained is not None:
                gaps[self._index[name], 1] = reading.trained
        shares = self._first_layer.norms(np.array([model, *(update.model for update in updates)]))
        norms[:, 0] = shares[0]
        norms[[self._index[update.party] for update in updates], 1] = shares[1:]
