"""Steps of SGD and Adam on flat tensors. They replace `torch.optim`, which is slow to import."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fedfair.models.base import ADAM, TrainingPlan


class Steps:
    """An optimiser's state, for one model's weights or for several models as rows."""

    def __init__(self, weights: torch.Tensor, plan: TrainingPlan) -> None:
        self._plan, self._count = plan, 0
        kept = 2 if plan.adam else int(plan.momentum > 0)
        self._moments = weights.new_zeros(kept, *weights.shape)

    def take(self, weights: torch.Tensor, gradient: torch.Tensor) -> None:
        """Take one step, in place. `gradient` may be overwritten.

        `weights` may be only the first rows, once the other models have taken all their steps.
        """
        plan = self._plan
        moments = self._moments[:, : len(weights)] if len(self._moments) else self._moments
        self._count += 1
        if plan.weight_decay:
            gradient = gradient.add_(weights, alpha=plan.weight_decay)
        if plan.adam:
            first = moments[0].lerp_(gradient, 1 - ADAM[0]) / (1 - ADAM[0] ** self._count)
            second = moments[1].lerp_(gradient**2, 1 - ADAM[1]) / (1 - ADAM[1] ** self._count)
            gradient = first / second.sqrt_().add_(ADAM[2])
        elif plan.momentum:
            gradient = moments[0].mul_(plan.momentum).add_(gradient)
        weights.sub_(gradient, alpha=plan.learning_rate)


def loss_slopes(logits: torch.Tensor, wanted: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """The cross-entropy's gradient in the logits. Autograd takes as long on it as on a network."""
    return logits.detach().softmax(dim=-1).sub_(wanted).mul_(shares)


def clipped(gradient: torch.Tensor, norm: float) -> torch.Tensor:
    """Scale each gradient down, in place, to a length of at most `norm` along the last axis."""
    if norm == math.inf:
        return gradient
    length = torch.linalg.vector_norm(gradient, dim=-1, keepdim=True)
    return gradient.div_(length.add_(1e-6).div_(norm).clamp_(min=1))


@contextmanager
def one_thread() -> Iterator[None]:
    """Run a block with PyTorch on one thread, since its sums depend on the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
