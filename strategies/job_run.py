"""The server's side of one job: the task for each exchange, and what to keep of the answers."""

import numpy as np

from fedfair import codec
from fedfair.arrays import Array, stream
from fedfair.data.rows import POOLED
from fedfair.errors import RunError
from fedfair.folder import RunFolder
from fedfair.jobs import CENTRALIZED, Job
from fedfair.metrics import GAPS
from fedfair.models.backend import Backend
from fedfair.models.first_layer import FirstLayer
from fedfair.record import History, Record, read_record
from fedfair.strategy import Consortium, State, make_strategy
from fedfair.wire import Objective, Outcome, Reading, Task, Update

from . import influence
from .fedavg import FedAvg


class JobRun:
    def __init__(
        self, job: Job, consortium: Consortium, backend: Backend, folder: RunFolder
    ) -> None:
        self.job, self._folder = job, folder
        self._experiment = consortium.experiment
        self._index = {name: at for at, name in enumerate(consortium.parties)}
        self._first_layer = FirstLayer(backend.layout, consortium.schema)
        # The centralized model is FedAvg over a single party that holds everyone's rows.
        self._strategy = make_strategy(job.model, self._experiment) if job.federated else FedAvg()
        self._strategy.consortium, self._strategy.layout = consortium, backend.layout
        self._members = [
            name
            for name, party in consortium.parties.items()
            if party.labelled and name not in job.without
        ]
        resumed = folder.checkpoint(job).exists()
        self.record = read_record(folder, job) if resumed else self._begin(backend)
        self._confirmed = self.record.round

    @property
    def progress(self) -> tuple[int, int]:
        return self.record.round, self._experiment.rounds + 1

    @property
    def finished(self) -> bool:
        return self.record.finished

    @property
    def model(self) -> Array | None:
        return self.record.state.model if self.record.state else None

    def task(self) -> Task:
        record, state = self.record, self.record.state
        objectives = {
            name: self._strategy.objective(state, name) if state else Objective()
            for name in self._trainers()
        }
        variants = record.variants if self._experiment.influence == "exact" else None
        return Task(self.job, record.round, self.model, objectives, self._confirmed, variants)

    def absorb(self, outcomes: dict[str, Outcome]) -> None:
        record = self.record
        readings = {name: o.reading for name, o in outcomes.items() if o.reading}
        updates = [outcome.update for outcome in outcomes.values() if outcome.update]
        record.assessments = {name: o.assessment for name, o in outcomes.items() if o.assessment}
        if traced := {n: r.reliance for n, r in readings.items() if r.reliance is not None}:
            record.reliance[record.round] = traced
        if state := record.state:
            if record.history:
                self._note_history(record.history, state.model, readings, updates)
            if record.influence and record.variants is not None:
                change = influence.changes(list(readings.values()), state.model, record.variants)
                influence.accumulate(record.influence, record.round, record.sources, change)
            record.variants = None
            if updates:
                self._aggregate(state, updates)
        record.finished = record.round == self._experiment.rounds
        record.round += 1

    def checkpoint(self) -> None:
        codec.save(self._folder.checkpoint(self.job), self.record)
        self._confirmed = self.record.round

    def _begin(self, backend: Backend) -> Record:
        if self.job.alone:
            return Record(0, None)
        record = Record(0, self._strategy.begin(backend.initial(self.job.seed)))
        if self.job.federated and self.job.audited:
            rounds, parties = self._experiment.rounds, len(self._index)
            attributes = len(self._experiment.data.sensitive)
            if self._experiment.influence != "off":
                record.influence = influence.blank(parties, attributes, rounds)
            if self._experiment.explain.enabled:
                norms = np.full((rounds + 1, parties, 2, attributes), np.nan, np.float32)
                record.history = History(np.stack([norms] * len(GAPS), axis=-1), norms)
        return record

    def _trainers(self) -> list[str]:
        if self.record.round == self._experiment.rounds:
            return []
        if self.job.model == CENTRALIZED:
            return [POOLED]
        count = self._experiment.training.parties_per_round
        if self.job.alone or count is None:
            return self._members
        # A lot per name, so that a what-if draws the same parties as far as it can.
        keys = "turn", self.job.seed, self.record.round
        return sorted(self._members, key=lambda name: stream(*keys, name).random())[:count]

    def _aggregate(self, state: State, updates: list[Update]) -> None:
        record = self.record
        try:
            if record.influence:
                record.sources = [self._index[update.party] for update in updates]
                record.influence.rows[record.sources] = [update.rows for update in updates]
                record.variants = self._strategy.leave_one_out(state, updates)
            record.state = self._strategy.aggregate(state, updates)
        except Exception as error:
            raise RunError(f"{self._where()} failed: {type(error).__name__}: {error}") from error
        if not np.isfinite(record.state.model).all():
            raise RunError(f"{self._where()} made the model non-finite. Check its settings.")

    def _where(self) -> str:
        return f"Aggregating {self.job.model}, seed {self.job.seed}, round {self.record.round + 1}"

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
