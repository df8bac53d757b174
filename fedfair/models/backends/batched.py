"""Many copies of one module as the rows of a matrix, trained and scored in one step.

Whether a module allows that is found by trying it beside the serial path. One that does not, and
any plan with a loss of its own, takes that path, and the log says why.
"""

import logging
import math
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch.func import functional_call, vmap
from torch.nn.functional import embedding

from fedfair.base.arrays import Array
from fedfair.models.backends.network import Network
from fedfair.models.backends.padding import Padded, dropout_mask
from fedfair.models.backends.serial import train_serially
from fedfair.models.backends.steps import Steps, clipped, loss_slopes
from fedfair.models.base import Trained, TrainingPlan

LOG = logging.getLogger(__name__)
MOST_WEIGHTS, MOST_INPUTS = 2**22, 2**26  # numbers in one chunk of parties
SCORED_AT_ONCE = {"cpu": 2**15, "cuda": 2**20}  # models times rows
UNEVEN = 8  # times as many steps as another plan, past which the two are trained apart
SERIAL_ROWS = 1000  # from which a processor scores one model at a time faster than a stack
TOLERANCE = 1e-4  # between the two paths, on a weight after a few steps

Work = tuple[Array, TrainingPlan]


class Stack:
    """Trains or scores many models of one architecture together, with `torch.func.vmap`."""

    def __init__(self, network: Network) -> None:
        self._network, self._spans = network, list(network.layout.spans())
        self._size = network.layout.trainable.stop
        self._types = {n: t.dtype for n, t in network.module.state_dict(keep_vars=True).items()}
        self._resident: dict[int, torch.Tensor] = {}
        self._dropouts: list[tuple[tuple[int, ...], float]] = []  # each one's shape a row, and rate
        self._needs_padding = False
        self._trains: bool | None = None  # until it has been tried
        if cause := _not_worth_stacking(network):
            LOG.info("fedfair trains this model one party at a time, since %s.", cause)
            self._trains = False
        self._told: set[str] = set()  # the causes for which a plan has taken the serial path
        self._scores: bool | None = self._trains

    def train(self, work: Sequence[Work]) -> list[Trained | None]:
        """Train each pair of a model and a plan, together where that is possible.

        The result is in the same order, with None for each that the caller must train by itself.
        """
        found: list[Trained | None] = [None] * len(work)
        usable = [at for at, (_, plan) in enumerate(work) if self._can_follow(plan)]
        if len(usable) > 1 and self._trains is None:
            self._trains = self._trial(*work[usable[0]])
        for chunk in self._chunks(usable, work) if self._trains else ():
            if len(chunk) > 1:
                for at, model in zip(chunk, self._train([work[at] for at in chunk]), strict=True):
                    found[at] = Trained(model)
        return found

    def scorer(self, models: Array) -> Callable[[Array, Array], Array]:
        """Make a function from features and labels to these models' margins, by (model, row)."""
        network, count = self._network, max(MOST_WEIGHTS // models.shape[1], 1)
        chunks = [] if self._scores is False else np.split(models, range(count, len(models), count))
        stacks = [self.tensors(network.tensor(each), contiguous=True) for each in chunks]

        def serially(features: Array, labels: Array) -> Array:
            return np.stack([network.margins(each, features, labels) for each in models])

        def together(features: Array, labels: Array) -> Array:
            return np.concatenate([self._margins(each, features, labels) for each in stacks])

        def margins(features: Array, labels: Array) -> Array:
            if not len(labels):  # which a module may refuse
                return np.zeros((len(models), 0), np.float32)
            if self._scores is None and len(labels) > 1:
                few = features[:8], labels[:8]
                self._scores = _agrees("scores", lambda: together(*few), serially(*few), rtol=1e-5)
            pays = len(labels) < SERIAL_ROWS or network.device.type != "cpu"
            return (together if self._scores and pays else serially)(features, labels)

        return margins

    def _margins(self, tensors: dict[str, torch.Tensor], features: Array, labels: Array) -> Array:
        network, count = self._network, len(next(iter(tensors.values())))
        rows, module = (
            max(SCORED_AT_ONCE.get(network.device.type, 2**15) // count, 1),
            network.module.eval(),
        )
        forward = vmap(lambda own, inputs: functional_call(module, own, (inputs,)), (0, None))
        with torch.no_grad(), network.computing():
            logits = [forward(tensors, each) for each in network.tensor(features).split(rows)]
            return network.margins_of(torch.cat(logits, dim=1), labels).cpu().numpy()

    def _can_follow(self, plan: TrainingPlan) -> bool:
        has_buffers = self._network.layout.size > self._size
        lone_rows = has_buffers and np.diff(plan.bounds).min() == 1
        causes = {
            "its method has a loss of its own": plan.loss,
            "its method needs a second gradient in each step": plan.control_weight,
            "a batch of one row has no variance for BatchNorm": lone_rows,
            "it has no labels": plan.targets.max() < 0,
        }
        cause = next((cause for cause, applies in causes.items() if applies), None)
        if cause and cause not in self._told:
            self._told.add(cause)
            LOG.info("fedfair trains a party's model by itself, since %s.", cause)
        return not cause

    def _chunks(self, usable: list[int], work: Sequence[Work]) -> Iterator[list[int]]:
        """Of plans with one optimiser, and batches within a factor of two. The longest is first."""

        def kind(at: int) -> tuple[float, ...]:
            plan = work[at][1]
            steps = plan.learning_rate, plan.clip_norm, plan.proximal, plan.momentum
            return *steps, plan.weight_decay, plan.adam, math.ceil(math.log2(plan.bounds[1]))

        for _, alike in groupby(sorted(usable, key=kind), kind):
            chunk, inputs = list[int](), 0
            for at in sorted(alike, key=lambda at: -len(work[at][1].bounds)):
                inputs += (own := work[at][1].features.size)
                full = inputs > MOST_INPUTS or (len(chunk) + 1) * self._size > MOST_WEIGHTS
                if chunk and (
                    full or len(work[chunk[0]][1].bounds) > UNEVEN * len(work[at][1].bounds)
                ):
                    yield chunk
                    chunk, inputs = [], own
                chunk.append(at)
            yield chunk

    def _train(self, work: Sequence[Work]) -> Array:
        network, plans = self._network, [plan for _, plan in work]
        plan, models = plans[0], network.tensor(np.array([model for model, _ in work], np.float32))
        weights, tensors = models[:, : self._size].contiguous(), self.tensors(models, True)
        buffers = {t.name: tensors[t.name] for t, _ in self._spans if t.role == "buffers"}
        anchors, corrections = (
            network.tensor(np.array([getattr(each, name)[: self._size] for each in plans]))
            for name in ("anchor", "correction")
        )
        features = torch.cat([self._on_device(each.features) for each in plans])
        sizes, rows, targets, shares, real = _padded(plans)
        by_step = network.tensor(rows), network.tensor(real), *network.aims(targets, shares)
        draws = [torch.Generator().manual_seed(each.noise_seed) for each in plans]
        steps, corrected = Steps(weights, plan), bool(corrections.any())
        counts, forward = np.count_nonzero(sizes, axis=1), vmap(self._forward)
        network.module.train()
        # A spell lasts until another plan has taken all its steps.
        for spell in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(counts)) + 1):
            count, during = int(counts[spell[0]]), slice(spell[0], spell[-1] + 1)
            now, fixed = weights[:count], {name: each[:count] for name, each in buffers.items()}
            trained = {name: t.detach().requires_grad_() for name, t in self.tensors(now).items()}
            batches = zip(sizes[during, :count], *(t[during, :count] for t in by_step), strict=True)
            with network.computing():
                for own_sizes, places, counted, *aims in batches:
                    masks = self._masks(own_sizes, rows.shape[-1], draws)
                    logits = forward(trained | fixed, embedding(places, features), counted, masks)
                    slopes, leaves = loss_slopes(logits, *aims), [*trained.values()]
                    parts = torch.autograd.grad(logits, leaves, slopes, materialize_grads=True)
                    gradient = torch.cat([part.reshape(count, -1) for part in parts], dim=1)
                    if plan.proximal:
                        gradient += plan.proximal * (now - anchors[:count])
                    gradient = clipped(gradient, plan.clip_norm)
                    steps.take(now, gradient.add_(corrections[:count]) if corrected else gradient)
        rest = (each.reshape(len(plans), -1).float() for each in buffers.values())
        return torch.cat([weights, *rest], dim=1).cpu().numpy()

    def _forward(self, tensors: Any, inputs: torch.Tensor, real: torch.Tensor, masks: Any) -> Any:
        unused = iter(masks)
        with Padded(lambda *_: next(unused), real) if self._needs_padding else nullcontext():
            return functional_call(self._network.module, tensors, (inputs,))

    def _masks(self, sizes: Array, widest: int, draws: list[torch.Generator]) -> list[torch.Tensor]:
        """Each party's come from its own generator, whoever else is in the chunk."""
        masks = [torch.zeros(len(sizes), widest, *shape) for shape, _ in self._dropouts]
        for stacked, (shape, rate) in zip(masks, self._dropouts, strict=True):
            for own, size, generator in zip(stacked, sizes, draws, strict=False):
                own[:size] = dropout_mask((size, *shape), rate, generator)
        return [each.to(self._network.device) for each in masks]

    def tensors(self, models: torch.Tensor, contiguous: bool = False) -> dict[str, torch.Tensor]:
        """Split flat models, shaped (model, weight), into tensors by name, one entry a model.

        If the models have only their trainable weights, the buffers are left out. The tensors are
        views, unless `contiguous` asks for copies.
        """
        spans = [(t, span) for t, span in self._spans if span.stop <= models.shape[1]]
        parts = models.split([span.stop - span.start for _, span in spans], dim=1)
        found = {t.name: part.view(-1, *t.shape) for (t, _), part in zip(spans, parts, strict=True)}
        if not contiguous:
            return found
        return {
            n: t.to(self._types.get(n, t.dtype), copy=True).contiguous() for n, t in found.items()
        }

    def _on_device(self, features: Array) -> torch.Tensor:
        """For as long as the party keeps those rows."""
        if self._network.device.type == "cpu":
            return self._network.tensor(features)
        if id(features) not in self._resident:
            self._resident[id(features)] = self._network.tensor(features)
            weakref.finalize(features, self._resident.pop, id(features), None)
        return self._resident[id(features)]

    def _trial(self, model: Array, plan: TrainingPlan) -> bool:
        """Whether both paths give the same models, after two steps and one of unequal batches."""
        plain = plan._replace(adam=False, learning_rate=0.1)
        short = [
            (
                model,
                plain._replace(order=np.resize(plan.order, bounds[-1]), bounds=np.array(bounds)),
            )
            for bounds in ((0, 8, 13), (0, 6))
        ]

        def noting(inputs: torch.Tensor, rate: float) -> torch.Tensor:
            self._dropouts.append((tuple(inputs.shape[1:]), rate))
            return dropout_mask(inputs.shape, rate).to(inputs.device)

        # These are the serial path's own draws, so a dropout that stacking draws otherwise fails.
        network = self._network
        expected = [train_serially(network, *each).model for each in short]
        inputs = network.inputs(plan.features[np.resize(plan.order, 6)])
        module = network.load(model, training=True)
        with network.repeatable(plan.noise_seed), Padded(noting) as watching:
            module(inputs)
        self._needs_padding = watching.was_needed
        return _agrees("trains", lambda: self._train(short), np.array(expected), rtol=TOLERANCE)


