"""Any `torch.nn.Module`, on a CPU or a GPU, driven from a flat array."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from fedfair.arrays import Array, stream
from fedfair.config import Model
from fedfair.errors import InputError
from fedfair.models import mlp
from fedfair.models.backend import CLASSES, Comparer, Descent
from fedfair.models.layout import Layout, Role, Tensor
from fedfair.plugins import load_object

SCORING_BATCH = 4096


class TorchBackend:
    def __init__(self, settings: Model, inputs: int) -> None:
        self.settings, self.inputs = settings, inputs
        try:
            self.device = torch.zeros(1, device=settings.device).device
        except (AssertionError, RuntimeError) as error:
            raise InputError(f"model.device: cannot use '{settings.device}': {error}") from error
        self._gpus = [self.device] if self.device.type == "cuda" else []
        self.module = self._build(seed=0).to(self.device)
        self._tensors = _state(self.module)
        self._parameters = [tensor for tensor in self._tensors.values() if tensor.requires_grad]
        self.layout = Layout(
            tuple(Tensor(name, tuple(t.shape), _role(name, t)) for name, t in self._tensors.items())
        )
        # Parameters become views of one vector, so that a step is one operation.
        self._vector = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self._vector, self._parameters)

    def initial(self, seed: int) -> Array:
        if self.settings.factory is None:
            return mlp.initial(self.inputs, self.settings.hidden, seed)
        return _flatten(self._build(seed))

    def train(self, model: Array, descent: Descent) -> Array:
        self.load(model).train()
        terms = descent.anchor, descent.control, descent.correction
        anchor, control, correction = (self._tensor(term[: len(self._vector)]) for term in terms)
        with self._repeatable(descent.noise_seed):
            for start, stop in pairwise(descent.bounds):
                rows, drift = descent.order[start:stop], None
                if descent.control_weight:
                    drift = control - self._loss_gradient_at(anchor, descent, rows)
                gradient = self._loss_gradient(descent, rows)
                if drift is not None:
                    gradient += descent.control_weight * drift
                if descent.proximal:
                    gradient += descent.proximal * (self._vector - anchor)
                gradient *= (descent.clip_norm / (gradient.norm() + 1e-6)).clamp(max=1)
                self._vector -= descent.learning_rate * (gradient + correction)
        return _flatten(self.module)

    def margins(self, model: Array, features: Array) -> Array:
        self.load(model)
        with torch.no_grad(), one_thread():
            batches = torch.from_numpy(features).split(SCORING_BATCH)
            return torch.cat([self.margin(batch) for batch in batches]).cpu().numpy()

    def comparer(self, model: Array, variants: Array) -> Comparer:
        def compare(features: Array) -> tuple[Array, Array, Array]:
            margins = self.margins(model, features)
            decisions = np.stack([self.margins(variant, features) > 0 for variant in variants])
            variant, row = np.nonzero(decisions != (margins > 0))
            return margins, variant, row

        return compare

    def margin_gradients(self, model: Array, features: Array, slopes: Array) -> Array:
        self.load(model)
        gradients = np.zeros((len(slopes), len(model)), np.float32)
        with one_thread():
            for start in range(0, len(features), SCORING_BATCH):
                rows = slice(start, start + SCORING_BATCH)
                margins = self.margin(torch.from_numpy(features[rows]))
                for gradient, slope in zip(gradients, slopes, strict=True):
                    part = self._gradient(margins @ self._tensor(slope[rows]), keep_graph=True)
                    gradient[: len(part)] += part.cpu().numpy()
        return gradients

    def margin(self, features: torch.Tensor) -> torch.Tensor:
        logits = self.module(features.to(self.device))
        return logits[:, 1] - logits[:, 0]

    def load(self, model: Array) -> nn.Module:
        """The module holding these weights, in evaluation mode."""
        flat = self._tensor(model)
        self._vector.copy_(flat[: len(self._vector)])
        if len(flat) > len(self._vector):
            # Looked up anew, since a module may replace a buffer rather than update it.
            state = _state(self.module)
            for tensor, span in self.layout.spans():
                if tensor.role == "buffers":
                    state[tensor.name].copy_(flat[span].reshape(tensor.shape))
        return self.module.eval()

    def _loss_gradient(self, descent: Descent, rows: Array) -> torch.Tensor:
        loss = nn.functional.binary_cross_entropy_with_logits(
            self.margin(torch.from_numpy(descent.features[rows])),
            self._tensor(descent.targets[rows]),
            weight=self._tensor(descent.row_weights[rows]),
        )
        return self._gradient(loss)

    def _loss_gradient_at(self, point: torch.Tensor, descent: Descent, rows: Array) -> torch.Tensor:
        """At other weights, leaving the module, its buffers and its dropout draws as they were."""
        before = _flatten(self.module)
        self._vector.copy_(point)
        with torch.random.fork_rng(self._gpus):
            gradient = self._loss_gradient(descent, rows)
        self.load(before).train()
        return gradient

    def _gradient(self, value: torch.Tensor, keep_graph: bool = False) -> torch.Tensor:
        parts = torch.autograd.grad(
            value, self._parameters, retain_graph=keep_graph, materialize_grads=True
        )
        return torch.cat([part.reshape(-1) for part in parts])

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def _build(self, seed: int) -> nn.Module:
        reference, hidden = self.settings.factory, self.settings.hidden
        with self._repeatable(int(stream("initial", seed).integers(2**63))):
            if reference is None:
                encoder, head = nn.Linear(self.inputs, hidden), nn.Linear(hidden, CLASSES)
                return nn.Sequential(OrderedDict(encoder=encoder, relu=nn.ReLU(), head=head))
            factory = load_object(reference)
            try:
                module = factory(self.inputs, CLASSES).eval()
                shape = tuple(module(torch.zeros(3, self.inputs)).shape)
            except Exception as error:
                raise InputError(
                    f"model.factory: {reference}({self.inputs}, {CLASSES}) must return a "
                    f"torch.nn.Module that takes {self.inputs} inputs, but: {error!r}"
                ) from error
        if shape != (3, CLASSES):
            raise InputError(f"model.factory: {reference} must give {CLASSES} logits a row.")
        return module

    @contextmanager
    def _repeatable(self, seed: int) -> Iterator[None]:
        with torch.random.fork_rng(self._gpus), one_thread():
            torch.manual_seed(seed) if self._gpus else torch.default_generator.manual_seed(seed)
            yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on the thread count, so cores go to workers and each computes on one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _state(module: nn.Module) -> dict[str, torch.Tensor]:
    """Trainable tensors first, then frozen ones and buffers."""
    named = [*module.named_parameters(), *module.named_buffers()]
    return dict(sorted(named, key=lambda item: not item[1].requires_grad))


def _flatten(module: nn.Module) -> Array:
    return (
        torch.cat([t.detach().reshape(-1).float() for t in _state(module).values()]).cpu().numpy()
    )


def _role(name: str, tensor: torch.Tensor) -> Role:
    if not tensor.requires_grad:
        return "buffers"
    roles: dict[str, Role] = {"head": "head", "discriminator": "discriminator"}
    return roles.get(name.partition(".")[0], "encoder")
