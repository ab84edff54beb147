"""Reading images in batches, one batch ahead of the model."""

import math
import os
import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from classguard.data.fitting import fitted
from classguard.data.imageset import ImageSet, Pixels
from classguard.data.labels import UNLABELLED
from classguard.data.mapping import LabelMap
from classguard.errors import summary
from classguard.frames import Frame

SMALL = 64 * 64  # pixels

Request = TypeVar("Request")


@dataclass(frozen=True)
class Sample:
    index: int
    path: str
    label: int  # a model output, or UNLABELLED
    pixels: NDArray[np.float32] | None  # None where the image could not be read
    problem: str = ""
    group: str = ""
    members: tuple[int, ...] = ()  # every output that is right for it

    @property
    def checksum(self) -> int:
        return 0 if self.pixels is None else zlib.crc32(self.pixels.data)


@dataclass(frozen=True)
class Reader:
    """A dataset as one model sees it."""

    images: ImageSet
    frame: Frame
    labels: LabelMap

    @cached_property
    def outputs(self) -> NDArray[np.int64]:
        """Each image's label as a model output. This reads all of a set that lists no labels."""
        labels, places = np.unique(self.images.all_labels(), return_inverse=True)
        return np.array([self.labels.output(label) for label in labels.tolist()])[places]

    @cached_property
    def indices(self) -> NDArray[np.int64]:
        """The images that take part: all but those of classes outside the subset."""
        if self.labels.subset is None:
            return np.arange(len(self.images))
        return np.flatnonzero(np.isin(self.outputs, [*self.labels.subset, UNLABELLED]))

    def read(self, index: int, cut: Callable[[Pixels], Pixels] = lambda whole: whole) -> Sample:
        """`cut` picks the part of the image that is fitted to the frame."""
        label, pixels, problem = UNLABELLED, None, ""
        try:
            label = self.images.label(index)
            pixels = fitted(cut(self.images.pixels(index, self.frame.channels)), self.frame)
        except Exception as error:  # one bad image is held back; it must not end the run
            problem = summary(error)
        # A file name need not be valid Unicode, but what is stored and shown must be.
        path, problem = (
            text.encode(errors="replace").decode() for text in (self.images.path(index), problem)
        )
        group = "" if self.images.groups is None else str(self.images.groups[index])
        output = self.labels.output(label)
        members = () if label == UNLABELLED else self.labels.members[label]
        return Sample(index, path, output, pixels, problem, group, members)

    def preferring(self, protected: Collection[int] | None) -> "Reader":
        """The reader by which an image with a protected finding is of a protected class."""
        labels = self.labels.preferring(protected or ())
        return self if labels == self.labels else replace(self, labels=labels)

    def batches(self, indices: Iterable[Sequence[int]]) -> Generator[list[Sample]]:
        """Threads read ahead, unless handing an image to one would cost more than reading it."""
        sizes = self.images.array_size(), self.frame.resize or self.frame.size or (1,)
        if len(self.images) == 1 or all(each and math.prod(each) <= SMALL for each in sizes):
            return ([*map(self.read, batch)] for batch in indices)
        return read_ahead(self.read, indices)

    def blocks(self, indices: Sequence[int], size: int) -> Generator[list[Sample]]:
        return self.batches(indices[start : start + size] for start in range(0, len(indices), size))

    def readable(self, indices: Sequence[int]) -> list[Sample]:
        (batch,) = self.batches([indices])
        return [each for each in batch if each.pixels is not None]

    def stacked(self, samples: Sequence[Sample], device: torch.device) -> tuple[Tensor, Tensor]:
        """The images and the labels of those that could be read."""
        usable = [each for each in samples if each.pixels is not None]
        pixels = np.array([each.pixels for each in usable], np.float32)
        shape = len(usable), self.frame.channels or 0, *(self.frame.size or ())
        labels = torch.tensor([each.label for each in usable], dtype=torch.long)
        return torch.from_numpy(pixels.reshape(shape)).to(device), labels.to(device)


def read_ahead(
    read: Callable[[Request], Sample], batches: Iterable[Iterable[Request]]
) -> Generator[list[Sample]]:
    """A thread takes a part of a batch, since each task costs as much as reading a small file."""
    threads = min(8, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads, "classguard-reader") as pool:

        def start(batch: list[Request]) -> Iterator[list[Sample]]:
            size = max(1, len(batch) // (2 * threads))
            parts = (batch[at : at + size] for at in range(0, len(batch), size))
            return pool.map(lambda part: [*map(read, part)], parts)

        started = (start(list(batch)) for batch in batches)
        for current, _ahead in pairwise(chain(started, [iter(())])):
            yield list(chain.from_iterable(current))
