"""The networks that a checkpoint may hold."""

import re
from pathlib import Path

from classguard.errors import InputError, suggestion
from classguard.frames import Frame
from classguard.models.card import ModelCard
from classguard.models.cifar_resnet import CifarResNet
from classguard.models.network import UNNORMALISED, Network, Normalisation
from classguard.models.settings import ModelSettings, Shortcut
from classguard.models.small_cnn import small_cnn
from classguard.models.weights import Weights, load_weights, read_checkpoint

RESNET_DEPTHS = {f"resnet{depth}": depth for depth in range(20, 111, 6)}
SHORTCUTS: tuple[Shortcut, ...] = ("centred", "trailing")

# In order of preference: where two fit the data alike, the earlier one is taken.
USUAL_NORMALISATIONS: dict[str, Normalisation] = {
    "ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "no": UNNORMALISED,
    "CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)),
    "narrow CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.201)),
    "±1": ((0.5,), (0.5,)),
}


def checkpoint_networks(path: Path, settings: ModelSettings) -> list[Network]:
    weights, card = read_checkpoint(path)
    if card is not None:
        return [_described(path, weights, card)]
    return _cifar_resnets(path, weights, settings)


def _described(path: Path, weights: Weights, card: ModelCard) -> Network:
    if card.arch != "small-cnn":
        raise InputError(f"'{path.name}' holds an unknown '{card.arch}'; upgrade classguard.")
    body = small_cnn(len(card.classes), card.channels, card.size)
    return Network(
        f"Small CNN ({path.stem})",
        load_weights(body, weights, card.arch),
        (card.mean, card.std),
        Frame(card.channels, card.size),
        card.classes,
    )


def _cifar_resnets(path: Path, weights: Weights, settings: ModelSettings) -> list[Network]:
    blocks = {match[1] for key in weights if (match := re.match(r"layer1\.(\d+)\.", key))}
    arch = settings.arch or f"resnet{6 * len(blocks) + 2}"
    if settings.arch and arch not in RESNET_DEPTHS:
        raise InputError(f"There is no architecture '{arch}'; {suggestion(arch, RESNET_DEPTHS)}")
    if arch not in RESNET_DEPTHS or not {"conv1.weight", "linear.weight"} <= weights.keys():
        raise InputError(
            f"'{path.name}' does not hold a CIFAR ResNet; build the model in file.py:function."
        )
    depth = RESNET_DEPTHS[arch]
    classes, channels = len(weights["linear.weight"]), weights["conv1.weight"].shape[1]
    normalisations = USUAL_NORMALISATIONS
    if settings.mean and settings.std:
        normalisations = {"the given": (settings.mean, settings.std)}
    networks = []
    for shortcut in [settings.shortcut] if settings.shortcut else SHORTCUTS:
        body = load_weights(CifarResNet(depth, classes, channels, shortcut), weights, arch)
        networks += [
            Network(
                f"ResNet-{depth}",
                body,
                (mean, std),
                Frame(channels, (32, 32)),
                settled={"arch": arch, "shortcut": shortcut, "mean": mean, "std": std},
                reading=f"{shortcut} shortcut, {name} normalisation",
            )
            for name, (mean, std) in normalisations.items()
            if settings.mean or len(mean) in (1, channels)
        ]
    return networks
