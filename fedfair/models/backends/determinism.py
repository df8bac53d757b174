"""Make PyTorch give the same bits each time on a GPU, since a site may be asked twice."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from fedfair.errors import InputError
from fedfair.models.backends.repeatable_forms import RepeatableForms

REFUSAL = re.compile(r"(.+) does not have a deterministic implementation")  # as PyTorch words it


class NondeterministicError(InputError):
    """A network or a loss has an operation with no deterministic form on the device."""


@cache
def make_repeatable(name: str) -> None:
    """Have CUDA's libraries use fixed algorithms at full precision, if `name` is a CUDA device.

    This affects the whole process, and must come before its first product of matrices.
    """
    if name.startswith("cuda"):
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


@contextmanager
def deterministic(device: torch.device) -> Iterator[None]:
    """Run a block in which each operation on `device` is deterministic, or else is refused.

    It changes nothing on a CPU. PyTorch's settings are restored afterwards, so that the user's
    other code in this process may still use any operation.

    Raises:
        NondeterministicError: If PyTorch has no deterministic form of an operation on that device.
    """
    if device.type == "cpu":
        yield
        return
    with ExitStack() as stack:
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("error")
        # The fused kernels of attention may add up their gradients in any order.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if device.type == "cuda":  # so that "cuda" in the user's own code means this card
            stack.enter_context(torch.cuda.device(device))
        stack.enter_context(RepeatableForms())
        try:
            yield
        except RuntimeError as error:
            if not (found := REFUSAL.search(str(error))):
                raise
            raise NondeterministicError(
                f"model.device: PyTorch has no deterministic form of {found[1]}, so a run on "
                f"{device} could not be repeated. Replace that operation, or set model.device=cpu."
            ) from error
