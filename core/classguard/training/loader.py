"""The images of each step. They depend on the seed and the step alone, so a resumed run, and any
number of processes, see the same ones."""

import math
from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Self

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor

from classguard.data.batches import Reader, Sample, read_ahead
from classguard.distributed import ProcessGroup
from classguard.training.augmentation import DRAWS, cropped, mirrored, shifted
from classguard.training.settings import Augmentation

ORDER_STREAM, AUGMENT_STREAM = 11, 12
MOST_KEPT = 2 * 10**9  # bytes of decoded images


@dataclass(frozen=True)
class Batch:
    images: Tensor
    labels: Tensor
    seeds: NDArray[np.int64]  # one for each image, for its attack or its noise

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.images[rows], self.labels[rows], self.seeds[rows])

    def pieces(self, most: int) -> list[Self]:
        """Micro-batches of at most `most` images, as equal in size as possible."""
        count = math.ceil(len(self) / most)
        return [
            self[at * len(self) // count : (at + 1) * len(self) // count] for at in range(count)
        ]


class BatchLoader:
    """An epoch leaves out the few images that do not fill a batch, and any unreadable one."""

    def __init__(
        self,
        reader: Reader,
        indices: NDArray[np.int64],
        batch_size: int,
        augment: Augmentation,
        seed: int,
        device: torch.device,
        world: ProcessGroup,
    ) -> None:
        self._reader, self._batch_size = reader, batch_size
        self._augment, self._seed, self._device, self._world = augment, seed, device, world
        self._order = lru_cache(1)(partial(_shuffled, indices, seed))
        each = 4 * (reader.frame.channels or 0) * math.prod(reader.frame.size or ()) + 500  # bytes
        room = min(MOST_KEPT, psutil.virtual_memory().available // 4) // world.neighbours
        self._room = 0 if augment == "crop-flip" else room // each
        self._kept: dict[int, Sample] = {}
        self.steps_per_epoch = len(indices) // batch_size
        self.keeps_all = len(indices) <= self._room
        self.unreadable: set[int] = set()

    def batches(self, steps: range) -> Generator[Batch]:
        """This process's share of each step."""

        def unread(step: int) -> Iterable[tuple[int, list[float]]]:
            indices, draws, _ = self._share(step)
            requests = zip(indices, draws.tolist(), strict=True)
            return [each for each in requests if each[0] not in self._kept]

        for step, read in zip(steps, read_ahead(self._read, map(unread, steps)), strict=True):
            fresh = {sample.index: sample for sample in read}
            if len(self._kept) < self._room:
                self._kept |= fresh
            indices, draws, seeds = self._share(step)
            samples = [fresh.get(index) or self._kept[index] for index in indices]
            yield self._batch(samples, draws, seeds)

    def _share(self, step: int) -> tuple[list[int], NDArray[np.float32], NDArray[np.int64]]:
        epoch, place = divmod(step, self.steps_per_epoch)
        size, mine = self._batch_size, self._world.share
        random = np.random.default_rng([self._seed, AUGMENT_STREAM, step])
        draws, seeds = random.random((size, DRAWS), np.float32), random.integers(2**62, size=size)
        indices = self._order(epoch)[place * size : (place + 1) * size]
        return indices[mine].tolist(), draws[mine], seeds[mine]

    def _read(self, request: tuple[int, list[float]]) -> Sample:
        index, draws = request
        if self._augment != "crop-flip":
            return self._reader.read(index)
        squashing = replace(self._reader.frame, fit="squash", resize=None)
        return replace(self._reader, frame=squashing).read(index, partial(cropped, draws=draws))

    def _batch(
        self, samples: list[Sample], draws: NDArray[np.float32], seeds: NDArray[np.int64]
    ) -> Batch:
        self.unreadable |= {each.index for each in samples if each.pixels is None}
        usable = np.array([each.pixels is not None for each in samples], bool)
        images, labels = self._reader.stacked(samples, self._device)
        chances = torch.from_numpy(draws[usable]).to(self._device)
        if self._augment.startswith("shift"):
            images = shifted(images, chances)
        if self._augment.endswith("flip"):
            images = mirrored(images, chances)
        return Batch(images, labels, seeds[usable])


def _shuffled(indices: NDArray[np.int64], seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, ORDER_STREAM, epoch]).permutation(indices)
