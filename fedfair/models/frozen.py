"""A pretrained network whose frozen features stand in for an image's pixels."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

from fedfair.base.arrays import Array
from fedfair.models.backends.device import working_device

LOG = logging.getLogger(__name__)
SHORT_NAMES = {"dinov2-small": "vit_small_patch14_dinov2.lvd142m"}

_asked = ContextVar("device", default="cpu")


@contextmanager
def features_on(device: str) -> Iterator[None]:
    """Have each `Frozen` that is made in the block use that value of `model.device`.

    The readers of images, which make them, are given only the `data` settings.
    """
    token = _asked.set(device)
    try:
        yield
    finally:
        _asked.reset(token)


class Frozen:
    """A pretrained timm network, by name, that turns images into features and is never trained.

    It runs on the CPU, unless it is made under `features_on`. PyTorch is imported on first use,
    since the features are often cached.
    """

    def __init__(self, name: str) -> None:
        self.name, self._asked = name, _asked.get()
        self._device: str | None = None  # until the first images have been tried

    def features(self, pixels: Array) -> Array:
        """Turn bytes shaped (image, 3, height, width) into features shaped (image, feature)."""
        if self._device is None:
            trial = partial(self._features, pixels)
            self._device, said = working_device(self._asked, trial, "computes the images' features")
            if said:
                LOG.info(said)
        return self._features(pixels, self._device)

    def _features(self, pixels: Array, device: str) -> Array:
        import torch

        from fedfair.models.backends.determinism import deterministic

        network = self._network.to(device)
        with deterministic(torch.device(device)):
            return network(torch.from_numpy(pixels).to(device) / 255).cpu().numpy()

    @cached_property
    def _network(self) -> Any:
        from fedfair.models.networks import backbone

        return backbone(SHORT_NAMES.get(self.name, self.name))[0].eval().requires_grad_(False)
