"""The ways in which a network may have been fed: its normalisation and its input size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from classguard.frames import Frame, Size, describe_size
from classguard.models.network import UNNORMALISED, Network, Normalisation
from classguard.models.settings import ModelSettings

USUAL_NORMALISATIONS: dict[str, Normalisation] = {
    "ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "no": UNNORMALISED,
    "CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)),
    "narrow CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.201)),
    "±1": ((0.5,), (0.5,)),
    "MNIST": ((0.1307,), (0.3081,)),
    "0–255": ((0.0,), (1 / 255,)),
}
LARGEST_NATIVE = 512  # a model is unlikely to have been trained on larger images as they are


def readings(
    networks: Sequence[Network], settings: ModelSettings, channels: int, native: Size | None
) -> tuple[list[Network], list[Network]]:
    """The readings that the source and the settings allow, the most usual first, and their rivals.

    `channels` are the data's, and `native` its size if all its images share one.
    """
    allowed: list[Network] = []
    rivals: list[Network] = []
    for network in networks:
        # The architecture that the settings name comes first, under its full name.
        wanted = not settings.arch or network.settled.get("arch") == networks[0].settled.get("arch")
        wanted &= settings.shortcut in (None, network.settled.get("shortcut", settings.shortcut))
        for frame in _frames(network, settings, native):
            for (mean, std), fits in _normalisations(network, settings, frame.channels or channels):
                settled = {**network.settled, "mean": mean, "std": std}
                settled |= {"size": frame.size, "fit": frame.fit}
                reading = replace(network, normalisation=(mean, std), frame=frame, settled=settled)
                (allowed if wanted and fits else rivals).append(reading)
    return allowed, rivals


def describe(network: Network) -> str:
    """What tells this reading from the others, in words."""
    names = {values: name for name, values in USUAL_NORMALISATIONS.items()}
    words = [network.settled.get("arch", network.name)]
    if shortcut := network.settled.get("shortcut"):
        words.append(f"{shortcut} shortcut")
    if "size" in network.guessed and network.frame.size:
        words.append(describe_size(network.frame.size))
    return ", ".join([*words, f"{names.get(network.normalisation, 'its own')} normalisation"])


def _frames(network: Network, settings: ModelSettings, native: Size | None) -> Iterator[Frame]:
    own = network.frame
    size, fit = settings.size or own.size, settings.fit or own.fit
    yield (
        own if (size, fit) == (own.size, own.fit) else replace(own, size=size, fit=fit, resize=None)
    )
    is_open = "size" in network.guessed and not settings.size
    if is_open and native and native != size and max(native) <= LARGEST_NATIVE:
        yield replace(own, size=native, fit=fit, resize=None)


def _normalisations(
    network: Network, settings: ModelSettings, channels: int
) -> Iterator[tuple[Normalisation, bool]]:
    """Each with whether it is allowed."""
    given = (settings.mean, settings.std) if settings.mean and settings.std else None
    is_open = given is None and "normalisation" in network.guessed
    first = given or network.normalisation
    if not (given or is_open) and network.frame.size:  # its makers state all its preprocessing
        yield first, True
        return
    for normalisation in dict.fromkeys([first, *USUAL_NORMALISATIONS.values()]):
        suits = len(normalisation[0]) in (1, channels)
        suits &= channels == 1 or normalisation != USUAL_NORMALISATIONS["MNIST"]
        if normalisation == first and not is_open:
            yield normalisation, True
        elif suits:
            yield normalisation, is_open
