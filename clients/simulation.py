"""The parties of a simulation, several of which may share one Flower node.

A simulation also has a stand-in party that holds everyone's rows, to train the centralized model.
"""

import logging
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from flwr.app import ConfigRecord

from fedfair.aggregation.gate import Draft
from fedfair.base.memory import release_memory
from fedfair.data.rows import POOLED
from fedfair.data.sample import Sample, joined
from fedfair.models.backends.device import choose_device
from fedfair.party.budget import Budget
from fedfair.party.context import Pool
from fedfair.party.data import PartyData
from fedfair.party.study import Study
from fedfair.protocol.messages import Answer, Close, Reply, Request, RoundRequest, Task
from fedfair.protocol.sums import masked
from fedfair.runs.plan import read_plan
from fedfair.workflow.parts import Parts

from .cohort import Cohort
from .failures import naming
from .party import Party, Planned, shared_plan, update
from .state import StateStore

LOG = logging.getLogger("fedfair.clients")
ONE_BY_ONE = "The parties train one by one in this round. Training them together failed with %s: %s"
HELD_BYTES = 2**27  # of encoded rows in one process, for a large federation


class Simulation:
    """The simulated parties of one run, each loaded when this process first needs it."""

    def __init__(self, plan_path: str) -> None:
        self._plan = plan = read_plan(plan_path)
        if (device := plan.device) == "auto":  # on Ray, whose GPUs only a client can try
            device = choose_device(plan.experiment.model, plan.schema).name
        self._parts = Parts(
            Study(
                plan.experiment,
                plan.schema,
                followed=plan.followed,
                device=device,
                parties=plan.parties,
            )
        )
        self._pools_rows = plan.experiment.mode.offers("pooled rows")
        self._method = cache(self._parts.method)
        self._parties: dict[str, Party] = {}
        at_first = (
            sorted([*plan.parties, *plan.experiment.left]) if plan.experiment.left else plan.parties
        )
        self._folders = {name: plan.folder.party_state(at) for at, name in enumerate(at_first)}
        self._pools: dict[tuple[int, bool], tuple[Sample, int]] = {}
        self._cohorts: dict[tuple[str, ...], Cohort] = {}  # Ray may give a process several nodes
        self._seeds: set[int] = set()
        self._held: dict[str, int] = {}  # of a large federation: the bytes that parties keep

    def hosted(self, node_config: Mapping[str, Any]) -> list[str]:
        """The parties that a node answers for. They are dealt in turn, to any number of nodes."""
        node, nodes = int(node_config["partition-id"]), int(node_config["num-partitions"])
        names = self._plan.parties[node::nodes]
        return [*names, POOLED] if node == 0 and self._pools_rows else names

    def answers(self, names: list[str], request: Request, held: ConfigRecord) -> dict[str, Answer]:
        """These parties' replies to a request, after their gates and with any masks added.

        `held` is the node's Flower state, where parties keep their own models between rounds.
        """
        body, answers, ready = request.body, {}, dict[str, dict[int, Draft]]()
        if isinstance(body, RoundRequest):
            ready = self._work_together(names, body, held)
        for name in names:
            with naming(name):
                answers[name] = self._answer(name, request, held, ready.get(name, {}))
        return answers

    def _work_together(
        self, names: list[str], request: RoundRequest, held: ConfigRecord
    ) -> dict[str, dict[int, Draft]]:
        """Do what is quicker for many parties at once, and return any drafts by party and task.

        It does nothing under `silos`, since real sites each work alone.
        """
        plan = self._plan
        if plan.large:
            self._keep_only({task.job.seed for task in request.tasks})
        if not self._pools_rows or plan.experiment.score:
            return {}
        if hasattr(self._parts.study.backend, "stack"):
            try:
                self._train_in_one_batch(names, request, held)
            except Exception as error:  # if it is due to one party, that raises it again by name
                LOG.warning(ONE_BY_ONE, type(error).__name__, error)
            return {}
        if plan.large:  # which cannot hold all its parties' encoded rows at once
            return {}
        members = tuple(name for name in names if name != POOLED)
        return self._draft_as_a_cohort(members, request, held) if members else {}

    def _draft_as_a_cohort(
        self, names: tuple[str, ...], request: RoundRequest, held: ConfigRecord
    ) -> dict[str, dict[int, Draft]]:
        if names not in self._cohorts:
            self._cohorts[names] = Cohort(list(map(self._party, names)), self._parts, self._method)
        cohort = self._cohorts[names]
        cohort.keep_only({task.job for task in request.tasks})
        stores = [StateStore(name, held, self._folders[name]) for name in names]
        by_task = {
            at: cohort.drafts(task, request, stores, held)
            for at, task in enumerate(request.tasks)
            if cohort.takes(task)
        }
        return {
            name: {at: drafts[place] for at, drafts in by_task.items()}
            for place, name in enumerate(names)
        }

    def _train_in_one_batch(
        self, names: list[str], request: RoundRequest, held: ConfigRecord
    ) -> None:
        """Train these parties' PyTorch models, and leave the results for each to find."""
        study = self._parts.study
        planned: list[Planned] = []
        for name in names:
            if name != POOLED:
                planned += self._party(name).plans(
                    request, StateStore(name, held, self._folders[name])
                )
        for task in request.tasks if POOLED in names else ():
            if objective := task.objectives.get(POOLED):
                pool, local = self._pool(task, request, held), self._method(task.job).local
                planned += shared_plan(pool, local, task, objective)
        trained = study.pytorch.stack.train([work for _, work in planned])
        study.ahead = {key: each for (key, _), each in zip(planned, trained, strict=True) if each}

    def _answer(
        self, name: str, request: Request, held: ConfigRecord, ready: Mapping[int, Draft]
    ) -> Answer:
        body, plan = request.body, self._plan
        if name == POOLED:
            tasks = body.tasks if isinstance(body, RoundRequest) else ()
            return [self._do_pooled(task, body, held) for task in tasks]  # type: ignore[arg-type]
        if plan.large and not isinstance(body, RoundRequest):
            self._keep_only(set())
        party, store = self._party(name), StateStore(name, held, self._folders[name])
        # A simulated party has no page of its own, and so no use for drafts that it cannot send.
        drafts = party.draft(body, store, ready) if party.gate.sends_drafts else []
        answer = party.gate.release(body, drafts)
        if isinstance(body, Close):
            self._cohorts.clear()
            self._parties.pop(name).data.forget_samples()
        elif plan.large and not (isinstance(body, RoundRequest) and self._has_room(name)):
            party.data.forget_samples()
        if not party.gate.masks:
            return answer
        return masked(answer, name, self._secrets(name), request, len(plan.parties))

    def _secrets(self, name: str) -> dict[str, bytes]:
        """Masks with its two neighbours give the sums that masks with every site would."""
        names = self._plan.parties
        peers = {names[(names.index(name) + step) % len(names)] for step in (-1, 1)} - {name}
        return {peer: repr((self._plan.scratch, *sorted((name, peer)))).encode() for peer in peers}

    def _keep_only(self, seeds: set[int]) -> None:
        if seeds != self._seeds:
            self._seeds = seeds
            self._pools.clear()
            self._held.clear()
            for party in self._parties.values():
                party.data.forget_samples()
            release_memory()

    def _has_room(self, name: str) -> bool:
        """For the party's samples. One that finds none encodes its rows again in each round."""
        self._held[name] = self._parties[name].data.held_bytes
        if sum(self._held.values()) > HELD_BYTES:
            del self._held[name]
        return name in self._held

    def _party(self, name: str) -> Party:
        if name not in self._parties:
            data = PartyData(name, self._plan.rows(name), self._parts.study)
            budget = Budget(self._folders[name] / "spent.sqlite", "")
            self._parties[name] = Party(data, self._parts, self._method, budget)
        return self._parties[name]

    def _do_pooled(self, task: Task, request: RoundRequest, held: ConfigRecord) -> Reply:
        objective, draft = task.objectives.get(POOLED), Draft()
        measuring = self._parts.covering(task.job, "measure") if task.final else []
        measuring = [each for each in measuring if "pooled rows" in each.needs]
        if task.model is None or not (objective or measuring):
            return {}
        pool, method = self._pool(task, request, held), self._method(task.job)
        gate = self._party(pool.data.name).gate
        if objective:
            draft["update"], _ = update(pool, method, task, objective, gate)
        if task.final and task.final.model is not None:
            model = pool.model(task.final.model)
            draft["measure"] = {each.name: each.measure(pool, model) for each in measuring}
        return gate.release(request, [draft])[0]

    def _pool(self, task: Task, request: RoundRequest, held: ConfigRecord) -> Pool:
        members = [
            self._party(name).context(
                task.job, task.round, request.pooled, StateStore(name, held, folder)
            )
            for name, folder in self._folders.items()
        ]
        key = task.job.seed, "unlabelled rows" in self._method(task.job).needs

        def trains_on() -> tuple[Sample, int]:
            if key not in self._pools:
                useful = [each for each in members if each.data.rows.labelled or key[1]]
                rows = joined([each.training_sample() for each in useful])
                self._pools[key] = rows.lasting(), len(useful)
                for each in useful if self._plan.large else ():
                    if each.name not in self._held:
                        each.data.forget_samples()
            return self._pools[key]

        return Pool(**vars(members[0]), members=members, trains_on=trains_on)


# Ray moves nodes between its worker processes, so this is kept by run and not by node.
simulation = lru_cache(maxsize=1)(Simulation)
