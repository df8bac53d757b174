"""Where PyTorch computes. The choice is made once, and tried before anything rests on it."""

from typing import NamedTuple

from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.models.backends.determinism import make_repeatable
from fedfair.models.backends.select import is_compiled


class Device(NamedTuple):
    """A device, by PyTorch's name for it, with a sentence that tells the user why it was chosen."""

    name: str = "cpu"
    said: str = ""  # a sentence on the choice, if there was one


def choose_device(settings: ModelSettings, schema: Schema) -> Device:
    """Choose the CPU or a GPU by `model.device`, and test a GPU with a small product.

    A compiled model always gets the CPU, without importing PyTorch.

    Raises:
        InputError: If the device that the user named cannot be used.
    """
    if is_compiled(settings, schema) or settings.device == "cpu":
        return Device()
    import torch

    automatic = settings.device == "auto"
    if automatic and not torch.cuda.is_available():
        return Device("cpu", "PyTorch trains on the CPU, since it finds no GPU.")
    name = "cuda" if automatic else settings.device
    try:
        _try(name)
    except (AssertionError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        cause = "a GPU is called cuda" if cause.startswith("Expected one of") else cause
        if automatic:
            return Device("cpu", f"PyTorch trains on the CPU, since it cannot use the GPU: {cause}")
        raise InputError(
            f"model.device: cannot use '{name}': {cause.rstrip('.')}. Set it to cpu, or to auto."
        ) from error
    return Device(name, f"PyTorch trains on {name}.")


def _try(name: str) -> None:
    """A card that this build of torch has no kernels for takes tensors, and fails only here."""
    import torch

    make_repeatable(name)
    square = torch.ones(2, 2, device=name)
    (square @ square).relu().sum().item()
