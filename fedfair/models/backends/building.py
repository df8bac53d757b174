"""Make the PyTorch module of a run, and check that it gives the logits that an audit needs."""

from typing import Any

import numpy as np
import torch
from torch import nn

from fedfair.base.registry import load_object
from fedfair.config.experiment import ModelSettings
from fedfair.errors import InputError
from fedfair.models import networks


def build_module(settings: ModelSettings, inputs: int | tuple[int, ...], classes: int) -> nn.Module:
    """The module that the settings name, for rows of `inputs` numbers or images of that shape."""
    reference = settings.factory
    if settings.kind == "logistic":
        return networks.logistic(inputs, classes).eval()
    if reference is None:
        return networks.default(inputs, classes, settings.hidden).eval()
    factory = load_object(reference)
    try:
        module = factory(inputs, classes, **settings.arguments).eval()
        for table in look_up_tables(module):
            table.register_forward_pre_hook(_as_ids)
        outputs = module(torch.zeros(3, *np.atleast_1d(inputs)))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model.factory: {reference}({inputs}, {classes}) must return a "
            f"torch.nn.Module that takes {inputs} inputs, but: {error!r}"
        ) from error
    if classes == 2 and outputs.shape in ((3,), (3, 1)):
        if _ends_in_sigmoid(outputs):
            raise InputError(f"model.factory: {reference} must give a logit. Remove its sigmoid.")
        module.register_forward_hook(_as_two_logits)
        return module
    if outputs.shape != (3, classes):
        count = classes if classes > 2 else "1 or 2"
        raise InputError(f"model.factory: {reference} must give {count} logits a row.")
    if outputs.min() >= 0 and outputs.sum(dim=1).allclose(torch.ones(3)):
        raise InputError(f"model.factory: {reference} must give logits. Remove its softmax.")
    return module


def look_up_tables(module: nn.Module) -> list[nn.Embedding | nn.EmbeddingBag]:
    """The layers in which the module looks ids up."""
    return [each for each in module.modules() if isinstance(each, nn.Embedding | nn.EmbeddingBag)]


def _as_ids(table: Any, given: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    ids = given[0].long()
    if ids.device.type != "cpu":
        # On a GPU an id beyond the table fails later, and so does all that follows it. On the CPU
        # it is an ordinary error, by which private training can leave out that one row.
        nn.functional.embedding(ids.cpu(), torch.zeros(1).expand(table.num_embeddings, 1))
    return ids, *given[1:]


def _as_two_logits(module: nn.Module, given: object, logit: torch.Tensor) -> torch.Tensor:
    return nn.functional.pad(logit.reshape(-1, 1), (1, 0))


def _ends_in_sigmoid(outputs: torch.Tensor) -> bool:
    step = outputs.grad_fn
    while step and step.name().startswith(("Squeeze", "View", "Select", "Reshape", "Slice")):
        step = step.next_functions[0][0]
    return bool(step and step.name().startswith("Sigmoid"))
