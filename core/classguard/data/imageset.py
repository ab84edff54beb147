"""What every kind of dataset offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.data.labels import UNLABELLED, Labels

MOST_COLUMNS, LONGEST_CELL = 100, 200  # further columns that are kept, and characters in a cell

Pixels = NDArray[Any]
"""One image, height × width × channels: uint8, or float32 in [0, 1]."""


class ImageSet(ABC):
    """Images by position, read one at a time. Any thread may read."""

    name: str
    source: str  # opens the same set again, from any working directory
    labels: Labels
    groups: NDArray[np.str_] | None = None  # the patient or video of each image; may be blank
    notes: tuple[str, ...] = ()  # how the source was understood
    white: float | None = None  # None for uint8, floats in [0, 1], and files that state their depth

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def pixels(self, index: int, channels: int | None) -> Pixels:
        """The image, decoded to `channels` where its format leaves a choice."""

    @abstractmethod
    def digest(self) -> str:
        """A SHA-256 that changes when images are added, removed, reordered or relabelled."""

    def settle(self) -> None:  # noqa: B027  (most sets have nothing to settle)
        """Decide, once, what holds for the whole set but can only be told from its images."""

    def array_size(self) -> tuple[int, ...] | None:
        """The height and width of its images, if they lie in one array and need no decoding."""
        return None

    def further_columns(self) -> Mapping[str, Sequence[str]]:
        """What a list says of each image besides its file and label, such as a site, by heading."""
        return {}

    def path(self, index: int) -> str:
        """The image's file, relative to the dataset, or nothing where it has none."""
        return ""

    def label(self, index: int) -> int:
        return UNLABELLED if self.labels.values is None else int(self.labels.values[index])

    def all_labels(self) -> NDArray[np.int64]:
        """Reads every image of a set that does not list its labels."""
        if self.labels.values is not None:
            return self.labels.values
        return np.fromiter(self.labels_at(range(len(self))), np.int64)

    def labels_at(self, indices: Iterable[int]) -> Iterator[int]:
        """An item that fails to load has none here. It is reported when its image is read."""
        for index in map(int, indices):
            label = UNLABELLED
            with suppress(Exception):
                label = self.label(index)
            yield label
