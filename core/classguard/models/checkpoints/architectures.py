"""The architectures that a state dict can be loaded into: ours, torchvision's and timm's."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import torch
from torch import nn

from classguard.errors import InputError, blaming, suggestion
from classguard.frames import Frame, ImageSize, describe_size
from classguard.models import zoos
from classguard.models.checkpoints import builder_options
from classguard.models.checkpoints.custom_heads import (
    ACTIVATION,
    USUAL_ACTIVATIONS,
    HeadActivation,
    fit_head,
)
from classguard.models.checkpoints.fingerprints import aligned, known_architectures, recognise
from classguard.models.cifar_resnet import CifarResNet
from classguard.models.network import Network
from classguard.models.readings import USUAL_NORMALISATIONS
from classguard.models.settings import ArchOptions, Shortcut
from classguard.models.small_cnn import small_cnn
from classguard.models.weights import Weights, essential, load_weights, matched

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


def new_frame(arch: str, channels: int, size: ImageSize | None) -> Frame:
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
    return _built_for(frame.size, arch, classes, {})


def skeleton(arch: str, size: ImageSize = (32, 32), shortcut: Shortcut = "centred") -> nn.Module:
    """The architecture as published, with no trained weights."""
    if ":" in arch:
        return zoos.skeleton(arch, 1000, {})
    return untrained(arch, 10, Frame(3, size), shortcut)


def networks(
    arch: str, weights: Weights, options: ArchOptions | None, size: ImageSize | None
) -> list[Network]:
    """The candidate networks for `weights` in `arch`. `options` and `size` are the user's."""
    # Depthwise convolutions take one channel too, so any that takes three decides.
    channels = max({each.shape[1] for each in weights.values() if each.ndim == 4} & {1, 3} or {3})
    if ":" in arch:
        return _from_zoo(arch, weights, channels, options or {}, size)
    if options:
        raise InputError(f"{title(arch)} has no options; drop `arch_options`.")
    side = 32
    if arch == "small-cnn":  # its widest layer takes 32 channels at a quarter of the side
        widest = max(value.shape[-1] for value in weights.values() if value.ndim)
        side = 4 * math.isqrt(widest // 32)
    return [
        Network(
            title(arch),
            cache(partial(filled, arch, weights, (side, side), shortcut, {})),
            USUAL_NORMALISATIONS["ImageNet"],
            Frame(channels, (side, side)),
            guessed=("normalisation",),
            settled={"arch": arch} | ({"shortcut": shortcut} if arch in RESNET_DEPTHS else {}),
        )
        for shortcut in (SHORTCUTS if arch in RESNET_DEPTHS else SHORTCUTS[:1])
    ]


def _from_zoo(
    arch: str, weights: Weights, channels: int, given: ArchOptions, asked: ImageSize | None
) -> list[Network]:
    published = zoos.as_published(arch, nn.Identity)
    frame, usual = replace(published.frame, channels=channels), builder_options.usual_options(arch)
    inferred, size = _inferred_options(arch, weights, given, asked)
    if not _as_published(arch, weights):
        module = zoos.blueprint(arch, inferred)
        with torch.device("meta"):
            matched(module, _reshape(module, weights, "relu"), arch)
        if any(isinstance(layer, HeadActivation) for layer in module.modules()):
            usual = [each | {ACTIVATION: name} for name in USUAL_ACTIVATIONS for each in usual]
    if size not in (None, frame.size):
        frame = replace(frame, size=size, resize=None)
    fixed = size is not None or zoos.has_fixed_size(arch)
    choices = {repr(each | given): each | given for each in usual}
    return [
        replace(
            published,
            body=cache(partial(filled, arch, weights, asked or size, "centred", options)),
            frame=frame,
            guessed=("normalisation",) if fixed else ("normalisation", "size"),
            settled={"arch": arch} | ({"arch_options": options} if options else {}),
        )
        for options in choices.values()
    ]


def filled(
    arch: str, weights: Weights, size: ImageSize | None, shortcut: Shortcut, options: ArchOptions
) -> nn.Module:
    """The architecture with these weights, and with the `options` that they do not determine."""
    if ":" in arch:
        inferred, built_for = _inferred_options(arch, weights, options, size)
        module = _built_for(None if built_for else size, arch, 1000, inferred)
    else:
        module = skeleton(arch, size or (32, 32), shortcut)
    activation = str(options.get(ACTIVATION, "relu"))
    return load_weights(module, _reshape(module, weights, activation), arch)


def _as_published(arch: str, weights: Weights) -> bool:
    """Whether the fingerprint determines everything. It ignores position embeddings' length."""
    return not zoos.has_fixed_size(arch) and arch in recognise(weights)


def _inferred_options(
    arch: str, weights: Weights, given: ArchOptions, asked: ImageSize | None
) -> tuple[ArchOptions, ImageSize | None]:
    """The builder's options, and the image size if they hold one."""
    given = {name: value for name, value in given.items() if name != ACTIVATION}
    options = builder_options.auxiliary_heads(arch, weights) | given
    if not given and _as_published(arch, weights):
        return options, None
    with blaming(f"{arch} cannot be built", "check `arch_options`"):
        own = essential(zoos.blueprint(arch, options).state_dict())
        options = builder_options.pooling(arch, own, aligned(weights, own)) | options
        if stated := given.get("img_size", given.get("image_size")):
            sides = stated if isinstance(stated, tuple) else (int(stated),)
            return options, (sides[0], sides[-1])
        size = builder_options.built_size(arch, weights, options, asked)
    return options | (zoos.size_option(arch, size) if size else {}), size


def _built_for(size: ImageSize | None, arch: str, classes: int, options: ArchOptions) -> nn.Module:
    """As published, unless it must be built anew to take images of this size."""
    module = zoos.skeleton(arch, classes, options)
    if size is None or not zoos.has_fixed_size(arch) or size == zoos.published_size(arch):
        return module
    with suppress(Exception), torch.no_grad():
        module.eval()(torch.zeros(1, 3, *size))
        return module.train()
    with blaming(f"{arch} cannot be built for {describe_size(size)}", "check `size`"):
        return zoos.skeleton(arch, classes, options | zoos.size_option(arch, size))


def _reshape(module: nn.Module, weights: Weights, activation: str) -> Weights:
    """Give `module` what fine-tuning changes: its head, and its number of classes or of colours.

    Returns the weights as the module names them.
    """
    layers = [
        (n, each) for n, each in module.named_modules() if isinstance(each, nn.Linear | nn.Conv2d)
    ]
    classes = len(layers[-1][1].weight)
    weights = fit_head(module, aligned(weights, module.state_dict()), activation)
    for name, layer in layers:
        own, given = layer.weight.shape, weights.get(f"{name}.weight", layer.weight).shape
        new_head = own[0] == classes and own[1:] == given[1:]
        is_stem = layer is layers[0][1] or own[1] == 3
        new_stem = is_stem and (own[0], own[2:]) == (given[0], given[2:])
        if own != given and (new_head or new_stem):
            layer.weight = nn.Parameter(layer.weight.new_empty(given))
            if layer.bias is not None:
                layer.bias = nn.Parameter(layer.weight.new_empty(given[0]))
    return weights
