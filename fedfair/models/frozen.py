"""A pretrained network whose frozen features stand in for an image's pixels."""

from functools import cached_property
from typing import Any

from fedfair.base.arrays import Array

SHORT_NAMES = {"dinov2-small": "vit_small_patch14_dinov2.lvd142m"}


class Frozen:
    """A pretrained timm network, by name, that turns images into features and is never trained.

    PyTorch is imported on first use, since the features are often cached.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def features(self, pixels: Array) -> Array:
        """Turn bytes shaped (image, 3, height, width) into features shaped (image, feature)."""
        import torch

        return self._network(torch.from_numpy(pixels) / 255).numpy()

    @cached_property
    def _network(self) -> Any:
        from fedfair.models.networks import backbone

        return backbone(SHORT_NAMES.get(self.name, self.name))[0].eval().requires_grad_(False)
