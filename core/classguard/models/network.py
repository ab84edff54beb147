"""A loaded network, before it meets a device or any data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from classguard.errors import InputError, counted
from classguard.frames import Frame
from classguard.models.card import ModelCard
from classguard.models.settings import DESCRIPTION, ChannelOrder

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the standard deviation: one number for all channels, or one for each."""

UNNORMALISED: Normalisation = ((0.0,), (1.0,))


@dataclass(frozen=True)
class Network:
    """A model with its preprocessing. A file that leaves these open has several such "readings"."""

    name: str
    body: Callable[[], nn.Module]  # built on first use; it takes normalised images
    normalisation: Normalisation = UNNORMALISED
    frame: Frame = field(default_factory=Frame)
    class_names: tuple[str, ...] | None = None
    aliases: tuple[tuple[str, ...], ...] = ()  # per class: WordNet ID and synonyms
    guessed: tuple[str, ...] = ()  # which of "normalisation" and "size" the source does not state
    card: ModelCard | None = None
    settled: Mapping[str, Any] = field(default_factory=dict)  # settings that pick this reading
    channel_order: ChannelOrder = "rgb"  # of the body's input, and so of the normalisation
    multi_label: bool | None = None  # None where the source does not say
    # The source's own runtime. It takes what the body takes, and returns what the body should.
    reference: Callable[[Tensor], object] | None = None

    @property
    def choices(self) -> dict[str, Any]:
        """The settings that tell this reading from the others of its source."""
        return {name: value for name, value in self.settled.items() if name in DESCRIPTION}

    @property
    def output(self) -> str | None:
        """Which of the things that it returns are the class scores."""
        return self.settled.get("output")

    def module(self) -> nn.Module:
        """The network as a function of images in [0, 1]."""
        return self.around(self.body())

    def around(self, body: nn.Module) -> nn.Module:
        return nn.Sequential(*steps, body) if (steps := self.preprocessing()) else body

    def preprocessing(self) -> list[nn.Module]:
        """The layers that turn RGB images in [0, 1] into the body's input."""
        steps: list[nn.Module] = [ReverseChannels()] if self.channel_order == "bgr" else []
        if self.normalisation != UNNORMALISED:
            steps.append(Normalise(*self.normalisation))
        return steps

    def check_channels(self, channels: int) -> None:
        if any(len(values) not in (1, channels) for values in self.normalisation):
            raise InputError(
                f"The images have {counted(channels, 'channel')}, so `mean` and `std` each need "
                f"{counted(channels, 'number')}{', or one for all channels' * (channels > 1)}."
            )


class ReverseChannels(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.flip(1)


class Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
