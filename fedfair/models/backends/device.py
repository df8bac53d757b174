"""Where PyTorch computes. The choice is made once, and tried before anything rests on it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fedfair.base.processes import usable_cores
from fedfair.config.experiment import ModelSettings
from fedfair.data.schema import Schema
from fedfair.errors import InputError
from fedfair.models.backends.select import is_compiled

# Each process on a card has a CUDA context, with memory of its own, and the contexts take turns.
# A second process uses the card while the first is busy in Python.
WORKERS_PER_CARD = 2


class Device(NamedTuple):
    """A device, by PyTorch's name for it, with a sentence that tells the user why it was chosen."""

    name: str = "cpu"
    said: str = ""  # a sentence on the choice, if there was one

    @property
    def workers(self) -> int:
        """How many processes share a run's work, unless the user gives a number."""
        cards = len(cards_of(self.name))
        return min(usable_cores(), WORKERS_PER_CARD * cards) if cards else usable_cores()


def choose_device(settings: ModelSettings, schema: Schema) -> Device:
    """Choose the CPU or a GPU by `model.device`, and try the network's gradients on a GPU.

    A compiled model always gets the CPU, without importing PyTorch.

    Raises:
        InputError: If the device that the user named cannot be used, or if the network has an
            operation that is not deterministic on the GPU.
    """
    if is_compiled(settings, schema):
        return Device()
    return working_device(settings.device, partial(_rehearse, settings, schema))


def left_to_clients(settings: ModelSettings, schema: Schema) -> Device:
    """Leave the choice to each of Ray's clients, which sees only the GPUs that it was given.

    Raises:
        InputError: If the settings name one card, which Ray cannot be asked for.
    """
    if is_compiled(settings, schema) or settings.device == "cpu":
        return Device()
    if card := settings.device.partition("cuda:")[2]:
        raise InputError(
            f"model.device cannot be {settings.device} on Ray, which chooses each client's card "
            "and calls it cuda:0. Set model.device=cuda. To use only that card, set "
            f"CUDA_VISIBLE_DEVICES={card} where Ray starts."
        )
    return Device("auto")


def working_device(asked: str, trial: Callable[[str], object], does: str = "trains") -> Device:
    """Return the device that was `asked` for, once `trial` has run on it.

    For `auto` that is a GPU, or the CPU if there is none or the trial fails. `does` is the verb of
    the sentence on the choice.

    Raises:
        InputError: If the trial fails on a device that the user named.
    """
    if asked == "cpu":
        return Device()
    import torch

    automatic = asked == "auto"
    if automatic and not torch.cuda.is_available():
        return Device("cpu", f"PyTorch {does} on the CPU, since it finds no GPU.")
    name = "cuda" if automatic else asked
    try:
        _try(name)
        trial(name)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0]
        cause = "a GPU is called cuda" if cause.startswith("Expected one of") else cause
        if automatic:
            return Device("cpu", f"PyTorch {does} on the CPU, since it cannot use the GPU: {cause}")
        raise InputError(
            f"model.device: cannot use '{name}': {cause.rstrip('.')}. Set it to cpu, or to auto."
        ) from error
    return Device(name, f"PyTorch {does} on {name}.")


def cards_of(name: str) -> list[str]:
    """List the CUDA cards among which workers are dealt, with this process's own first.

    Plain `cuda` stands for every card of the same model as that one. Another model would round
    otherwise, and results would depend on which worker took which job.
    """
    if name != "cuda":
        return [name] if name.startswith("cuda") else []
    from torch import cuda

    own = cuda.current_device()
    others = (at for at in range(cuda.device_count()) if at != own)
    alike = (at for at in others if cuda.get_device_name(at) == cuda.get_device_name(own))
    return [f"cuda:{at}" for at in (own, *alike)]


def use_card(card: str) -> None:
    """Make `cuda` mean that card in this process, and try it.

    Raises:
        InputError: If it cannot be used, as when another program has filled its memory.
    """
    import torch

    try:
        _try(card)
        torch.cuda.set_device(card)
    except (AssertionError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"model.device: a worker cannot use '{card}': {cause}. Name the cards to use in "
            "CUDA_VISIBLE_DEVICES, or one card in model.device."
        ) from error


def _try(name: str) -> None:
    """A card that this build of torch has no kernels for takes tensors, and fails only here."""
    import torch

    from fedfair.models.backends.determinism import make_repeatable

    make_repeatable(name)
    square = torch.ones(2, 2, device=name)
    (square @ square).relu().sum().item()


def _rehearse(settings: ModelSettings, schema: Schema, name: str) -> None:
    from fedfair.models.backends.network import Network

    Network(settings, schema, name).rehearse()
