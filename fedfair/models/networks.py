"""The built-in PyTorch networks, which `model.factory` can name.

Each function takes `inputs`, which is the number of features or an image's (channels, height,
width), and the number of `classes`. It returns a module that gives one logit for each class.
"""

import math
from collections import OrderedDict
from typing import Self

import torch
from torch import nn

from fedfair.errors import InputError

Shape = tuple[int, ...]


def default(inputs: int | Shape, classes: int, hidden: int) -> nn.Module:
    """The network that a run has unless it names another: one hidden layer, or `cnn` for images."""
    if isinstance(inputs, tuple):
        return cnn(inputs, classes, hidden)
    encoder, head = nn.Linear(inputs, hidden), nn.Linear(hidden, classes)
    return nn.Sequential(OrderedDict(encoder=encoder, relu=nn.ReLU(), head=head))


def logistic(inputs: int | Shape, classes: int) -> nn.Module:
    """Logistic regression, as one linear layer whose weights start at 0."""
    head = nn.Linear(math.prod(inputs) if isinstance(inputs, tuple) else inputs, classes)
    for tensor in head.parameters():
        nn.init.zeros_(tensor)
    return nn.Sequential(OrderedDict(flatten=nn.Flatten(), head=head))


def cnn(inputs: Shape, classes: int, channels: int = 32) -> nn.Module:
    """The CelebA network of Chang and Shokri (2023): one convolution, then a linear layer."""
    depth, height, width = inputs
    convolution = nn.Conv2d(depth, channels, 3, padding="same")
    layers = convolution, nn.BatchNorm2d(channels), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return _encoder_and_head(layers, channels * (height // 2) * (width // 2), classes)


def bottleneck(inputs: int, classes: int, hidden: int = 64, width: int = 4) -> nn.Module:
    """A narrow, bounded representation, in which an adversary has little to search."""
    layers = nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, width), nn.Tanh()
    return _encoder_and_head(layers, width, classes)


def projection(inputs: int, classes: int, width: int = 64) -> nn.Module:
    """A small network for a frozen backbone's features: one normalised layer, then the head."""
    layers = _standardise(inputs), nn.Linear(inputs, width), _standardise(width)
    return _encoder_and_head(layers, width, classes)


def convnet(inputs: Shape, classes: int, width: int = 64) -> nn.Module:
    """Two strided convolutions, with no batch statistics, which would differ between parties."""
    return _strided(_Normalise((0.5,), (0.25,)), inputs, classes, width)


def digits(inputs: Shape, classes: int, width: int = 64) -> nn.Module:
    """Like `convnet`, but each image is standardised by itself, so that brightness is ignored."""
    return _strided(_standardise(*inputs), inputs, classes, width)


def pretrained(
    inputs: Shape, classes: int, name: str = "efficientnet_b0.ra_in1k", frozen_norms: bool = True
) -> nn.Module:
    """A timm network with its ImageNet weights, from Hugging Face, under a new head."""
    encoder, width = backbone(name)
    network = _encoder_and_head(tuple(encoder), width, classes)
    return FrozenNorms(OrderedDict(network.named_children())) if frozen_norms else network


class FrozenNorms(nn.Sequential):
    """A network whose BatchNorm layers keep the statistics that they came with.

    Otherwise each party trains on inputs that are centred on its own mix of classes and cameras,
    and the mean of their statistics suits none of them.
    """

    def train(self, mode: bool = True) -> Self:
        """Set the mode of every layer but BatchNorm, which stays in evaluation mode."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.eval()
        return self


def backbone(name: str) -> tuple[nn.Sequential, int]:
    """A pretrained timm network that takes pixels from 0 to 1, and the width of its features."""
    try:
        import timm
    except ImportError as error:
        raise InputError(
            "Pretrained networks need the vision extra: pip install '.[vision]'."
        ) from error
    # A transformer is built for one size of image, unless it is told otherwise.
    sizes = (
        {"dynamic_img_size": True, "dynamic_img_pad": True}
        if name.startswith(("vit_", "deit"))
        else {}
    )
    try:
        network = timm.create_model(name, pretrained=True, num_classes=0, **sizes)
    except Exception as error:
        raise InputError(f"Cannot get the pretrained network '{name}': {error}") from error
    trained_on = network.pretrained_cfg
    encoder = nn.Sequential(_Normalise(trained_on["mean"], trained_on["std"]), network)
    return encoder, network.head_hidden_size


class _Normalise(nn.Module):
    def __init__(self, mean: tuple[float, ...], deviation: tuple[float, ...]) -> None:
        super().__init__()
        self._mean, self._deviation = mean, deviation

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        mean, deviation = pixels.new_tensor([self._mean, self._deviation])[..., None, None]
        return (pixels - mean) / deviation


def _strided(first: nn.Module, inputs: Shape, classes: int, width: int) -> nn.Module:
    depth, height, breadth = inputs
    layers = (
        first,
        *(nn.Conv2d(depth, 16, 5, stride=2, padding=2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU()),
        nn.Flatten(),
        nn.Linear(32 * -(-height // 4) * -(-breadth // 4), width),
        _standardise(width),
    )
    return _encoder_and_head(layers, width, classes)


def _standardise(*shape: int) -> nn.Module:
    return nn.LayerNorm(list(shape), elementwise_affine=False)


def _encoder_and_head(layers: tuple[nn.Module, ...], width: int, classes: int) -> nn.Module:
    return nn.Sequential(
        OrderedDict(encoder=nn.Sequential(*layers), head=nn.Linear(width, classes))
    )
