"""Any `torch.nn.Module`, on a CPU or a GPU, driven from a flat array."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from fedfair.base.arrays import Array, stream
from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Schema
from fedfair.models import mlp
from fedfair.models.backends.building import build_module, look_up_tables
from fedfair.models.backends.determinism import deterministic, make_repeatable
from fedfair.models.backends.steps import one_thread
from fedfair.models.layout import Layout, Role, Tensor

SCORING_VALUES = 2**19  # input numbers in one batch of scoring, which bounds its memory


class Network:
    """One module on its device. `load` gives it a model's weights, and it then scores rows."""

    def __init__(self, settings: ModelSettings, schema: Schema, device: str = "cpu") -> None:
        self.settings, self.schema = settings, schema
        make_repeatable(device)
        self.device = torch.zeros(1, device=device).device
        self.gpus = [self.device] if self.device.type == "cuda" else []
        self._shape = schema.pixels.shape if schema.pixels else (schema.width,)
        self.scoring_rows = max(1, SCORING_VALUES // int(np.prod(self._shape)))
        self._initial: dict[int, Array] = {}
        self.module = self._build(seed=0).to(self.device)
        for layer in self.module.modules():
            if isinstance(layer, nn.RNNBase):
                _without_cudnn(layer)
        tensors = _state(self.module)
        self.parameters = [tensor for tensor in tensors.values() if tensor.requires_grad]
        self.layout = Layout(
            tuple(Tensor(name, tuple(t.shape), _role(name, t)) for name, t in tensors.items())
        )
        # Parameters become views of one vector, so that a step is one operation.
        self.vector = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.vector, self.parameters)
        self._has_buffers = len(self.parameters) < len(tensors)

    @property
    def vocabulary(self) -> int:
        """The most entries in any table that the module looks ids up in."""
        return max((table.num_embeddings for table in look_up_tables(self.module)), default=0)

    def initial(self, seed: int) -> Array:
        """Return the untrained model for that seed, as a flat array."""
        if (self.settings.factory, self.settings.kind, self.schema.pixels) == (
            None,
            "network",
            None,
        ):
            return mlp.initial(self.schema.width, self.settings.hidden, seed, self.schema.logits)
        if seed not in self._initial:
            self._initial[seed] = _flatten(self._build(seed))
        return self._initial[seed].copy()

    def logits(self, model: Array, inputs: Array) -> Array:
        """Return the model's outputs for encoded rows or decoded images, shaped (row, class)."""
        self.load(model)
        with torch.no_grad(), self.computing():
            parts = [self.module(self._floats(inputs[rows])) for rows in self.batches(inputs)]
        return torch.cat(parts).cpu().numpy()

    def margins(self, model: Array, features: Array, labels: Array) -> Array:
        """Return each row's margin under the model, scoring the rows in batches."""
        self.load(model)
        with torch.no_grad(), self.computing():
            parts = [
                self.margin_tensor(features[rows], labels[rows]) for rows in self.batches(features)
            ]
        return torch.cat(parts).cpu().numpy()

    def represent(self, features: Array) -> tuple[torch.Tensor | None, torch.Tensor]:
        """Run the loaded module, and return the input of its `head`, or None, and the logits."""
        seen: list[torch.Tensor] = []
        with ExitStack() as hooks:
            if head := self.head:
                hooks.enter_context(head.register_forward_pre_hook(lambda _, x: seen.extend(x)))
            logits = self.module(self.inputs(features))
        return seen[-1] if seen else None, logits

    def load(self, model: Array, training: bool = False) -> nn.Module:
        """Copy a flat model into the module, set its mode, and return the module."""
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
        """Copy the module's present weights and buffers out, as a flat model."""
        return _flatten(self.module) if self._has_buffers else self.vector.cpu().numpy().copy()

    def inputs(self, features: Array) -> torch.Tensor:
        """Turn features into the module's input. For images, load the pixels that they index."""
        images = self.schema.pixels
        return self._floats(self._images[features[:, 0].astype(np.intp)] if images else features)

    def batches(self, features: Array) -> Iterator[slice]:
        """Yield slices of the rows, each small enough to score at once. There is at least one."""
        starts = range(0, max(len(features), 1), self.scoring_rows)
        return (slice(start, start + self.scoring_rows) for start in starts)

    def losses(self, logits: torch.Tensor, targets: Array | torch.Tensor) -> torch.Tensor:
        """Each row's cross-entropy. One with no label, a target of -1, has none."""
        wanted = targets if isinstance(targets, torch.Tensor) else self.tensor(targets)
        if self.schema.classes:
            return nn.functional.cross_entropy(
                logits, wanted.long(), reduction="none", ignore_index=-1
            )
        margins = logits[:, 1] - logits[:, 0]
        return (nn.functional.softplus(margins) - wanted * margins) * (wanted >= 0)

    def margins_of(self, logits: torch.Tensor, labels: Array) -> torch.Tensor:
        """Turn logits shaped (..., row, class) into margins shaped (..., row)."""
        if not self.schema.classes:
            return logits[..., 1] - logits[..., 0]
        own = self.tensor(labels.clip(0)).long()[:, None].expand(*logits.shape[:-1], 1)
        return logits.gather(-1, own)[..., 0] - logits.scatter(-1, own, -torch.inf).amax(dim=-1)

    def aims(self, targets: Array, shares: Array) -> tuple[torch.Tensor, torch.Tensor]:
        """For `loss_slopes`: each row's wanted probabilities, and its share of the loss."""
        if classes := self.schema.classes:
            wanted = targets[..., None] == np.arange(len(classes))
        else:
            wanted = np.stack([1 - targets, targets], axis=-1)
        known = (shares * (targets >= 0))[..., None]
        return self.tensor(wanted.astype(np.float32)), self.tensor(known.astype(np.float32))

    def gradient(
        self,
        value: torch.Tensor,
        keep_graph: bool = False,
        extra: torch.Tensor | None = None,
        slopes: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Return the gradient of `value` in the trainable weights, and then in `extra`, flattened.

        `value` is one number, or else an array that is multiplied by `slopes` and summed.
        """
        wanted = self.parameters if extra is None else [*self.parameters, extra]
        parts = torch.autograd.grad(value, wanted, slopes, keep_graph, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    def tensor(self, array: Array) -> torch.Tensor:
        """Put an array on the device. A read-only one is copied, since tensors are writable."""
        return torch.from_numpy(array if array.flags.writeable else array.copy()).to(self.device)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Run a block so that its sums are the same each time. Run the module only in one."""
        with one_thread(), deterministic(self.device):
            yield

    @contextmanager
    def repeatable(self, seed: int) -> Iterator[None]:
        """Run a block as `computing` does and with that random seed, which is then restored."""
        with torch.random.fork_rng(self.gpus), self.computing():
            torch.default_generator.manual_seed(seed)
            if self.gpus:
                torch.cuda.manual_seed(seed)  # of this card alone
            yield

    def rehearse(self) -> None:
        """Take each kind of gradient that a run needs, on rows of zeros, to see if any fails.

        It may change the module's buffers, so `load` a model afterwards.
        """
        for training in (True, False):
            rows = torch.zeros(3, *self._shape, device=self.device)
            # Attributions need the gradient in the inputs, and images have none.
            explained = None if training or self.schema.pixels else rows.requires_grad_()
            with self.repeatable(0):
                logits = self.module.train(training)(rows.clone())
                loss = self.losses(logits, np.zeros(3, np.float32)).sum()
                self.gradient(loss, extra=explained).cpu()  # a GPU reports errors when waited for

    @cached_property
    def head(self) -> nn.Linear | None:
        """The last linear layer to run, if an encoder feeds it. It need not be declared last."""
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
            with torch.enable_grad(), self.computing():
                self.module.eval()(torch.zeros(3, *self._shape, device=self.device))
            self.module.train(training)
        return calls[-1][0] if calls and calls[-1][1] else None

    @cached_property
    def _images(self) -> Array:
        assert self.schema.images
        return np.load(self.schema.images.path, mmap_mode="r")

    def _floats(self, inputs: Array) -> torch.Tensor:
        return self.tensor(inputs) / 255 if inputs.dtype == np.uint8 else self.tensor(inputs)

    def margin_tensor(self, features: Array, labels: Array) -> torch.Tensor:
        """The margins under the weights that are loaded, with their graph."""
        return self.margins_of(self.module(self.inputs(features)), labels)

    def _build(self, seed: int) -> nn.Module:
        inputs = self._shape if len(self._shape) > 1 else self._shape[0]
        with self.repeatable(int(stream("initial", seed).integers(2**63))):
            return build_module(self.settings, inputs, self.schema.logits)


def _without_cudnn(layer: nn.RNNBase) -> None:
    """cuDNN has no gradient in eval mode, and would move the weights out of our flat vector."""
    forward = layer.forward

    def plainly(*given: Any, **named: Any) -> Any:
        enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
        try:
            return forward(*given, **named)
        finally:
            torch.backends.cudnn.enabled = enabled

    vars(layer).update(forward=plainly, flatten_parameters=lambda: None)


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
