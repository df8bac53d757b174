"""The simulated world: which parties a node hosts, and the pool that only it can have."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from flwr.app import ConfigRecord

from fedfair import wire
from fedfair.data.rows import POOLED
from fedfair.data.schema import Scaler
from fedfair.models.backend import build_backend
from fedfair.plan import read_plan

from .holdings import Holdings, Sample, joined
from .memory import Memory
from .party import Party
from .toolkit import Toolkit
from .training import train


class Simulation:
    def __init__(self, plan_path: str) -> None:
        self._plan = plan = read_plan(plan_path)
        self.experiment = plan.experiment
        backend = build_backend(self.experiment.model, plan.schema)
        self._toolkit = Toolkit(self.experiment, plan.schema, backend)
        self._parties: dict[str, Party] = {}
        self._pools: dict[tuple[int, bool], Sample] = {}
        self._sizes: dict[tuple[int, bool], int] = {}
        self._seeds: set[int] = set()

    def hosted(self, node_config: Mapping[str, Any], body: object) -> list[str]:
        """Parties are dealt round the nodes, so a simulation runs on any number of them."""
        node, nodes = int(node_config["partition-id"]), int(node_config["num-partitions"])
        names = self._plan.parties[node::nodes]
        return [*names, POOLED] if node == 0 and isinstance(body, wire.Round) else names

    def answer(
        self, name: str, body: wire.Hello | wire.Round | wire.Close, held: ConfigRecord
    ) -> wire.Answer:
        if self._plan.large and isinstance(body, wire.Round):
            self._keep_only({task.job.seed for task in body.tasks})
        if name == POOLED and isinstance(body, wire.Round):
            return wire.Outcomes([self._do_pooled(task, body.scalers) for task in body.tasks])
        party = self._party(name)
        answer = party.disclosed(party.answer(body, Memory(name, held, party.state_folder)))
        if isinstance(body, wire.Close):
            del self._parties[name]
        return answer

    def _keep_only(self, seeds: set[int]) -> None:
        if seeds != self._seeds:
            self._seeds = seeds
            self._pools.clear()
            for party in self._parties.values():
                party.holdings.forget_samples()

    def _party(self, name: str) -> Party:
        if name not in self._parties:
            holdings = Holdings(name, self._plan.rows(name), self.experiment, self._plan.schema)
            folder = self._plan.folder.party_state(self._plan.parties.index(name))
            self._parties[name] = Party(holdings, self._toolkit, folder)
        return self._parties[name]

    def _do_pooled(self, task: wire.Task, scalers: dict[int, Scaler]) -> wire.Outcome:
        job, everyone = task.job, (self._party(name).holdings for name in self._plan.parties)
        if task.final and task.final.probe and task.final.model is not None:
            from .probe import probe  # imports torch and scikit-learn

            held = [
                (h.training_sample(job, scalers), h.sample(job, "test", scalers)) for h in everyone
            ]
            owners = np.repeat(np.arange(len(held)), [len(test.labels) for _, test in held])
            fit, test = map(joined, zip(*held, strict=True))
            return wire.Outcome(
                probe=probe(self._toolkit, task.final.model, job.seed, fit, test, owners)
            )
        if POOLED not in task.objectives or task.model is None:
            return wire.Outcome()
        # Rows without labels are of use only to an adversary.
        key = job.seed, task.objectives[POOLED].adversary is not None
        if key not in self._pools:
            useful = [h for h in everyone if h.rows.labelled or key[1]]
            self._pools[key] = joined([h.training_sample(job, scalers) for h in useful])
            self._sizes[key] = len(useful)
        sample, parties = self._pools[key], self._sizes[key]
        return wire.Outcome(train(self._toolkit, POOLED, sample, task.model, task, parties))


# Ray moves nodes between its worker processes, so this is kept by run and not by node.
simulation = lru_cache(maxsize=1)(Simulation)