def _not_worth_stacking(network: Network) -> str | None:
    if network.schema.pixels:
        return "one party's images fill a processor, and stacked convolutions are slower"
    if 2 * network.layout.trainable.stop > MOST_WEIGHTS:
        return "two copies of it are more than one step should hold"
    return None


def _agrees(does: str, stacked: Callable[[], Array], serial: Array, rtol: float) -> bool:
    """Whether the stacked path gives what the serial one gave. If not, the log has the cause.

    The serial path has run already, so an error in the module itself has been raised by now. One
    that arises here is in stacking it, and the serial path is the remedy.
    """
    slower = f"fedfair {does} this model one party at a time, which is slower"
    try:
        # PyTorch warns where it would loop over the stack in Python.
        with warnings.catch_warnings(action="error", category=UserWarning):
            found = stacked()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        LOG.warning(
            "%s. Stacking it failed with %s",
            slower,
            cause,
            exc_info=LOG.isEnabledFor(logging.DEBUG),
        )
        return False
    if not (agrees := np.allclose(found, serial, rtol, TOLERANCE)):
        LOG.warning("%s. Stacked, it gives other results, as one that mixes rows does.", slower)
    return agrees


def _padded(plans: Sequence[TrainingPlan]) -> tuple[Any, ...]:
    """Batch sizes by (step, plan). By place too: row, target, weight, and if it is real."""
    sizes = np.zeros((len(plans[0].bounds) - 1, len(plans)), int)
    for own, plan in zip(sizes.T, plans, strict=True):
        own[: len(plan.bounds) - 1] = np.diff(plan.bounds)
    real = np.arange(sizes.max()) < sizes[..., None]
    rows, start = np.zeros(real.shape, np.int64), 0
    for at, plan in enumerate(plans):
        rows[:, at] = start + plan.order[0]  # so that nothing of another party is in its padding
        rows[:, at][real[:, at]] = start + plan.order[: plan.bounds[-1]]
        start += len(plan.targets)
    targets, weights = (
        np.concatenate([getattr(p, k) for p in plans])[rows] for k in ("targets", "row_weights")
    )
    shares = (weights * real / np.maximum(sizes, 1)[..., None]).astype(np.float32)
    return sizes, rows, targets, shares, real.astype(np.float32)
