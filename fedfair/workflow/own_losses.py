"""Try each method's own loss on the GPU, so that a run does not stop at it hours later."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from fedfair.errors import InputError
from fedfair.methods.local_rule import LocalRule
from fedfair.methods.part import overrides
from fedfair.protocol.jobs import Job
from fedfair.protocol.messages import Objective
from fedfair.workflow.parts import Parts

if TYPE_CHECKING:
    from fedfair.models.backends.batch import Batch

LOG = logging.getLogger(__name__)


def try_own_losses(parts: Parts, device: str) -> None:
    """Take one gradient of each method's own loss on that device, with rows of zeros.

    A loss that fails for another reason is let through, since it may need real rows, or what its
    strategy will send. Nothing is tried on the CPU, or if the choice is left to Ray's clients.

    Raises:
        InputError: If a loss has an operation that is not deterministic on the device.
    """
    if device in ("cpu", "auto"):
        return
    from fedfair.models.backends.determinism import NondeterministicError
    from fedfair.models.backends.pytorch import TorchBackend

    backend = None
    for name in parts.experiment.variants:
        if not overrides(rule := parts.method(Job(0, name)).local, LocalRule, "loss"):
            continue
        backend = backend or TorchBackend(parts.experiment.model, parts.study.schema, device)
        try:
            backend.rehearse_loss(partial(_loss, rule))
        except NondeterministicError as error:
            raise InputError(f"{name}: {error}") from error
        except Exception as error:
            LOG.debug("The loss of %s could not be tried before the run: %r", name, error)


def _loss(rule: LocalRule, batch: "Batch") -> object:
    return rule.loss(batch, Objective())
