"""The architectures that a state dict can be loaded into: ours, torchvision's and timm's."""

import math
import re
from dataclasses import replace
from functools import cache, partial

from torch import nn

from classguard.errors import InputError, suggestion
from classguard.frames import Frame, Size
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


def is_known(arch: str) -> bool:
    """A timm name may end in the tag of its weights."""
    return re.sub(r"\.[\w-]+$", "", arch) in known_architectures()


def title(arch: str) -> str:
    if arch in RESNET_DEPTHS:
        return f"ResNet-{RESNET_DEPTHS[arch]}"
    return "Small CNN" if arch == "small-cnn" else arch.partition(":")[2]


def new_frame(arch: str, channels: int, size: Size | None) -> Frame:
    """The input of a model that is yet to be trained. Without a `size`, images are cropped."""
    if ":" not in arch:
        return Frame(channels, size or (32, 32), None if size else "crop")
    published = zoos.as_published(arch, nn.Identity).frame
    return published if size in (None, published.size) else Frame(3, size)


def untrained(arch: str, classes: int, frame: Frame, shortcut: Shortcut) -> nn.Module:
    channels = frame.channels or 3
    if arch in RESNET_DEPTHS:
        return CifarResNet(RESNET_DEPTHS[arch], classes, channels, shortcut)
    if arch == "small-cnn":
        return small_cnn(classes, channels, frame.size or (32, 32))
    return zoos.skeleton(arch, classes)


def skeleton(arch: str, size: Size = (32, 32), shortcut: Shortcut = "centred") -> nn.Module:
    """The architecture as published, with no trained weights."""
    return untrained(arch, 1000 if ":" in arch else 10, Frame(3, size), shortcut)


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
        title(arch),
        cache(partial(filled, arch, weights, (side, side))),
        USUAL_NORMALISATIONS["ImageNet"],
        Frame(channels, (side, side)),
        guessed=("normalisation",),
        settled={"arch": arch},
    )
    if arch in RESNET_DEPTHS:
        return [
            replace(
                usual,
                body=cache(partial(filled, arch, weights, (side, side), shortcut)),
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


def filled(arch: str, weights: Weights, size: Size, shortcut: Shortcut = "centred") -> nn.Module:
    module = skeleton(arch, size, shortcut)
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
