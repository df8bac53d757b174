"""One party: how it answers each of the server's three requests."""

from pathlib import Path

from fedfair import wire
from fedfair.arrays import Array
from fedfair.data.schema import Scaler
from fedfair.jobs import Job

from .assessment import assess
from .holdings import Holdings
from .memory import Kept, Memory
from .reading import take_reading
from .toolkit import Toolkit
from .training import train
from .verdicts import Judge


class Party:
    def __init__(self, holdings: Holdings, toolkit: Toolkit, state_folder: Path) -> None:
        self.holdings, self.state_folder = holdings, state_folder
        self._toolkit, self._experiment = toolkit, toolkit.experiment

    def answer(self, body: wire.Hello | wire.Round | wire.Close, memory: Memory) -> wire.Answer:
        match body:
            case wire.Hello():
                return self._introduce()
            case wire.Round():
                return wire.Outcomes([self._do(task, body, memory) for task in body.tasks])
            case wire.Close():
                return self._close(body, memory)

    def _introduce(self) -> wire.Introduction:
        holdings, seeds = self.holdings, range(self._experiment.seeds)
        pooled = self._experiment.data.scaling == "pooled"
        return wire.Introduction(
            labelled=holdings.rows.labelled,
            train_rows=[len(holdings.indices(seed, "train")) for seed in seeds],
            sums=[holdings.sums(seed) for seed in seeds if pooled],
            make_up=holdings.scorer_of().totals,
        )

    def _do(self, task: wire.Task, request: wire.Round, memory: Memory) -> wire.Outcome:
        job, name, holdings = task.job, self.holdings.name, self.holdings
        model = self._model(job, task.model, task.round, memory)
        if model is None:
            return wire.Outcome()
        update = None
        if name in task.objectives:
            sample = holdings.training_sample(job, request.scalers)
            update = train(self._toolkit, name, sample, model, task)
        if job.alone:
            kept = Kept(task.round + 1, update.model if update else model)
            memory.keep(job, kept)
            if request.save:
                memory.save(job, kept, task.confirmed)

        outcome = wire.Outcome(None if job.alone else update)
        if job.audited:
            outcome.reading = take_reading(
                self._toolkit, holdings, task, request.scalers, model, outcome.update
            )
            if task.round == self._experiment.rounds:
                outcome.assessment = assess(self._toolkit, holdings, task, request.scalers, model)
        return outcome

    def _model(self, job: Job, sent: Array | None, round_: int, memory: Memory) -> Array | None:
        """The model that was sent, or the party's own, or None if it cannot train one."""
        if sent is not None:
            return sent
        holdings = self.holdings
        if not (
            holdings.rows.labelled and len(holdings.indices(job.seed, holdings.learns_from(job)))
        ):
            return None
        return (
            memory.recall(job, round_).model if round_ else self._toolkit.backend.initial(job.seed)
        )

    def _close(self, request: wire.Close, memory: Memory) -> wire.Findings:
        last = self._experiment.rounds + 1
        predictions, fitted = {}, []
        for job, sent in request.models:
            model = self._model(job, sent, last, memory)
            if model is not None:
                predictions[job] = self._predict(job, model, request.scalers)
            own = model if sent is None and job.audited else None
            fitted.append(wire.Fitted(own, self.holdings.own_scaler(job)))
            memory.forget_before(job, last)
        judge = Judge(self.holdings, self._experiment, predictions)
        return wire.Findings([judge.finding(asked) for asked in request.comparisons], fitted)

    def _predict(self, job: Job, model: Array, scalers: dict[int, Scaler]) -> Array:
        features = self.holdings.sample(job, "test", scalers).features
        return self._toolkit.backend.margins(model, features) > 0
