"""The simulated world: which parties a node hosts, and the pool that only it can have."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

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
        backend = build_backend(self.experiment.model, plan.schema.width)
        self._toolkit = Toolkit(self.experiment, plan.schema, backend)
        self._parties: dict[str, Party] = {}
        self._pools: dict[int, Sample] = {}

    def hosted(self, node_config: Mapping[str, Any], body: object) -> list[str]:
        """Parties are dealt round the nodes, so a simulation runs on any number of them."""
        node, nodes = int(node_config["partition-id"]), int(node_config["num-partitions"])
        names = self._plan.parties[node::nodes]
        return [*names, POOLED] if node == 0 and isinstance(body, wire.Round) else names

    def answer(
        self, name: str, body: wire.Hello | wire.Round | wire.Close, held: ConfigRecord
    ) -> wire.Answer:
        if name == POOLED and isinstance(body, wire.Round):
            return wire.Outcomes([self._train_pooled(task, body.scalers) for task in body.tasks])
        party = self._party(name)
        return party.answer(body, Memory(name, held, party.state_folder))

    def _party(self, name: str) -> Party:
        if name not in self._parties:
            holdings = Holdings(name, self._plan.rows(name), self.experiment, self._plan.schema)
            folder = self._plan.folder.party_state(self._plan.parties.index(name))
            self._parties[name] = Party(holdings, self._toolkit, folder)
        return self._parties[name]

    def _train_pooled(self, task: wire.Task, scalers: dict[int, Scaler]) -> wire.Outcome:
        if POOLED not in task.objectives or task.model is None:
            return wire.Outcome()
        seed = task.job.seed
        if seed not in self._pools:
            everyone = (self._party(name).holdings for name in self._plan.parties)
            samples = [h.sample(task.job, "train", scalers) for h in everyone if h.rows.labelled]
            self._pools[seed] = joined(samples)
        return wire.Outcome(train(self._toolkit, POOLED, self._pools[seed], task.model, task))


# Ray moves nodes between its worker processes, so this is kept by run and not by node.
simulation = lru_cache(maxsize=1)(Simulation)
