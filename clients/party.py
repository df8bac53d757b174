"""One party: how it answers each of the server's three requests."""

from functools import cached_property
from pathlib import Path

import numpy as np

from fedfair import wire
from fedfair.arrays import Array
from fedfair.data.schema import Scaler
from fedfair.jobs import STANDALONE, Job

from .assessment import assess
from .disclosure import disclose
from .holdings import Holdings
from .memory import Kept, Memory
from .reading import take_reading
from .repair import Repairer
from .suppression import Masks, choose_masks
from .survey import sound, training_tally
from .toolkit import Toolkit
from .training import descend, train
from .verdicts import Judge


class Party:
    def __init__(self, holdings: Holdings, toolkit: Toolkit, state_folder: Path) -> None:
        self.holdings, self.state_folder = holdings, state_folder
        self._toolkit, self._experiment = toolkit, toolkit.experiment

    def answer(self, body: wire.Hello | wire.Round | wire.Close, memory: Memory) -> wire.Answer:
        match body:
            case wire.Hello():
                return self.introduce()
            case wire.Round():
                return wire.Outcomes([self._do(task, body, memory) for task in body.tasks])
            case wire.Close():
                return self._close(body, memory)

    def disclosed(self, answer: wire.Answer) -> wire.Answer:
        return disclose(answer, self._experiment.groups.min_rows, self._masks)

    @cached_property
    def _masks(self) -> Masks | None:
        experiment, schema = self._experiment, self._toolkit.schema
        return choose_masks(self.holdings, experiment, schema) if experiment.silos else None

    def introduce(self) -> wire.Introduction:
        holdings, seeds = self.holdings, range(self._experiment.seeds)
        pooled = self._experiment.data.scaling == "pooled"
        return wire.Introduction(
            labelled=holdings.rows.labelled,
            train_rows=[len(holdings.indices(seed, "train")) for seed in seeds],
            sums=[holdings.sums(seed) for seed in seeds if pooled],
            make_up=holdings.scorer_of().totals,
            class_rows=np.bincount(
                holdings.rows.labels + 1, minlength=self._toolkit.schema.logits + 1
            )[1:],
        )

    def _do(self, task: wire.Task, request: wire.Round, memory: Memory) -> wire.Outcome:
        job, holdings, scalers = task.job, self.holdings, request.scalers
        personal = task.personal and self._learns(job)
        own = self._own_model(task, memory) if personal else None
        model = own if task.model is None else task.model
        if model is None:
            return wire.Outcome()
        objective = task.objectives.get(holdings.name)
        if task.survey:
            sounding = sound(self._toolkit, holdings, task, scalers, model) if objective else None
            return wire.Outcome(sounding=sounding)

        outcome = wire.Outcome()
        if objective:
            outcome.update, own = self._train(task, objective, scalers, model, own)
        kept = Kept(task.round + 1, own)
        repair = task.final.repairs.get(holdings.name) if task.final else None
        if job.audited:
            outcome.reading = take_reading(
                self._toolkit, holdings, task, scalers, model, outcome.update
            )
        if task.final:
            final, repaired = _first(own, task.final.model), None
            if repair:
                alone = memory.recall(Job(job.seed, STANDALONE), task.round + 1).model
                repairer = Repairer(self._toolkit, holdings, task, scalers, repair)
                kept, repaired = repairer.repair(final, _first(alone))
            if job.audited:
                final = _first(kept.model, final)
                outcome.assessment = assess(
                    self._toolkit, holdings, task, scalers, final, kept.offsets
                )
                outcome.assessment.repaired = repaired
        if personal or repair:
            memory.keep(job, kept)
            if request.save:
                memory.save(job, kept, task.confirmed)
        return outcome

    def _train(
        self,
        task: wire.Task,
        objective: wire.Objective,
        scalers: dict[int, Scaler],
        model: Array,
        own: Array | None,
    ) -> tuple[wire.Update | None, Array | None]:
        """The update to send, and the model to keep."""
        toolkit, holdings, job = self._toolkit, self.holdings, task.job
        sample = holdings.training_sample(job, scalers)
        update = train(toolkit, holdings.name, sample, model, task)
        if job.alone:
            return None, update.model
        if objective.report_tally:
            update.tally = training_tally(toolkit, holdings, job, scalers, model)
        if own is not None and objective.personal is not None:
            pulled = wire.Objective(proximal=objective.personal, anchor=model)
            own = descend(toolkit, holdings.name, sample, own, task, pulled)
        return update, own

    def _learns(self, job: Job) -> bool:
        holdings = self.holdings
        rows = holdings.indices(job.seed, holdings.learns_from(job))
        return holdings.rows.labelled and len(rows) > 0 and holdings.name not in job.without

    def _own_model(self, task: wire.Task, memory: Memory) -> Array | None:
        if task.round:
            return memory.recall(task.job, task.round).model
        return self._toolkit.backend.initial(task.job.seed)

    def _close(self, request: wire.Close, memory: Memory) -> wire.Findings:
        last, holdings = self._experiment.rounds + 1, self.holdings
        predictions, fitted = {}, []
        for finished in request.models:
            job, kept = finished.job, Kept(last, None)
            if finished.personal and self._learns(job):
                kept = memory.recall(job, last)
                memory.forget_before(job, last)
            if kept.model is not None or finished.model is not None:
                test, model = (
                    holdings.sample(job, "test", request.scalers),
                    _first(kept.model, finished.model),
                )
                predictions[job] = self._toolkit.margins(model, test, kept.offsets) > 0
            shown = kept.model if job.audited else None
            fitted.append(wire.Fitted(shown, holdings.own_scaler(job), kept.offsets))
        judge = Judge(holdings, self._experiment, predictions)
        return wire.Findings([judge.finding(asked) for asked in request.comparisons], fitted)


def _first(*models: Array | None) -> Array:
    return next(model for model in models if model is not None)
