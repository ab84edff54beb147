"""Candidate "readings" of a model: its architecture, input size, fit, colours and normalisation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, get_args

from classguard.frames import Fit, ImageSize, describe_size
from classguard.models.network import UNNORMALISED, Network, Normalisation
from classguard.models.settings import ChannelOrder, ModelSettings

CAFFE: Normalisation = ((103.939 / 255, 116.779 / 255, 123.68 / 255), (1 / 255,))  # in BGR order
USUAL_NORMALISATIONS: dict[str, Normalisation] = {
    "ImageNet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "no": UNNORMALISED,
    "±1": ((0.5,), (0.5,)),
    "CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)),
    "narrow CIFAR-10": ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.201)),
    "MNIST": ((0.1307,), (0.3081,)),
    "0–255": ((0.0,), (1 / 255,)),
    "Caffe": CAFFE,
    "reversed Caffe": (CAFFE[0][::-1], CAFFE[1]),
}
WITH_RGB = "ImageNet", "no", "±1", "0–255", "CIFAR-10", "narrow CIFAR-10", "reversed Caffe"
WITH_BGR = "Caffe", "no", "0–255", "ImageNet", "±1"
USUAL_SIDES = (224, 32, 64, 128, 256, 96, 160, 299, 384, 48, 28, 512)  # the most usual first
FITTED = {"crop": "cropped to", "squash": "squashed to", "pad": "padded to", None: "at"}
LARGEST_NATIVE = 512  # a known architecture is unlikely to have been trained on larger images
LARGEST_UNRESIZED = 2048 * 2048  # pixels


class Colours(NamedTuple):
    normalisation: Normalisation | None = None
    order: ChannelOrder | None = None


class Choice(NamedTuple):
    """One reading of a model. None stands for what the source says, or else the most usual."""

    source: int = 0  # a place among the networks that the file may hold
    size: ImageSize | None = None
    fit: Fit | None = None
    colours: Colours = Colours()  # one field: neither part scores well if the other is wrong


Options = Mapping[str, Sequence[Any]]
"""By field of a Choice, the values to try, the most usual first."""


@dataclass(frozen=True)
class Readings:
    networks: Sequence[Network]
    settings: ModelSettings
    channels: int  # that the model is given
    sizes: Counter[ImageSize]  # of a few of the images
    labelled: bool  # with two classes or more: with one, a constant prediction would score best

    @property
    def native(self) -> ImageSize | None:
        """The size that the images share, if a model could take them as they are."""
        (height, width), *others = self.sizes
        return None if others or height * width > LARGEST_UNRESIZED else (height, width)

    @property
    def allowed(self) -> Options:
        """What the source and the settings leave open."""
        settings, first, order = self.settings, self.networks[0], self.settings.channel_order
        given = (settings.mean, settings.std) if settings.mean and settings.std else None
        guessed = given is None and "normalisation" in first.guessed
        # The architecture that the settings name comes first, under its full name.
        sources = [
            place
            for place, each in enumerate(self.networks)
            if not settings.arch or each.settled.get("arch") == first.settled.get("arch")
            if settings.shortcut in (None, each.settled.get("shortcut", settings.shortcut))
        ]
        return {
            "size": [settings.size] if settings.size else self._sizes(),
            "colours": self._colours(order) if guessed else [Colours(given, order)],
            "fit": [settings.fit] if settings.fit else self._fits(),
            "source": sources,
        }

    @property
    def rivals(self) -> Options:
        """Alternatives that the settings or the user's code exclude, perhaps by mistake."""
        first, native, allowed = self.networks[0], self.native, self.allowed
        rivals: dict[str, Sequence[Any]] = {"source": range(len(self.networks))}
        if native and not first.frame.size and not self.settings.size:
            smaller = (side for side in USUAL_SIDES if side < min(native) or side == USUAL_SIDES[0])
            rivals["size"] = [(side, side) for side in smaller]
        stated = first.frame.size and not first.guessed and not self.settings.mean
        if not stated:  # by the model's makers
            given = allowed["colours"][0].normalisation
            rivals["colours"] = [*self._colours(None), Colours(given, "bgr"), Colours(given, "rgb")]
        return {
            name: more
            for name, values in rivals.items()
            if (more := [value for value in values if value not in allowed[name]])
        }

    def network(self, choice: Choice) -> Network:
        network = self.networks[choice.source]
        own, native = network.frame, self.native
        size = choice.size or own.size or native
        if size == native and not own.fit:
            fit = self.settings.fit  # no image needs one
        else:
            retrained = "size" in network.guessed and size not in (own.size, native)
            fit = choice.fit or (None if retrained else own.fit) or "squash"
        published = (size, fit) == (own.size, own.fit)
        frame = replace(own, channels=self.channels, size=size, fit=fit)
        mean, std = choice.colours.normalisation or network.normalisation
        order = choice.colours.order or network.channel_order
        order = order if self.channels == 3 else "rgb"
        settled = {"mean": mean, "std": std, "channel_order": order if self.channels == 3 else None}
        return replace(
            network,
            normalisation=(mean, std),
            channel_order=order,
            frame=frame if published else replace(frame, resize=None),
            settled={**network.settled, **settled, "size": choice.size or own.size, "fit": fit},
        )

    def _sizes(self) -> list[ImageSize | None]:
        first, native = self.networks[0], self.native
        own = first.frame.size
        if own and "size" not in first.guessed:
            return [None]
        # Images of the user's own size go to the user's own code as they are.
        if native and own in (None, native) and not (first.guessed and self.labelled):
            return [None]
        largest = max(USUAL_SIDES[0], 1.25 * min(map(max, self.sizes)), *(own or ()))
        usual = [(side, side) for side in USUAL_SIDES if side <= largest]
        ((common, count),) = self.sizes.most_common(1)
        modest = max(common) <= LARGEST_NATIVE or (not own and prod(common) <= LARGEST_UNRESIZED)
        if modest and 2 * count > self.sizes.total():
            usual.insert(0, common)
        return [*([None] if own else []), *(size for size in dict.fromkeys(usual) if size != own)]

    def _fits(self) -> list[Fit | None]:
        first = self.networks[0]
        resized = self.settings.size not in (None, first.frame.size)
        guessed = "size" in first.guessed and (self.labelled or resized)
        return [None, *get_args(Fit)] if guessed or not first.frame.fit else [None]

    def _colours(self, order: ChannelOrder | None) -> list[Colours]:
        """BGR comes from OpenCV's and Caffe's image readers."""
        if self.channels == 1:
            grey = (each for each in USUAL_NORMALISATIONS.values() if len(each[0]) == 1)
            own = self.networks[0].normalisation  # a colour architecture may have been made grey
            return [Colours(each) for each in (own, *grey) if len(each[0]) == 1]
        usual = [Colours(USUAL_NORMALISATIONS[name], "rgb") for name in WITH_RGB]
        usual += [Colours(USUAL_NORMALISATIONS[name], "bgr") for name in WITH_BGR]
        return [Colours(None, order), *(each for each in usual if order in (None, each.order))]


def describe(network: Network) -> str:
    """What tells this reading from the others, in words."""
    settled, frame = network.settled, network.frame
    words = [settled.get("arch", network.name)]
    words += [f"{name}={value}" for name, value in (settled.get("arch_options") or {}).items()]
    patterns = {"weights_key": "weights {}", "shortcut": "{} shortcut", "output": "output {}"}
    words += [
        pattern.format(settled[name]) for name, pattern in patterns.items() if settled.get(name)
    ]
    if frame.size and (frame.fit or "size" in network.guessed):
        words.append(f"{FITTED[frame.fit]} {describe_size(frame.size)}")
    words += ["BGR"] if network.channel_order == "bgr" else []
    names = {values: name for name, values in USUAL_NORMALISATIONS.items()}
    return ", ".join([*words, f"{names.get(network.normalisation, 'its own')} normalisation"])
