"""Any `torch.nn.Module`, on a CPU or a GPU, driven from a flat array."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from fedfair.arrays import Array, stream
from fedfair.config import Model
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.models import mlp, networks
from fedfair.models.backend import Comparer, Descent
from fedfair.models.layout import Layout, Role, Tensor
from fedfair.plugins import load_object

SCORING_VALUES = 2**19  # input numbers in one batch of scoring, which bounds its memory


class TorchBackend:
    def __init__(self, settings: Model, schema: Schema) -> None:
        self.settings, self._schema = settings, schema
        self.device = _device(settings.device)
        self._gpus = [self.device] if self.device.type == "cuda" else []
        self._shape = schema.images.shape if schema.images else (schema.width,)
        self.scoring_rows = max(1, SCORING_VALUES // int(np.prod(self._shape)))
        self._initial: dict[int, Array] = {}
        self.module = self._build(seed=0).to(self.device)
        tensors = _state(self.module)
        self.parameters = [tensor for tensor in tensors.values() if tensor.requires_grad]
        self.layout = Layout(
            tuple(Tensor(name, tuple(t.shape), _role(name, t)) for name, t in tensors.items())
        )
        # Parameters become views of one vector, so that a step is one operation.
        self.vector = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.vector, self.parameters)
        self._has_buffers = len(self.parameters) < len(tensors)

    def initial(self, seed: int) -> Array:
        if self.settings.factory is None and not self._schema.images:
            return mlp.initial(self._schema.width, self.settings.hidden, seed, self._schema.logits)
        if seed not in self._initial:
            self._initial[seed] = _flatten(self._build(seed))
        return self._initial[seed].copy()

    def train(self, model: Array, descent: Descent) -> Array:
        self.load(model, training=True)
        anchor, control = self._trainable(descent.anchor), self._trainable(descent.control)
        correction = self._trainable(descent.correction)
        with self.repeatable(descent.noise_seed):
            for start, stop in pairwise(descent.bounds):
                rows, drift = descent.order[start:stop], None
                if descent.control_weight:
                    drift = control - self._loss_gradient_at(anchor, descent, rows)
                gradient = self._loss_gradient(descent, rows)
                if drift is not None:
                    gradient += descent.control_weight * drift
                if descent.proximal:
                    gradient += descent.proximal * (self.vector - anchor)
                step = clipped(gradient, descent.clip_norm).add_(correction)
                self.vector.sub_(step, alpha=descent.learning_rate)
        return self.weights()

    def logits(self, model: Array, inputs: Array) -> Array:
        self.load(model)
        with torch.no_grad(), one_thread():
            parts = [self.module(self._floats(inputs[rows])) for rows in self.batches(inputs)]
        return torch.cat(parts).cpu().numpy()

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        self.load(model)
        with torch.no_grad(), one_thread():
            parts = [self._margin(features[rows], labels[rows]) for rows in self.batches(features)]
        return torch.cat(parts).cpu().numpy()

    def comparer(self, model: Array, variants: Array) -> Comparer:
        def compare(features: Array, labels: Array) -> tuple[Array, Array, Array]:
            margins = self.margins(model, features, labels)
            decisions = np.stack([self.margins(each, features, labels) > 0 for each in variants])
            variant, row = np.nonzero(decisions != (margins > 0))
            return margins, variant, row

        return compare

    def margin_gradients(
        self, model: Array, features: Array, labels: Array, slopes: Array
    ) -> Array:
        self.load(model)
        gradients = np.zeros((len(slopes), len(model)), np.float32)
        with one_thread():
            for rows in self.batches(features):
                margins = self._margin(features[rows], labels[rows])
                for gradient, slope in zip(gradients, slopes[:, rows], strict=True):
                    if slope.any():
                        part = self.gradient(margins @ self.tensor(slope), keep_graph=True)
                        gradient[: len(part)] += part.cpu().numpy()
        return gradients

    def loss_gradient(self, model: Array, features: Array, labels: Array) -> Array:
        self.load(model)
        gradient = np.zeros(len(model), np.float32)
        with one_thread():
            for rows in self.batches(features):
                losses = self.losses(self.module(self.inputs(features[rows])), labels[rows])
                part = self.gradient(losses.sum() / len(features))
                gradient[: len(part)] += part.cpu().numpy()
        return gradient

    def load(self, model: Array, training: bool = False) -> nn.Module:
        """The module, holding these weights."""
        flat = self.tensor(model)
        self.vector.copy_(flat[: len(self.vector)])
        if self._has_buffers:
            # Looked up anew, since a module may replace a buffer rather than update it.
            state = _state(self.module)
            for tensor, span in self.layout.spans():
                if tensor.role == "buffers":
                    state[tensor.name].copy_(flat[span].reshape(tensor.shape))
        return self.module if self.module.training == training else self.module.train(training)

    def weights(self) -> Array:
        return _flatten(self.module) if self._has_buffers else self.vector.cpu().numpy().copy()

    def inputs(self, features: Array) -> torch.Tensor:
        """What the module is fed. An image's one feature is its place in the cache."""
        images = self._schema.images
        return self._floats(self._images[features[:, 0].astype(np.intp)] if images else features)

    def batches(self, features: Array) -> Iterator[slice]:
        starts = range(0, max(len(features), 1), self.scoring_rows)
        return (slice(start, start + self.scoring_rows) for start in starts)

    def losses(self, logits: torch.Tensor, targets: Array) -> torch.Tensor:
        """Each row's cross-entropy. One with no label, a target of -1, has none."""
        wanted = self.tensor(targets)
        if self._schema.classes:
            return nn.functional.cross_entropy(
                logits, wanted.long(), reduction="none", ignore_index=-1
            )
        margins = logits[:, 1] - logits[:, 0]
        return (nn.functional.softplus(margins) - wanted * margins) * (wanted >= 0)

    def gradient(self, value: torch.Tensor, keep_graph: bool = False) -> torch.Tensor:
        parts = torch.autograd.grad(
            value, self.parameters, retain_graph=keep_graph, materialize_grads=True
        )
        return torch.cat([part.reshape(-1) for part in parts])

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    @contextmanager
    def repeatable(self, seed: int) -> Iterator[None]:
        with torch.random.fork_rng(self._gpus), one_thread():
            torch.manual_seed(seed) if self._gpus else torch.default_generator.manual_seed(seed)
            yield

    @cached_property
    def head(self) -> nn.Linear:
        """The last linear layer to run, which need not be the last that the module declares."""
        calls: list[tuple[nn.Linear, bool]] = []
        with ExitStack() as hooks:
            for layer in self.module.modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(
                        layer.register_forward_pre_hook(
                            lambda own, given: calls.append((own, given[0].requires_grad))
                        )
                    )
            training = self.module.training
            with torch.enable_grad():
                self.module.eval()(torch.zeros(3, *self._shape, device=self.device))
            self.module.train(training)
        if not calls or not calls[-1][1]:
            raise ValueError("the network needs an encoder, and then a linear layer as its head.")
        return calls[-1][0]

    @cached_property
    def _images(self) -> Array:
        assert self._schema.images
        return np.load(self._schema.images.path, mmap_mode="r")

    def _floats(self, inputs: Array) -> torch.Tensor:
        return self.tensor(inputs) / 255 if inputs.dtype == np.uint8 else self.tensor(inputs)

    def _margin(self, features: Array, labels: Array) -> torch.Tensor:
        logits = self.module(self.inputs(features))
        if not self._schema.classes:
            return logits[:, 1] - logits[:, 0]
        own = self.tensor(labels.clip(0)).long()[:, None]
        return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(dim=1)

    def _trainable(self, model: Array) -> torch.Tensor:
        return self.tensor(model[: len(self.vector)])

    def _loss_gradient(self, descent: Descent, rows: Array) -> torch.Tensor:
        losses = self.losses(
            self.module(self.inputs(descent.features[rows])), descent.targets[rows]
        )
        return self.gradient(losses @ self.tensor(descent.row_weights[rows] / len(rows)))

    def _loss_gradient_at(self, point: torch.Tensor, descent: Descent, rows: Array) -> torch.Tensor:
        """At other weights, leaving the module, its buffers and its dropout draws as they were."""
        before = self.weights()
        self.vector.copy_(point)
        with torch.random.fork_rng(self._gpus):
            gradient = self._loss_gradient(descent, rows)
        self.load(before, training=True)
        return gradient

    def _build(self, seed: int) -> nn.Module:
        reference, classes = self.settings.factory, self._schema.logits
        inputs = self._shape if len(self._shape) > 1 else self._shape[0]
        with self.repeatable(int(stream("initial", seed).integers(2**63))):
            if reference is None:
                return networks.default(inputs, classes, self.settings.hidden).eval()
            factory = load_object(reference)
            try:
                module = factory(inputs, classes, **self.settings.arguments).eval()
                outputs = module(torch.zeros(3, *self._shape)).detach()
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"model.factory: {reference}({inputs}, {classes}) must return a "
                    f"torch.nn.Module that takes {inputs} inputs, but: {error!r}"
                ) from error
        if outputs.shape != (3, classes):
            raise InputError(f"model.factory: {reference} must give {classes} logits a row.")
        if outputs.min() >= 0 and outputs.sum(dim=1).allclose(torch.ones(3)):
            raise InputError(f"model.factory: {reference} must give logits. Remove its softmax.")
        return module


def clipped(gradient: torch.Tensor, norm: float) -> torch.Tensor:
    return gradient.mul_((norm / (gradient.norm() + 1e-6)).clamp(max=1))


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on the thread count, so cores go to workers and each computes on one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"model.device: cannot use '{name}': {error}") from error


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
    return "head" if name.startswith("head.") else "encoder"
