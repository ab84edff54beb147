"""The architectures that a state dict can be loaded into: ours, torchvision's and timm's."""

import math
from dataclasses import replace
from functools import cache, partial

from torch import nn

from classguard.errors import InputError, suggestion
from classguard.frames import Frame
from classguard.models import zoos
from classguard.models.cifar_resnet import CifarResNet
from classguard.models.fingerprints import aligned, known_architectures
from classguard.models.network import Network
from classguard.models.readings import USUAL_NORMALISATIONS
from classguard.models.settings import Shortcut
from classguard.models.small_cnn import small_cnn
from classguard.models.weights import Weights, load_weights

RESNET_DEPTHS = {f"resnet{depth}": depth for depth in range(20, 111, 6) if depth != 50}
SHORTCUTS: tuple[Shortcut, ...] = ("centred", "trailing")


def full_name(arch: str) -> str:
    """A bare name is ours, else torchvision's, else timm's."""
    known = known_architectures()
    for name in (arch, f"torchvision:{arch}", f"timm:{arch}"):
        if name in known:
            return name
    raise InputError(f"There is no architecture '{arch}'; {suggestion(arch, known)}")


def skeleton(arch: str, side: int = 32, shortcut: Shortcut = "centred") -> nn.Module:
    """The architecture as published, with no trained weights."""
    if arch in RESNET_DEPTHS:
        return CifarResNet(RESNET_DEPTHS[arch], shortcut=shortcut)
    if arch == "small-cnn":
        return small_cnn(10, 3, (side, side))
    return zoos.skeleton(arch)


def networks(arch: str, weights: Weights) -> list[Network]:
    """What `weights` are, if they are of this architecture."""
    # Depthwise convolutions take one channel too, so any that takes three decides.
    channels = max(
        {value.shape[1] for value in weights.values() if value.ndim == 4} & {1, 3} or {3}
    )
    side = 32
    if arch == "small-cnn":  # its widest layer takes 32 channels at a quarter of the side
        side = 4 * math.isqrt(
            max(value.shape[-1] for value in weights.values() if value.ndim) // 32
        )
    usual = Network(
        "Small CNN" if arch == "small-cnn" else f"ResNet-{RESNET_DEPTHS.get(arch)}",
        cache(partial(_filled, arch, weights, side)),
        USUAL_NORMALISATIONS["ImageNet"],
        Frame(channels, (side, side)),
        guessed=("normalisation",),
        settled={"arch": arch},
    )
    if arch in RESNET_DEPTHS:
        return [
            replace(
                usual,
                body=cache(partial(_filled, arch, weights, side, shortcut)),
                settled={"arch": arch, "shortcut": shortcut},
            )
            for shortcut in SHORTCUTS
        ]
    if arch == "small-cnn":
        return [usual]
    published = zoos.as_published(arch, usual.body)
    frame = replace(published.frame, channels=channels)
    return [
        replace(published, frame=frame, guessed=("normalisation", "size"), settled=usual.settled)
    ]


def _filled(arch: str, weights: Weights, side: int, shortcut: Shortcut = "centred") -> nn.Module:
    module = skeleton(arch, side, shortcut)
    weights = aligned(weights, module.state_dict())
    layers = [
        (n, each) for n, each in module.named_modules() if isinstance(each, nn.Linear | nn.Conv2d)
    ]
    classes = len(layers[-1][1].weight)
    for name, layer in layers:  # fine-tuning changes the number of classes, or of colours
        own, given = layer.weight.shape, weights.get(f"{name}.weight", layer.weight).shape
        new_head = own[0] == classes and own[1:] == given[1:]
        new_stem = layer is layers[0][1] and (own[0], own[2:]) == (given[0], given[2:])
        if own != given and (new_head or new_stem):
            layer.weight = nn.Parameter(layer.weight.new_empty(given))
            if layer.bias is not None:
                layer.bias = nn.Parameter(layer.weight.new_empty(given[0]))
    return load_weights(module, weights, arch)
