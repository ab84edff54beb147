"""What every kind of dataset offers."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import NDArray

Pixels = NDArray[Any]
"""One image, height × width × channels: uint8, or float32 in [0, 1]."""

UNLABELLED = -1


class ImageSet(ABC):
    """Images by position. Any thread may read."""

    name: str
    source: str  # opens the same set again, from any working directory
    classes: tuple[str, ...] | None = None  # without names, a label is a model output's index
    ordered: bool = True  # whether someone chose the order of `classes`, not merely the alphabet

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def pixels(self, index: int, channels: int | None) -> Pixels:
        """The image, decoded to `channels` where its format leaves a choice."""

    @abstractmethod
    def label(self, index: int) -> int:
        """A position in `classes`, or UNLABELLED."""

    @abstractmethod
    def digest(self) -> str:
        """A SHA-256 that changes when images are added, removed, reordered or relabelled."""

    def path(self, index: int) -> str:
        """The image's file, relative to the dataset, or nothing where it has none."""
        return ""

    def largest_label(self) -> int:
        """The largest label, as far as that is known without reading the images."""
        return UNLABELLED
