"""Trying readings of a model on a small, fixed sample of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from classguard.data.batches import Reader
from classguard.data.labels import UNLABELLED
from classguard.errors import InputError
from classguard.frames import Frame
from classguard.models.classifier import Classifier
from classguard.models.head import Head
from classguard.models.network import Network
from classguard.models.settings import Precision

SMALL_IMAGE = 64 * 64  # pixels
CLOSE = 0.03  # readings whose scores differ by less than this fit alike


@dataclass(frozen=True)
class Scored:
    network: Network
    logits: Tensor
    labels: Tensor

    @cached_property
    def belief(self) -> Tensor:
        """The probability of the right class, per labelled image. It is steadier than accuracy."""
        known = self.labels != UNLABELLED
        return self.logits[known].softmax(1).gather(1, self.labels[known, None])[:, 0].nan_to_num(0)

    @property
    def score(self) -> float:
        return float(self.belief.mean().nan_to_num(0))

    @property
    def accuracy(self) -> float:
        return int((self.logits.argmax(1) == self.labels).sum()) / max(1, len(self.belief))


class Trial:
    """`reader`'s frame fills in what a reading leaves open."""

    def __init__(self, reader: Reader, device: torch.device) -> None:
        self._reader, self._device = reader, device
        height, width = reader.frame.size or (0, 0)
        self.small = height * width <= SMALL_IMAGE
        self.first, self.count = (16, 128) if self.small else (6, 32)
        self.order = np.random.default_rng(0).permutation(reader.indices)
        if reader.images.labels.values is not None:  # the labelled images first
            unlabelled = reader.outputs[self.order] == UNLABELLED
            self.order = self.order[np.argsort(unlabelled, kind="stable")]
        self._samples: dict[Frame, tuple[Tensor, Tensor]] = {}

    def frame(self, network: Network) -> Frame:
        own, known = network.frame, self._reader.frame
        return replace(own, channels=own.channels or known.channels, size=own.size or known.size)

    def sample(self, frame: Frame) -> tuple[Tensor, Tensor]:
        """Images and their labels."""
        if frame not in self._samples:
            self._samples[frame] = self.read(self.order[: self.count].tolist(), frame)
        return self._samples[frame]

    def read(self, indices: Sequence[int], frame: Frame) -> tuple[Tensor, Tensor]:
        reader = replace(self._reader, frame=frame)
        (batch,) = reader.batches([indices])
        return reader.stacked(batch, self._device)

    def classifier(
        self,
        network: Network,
        batch_size: int | None = None,
        precision: Precision | None = "float32",
    ) -> Classifier:
        images, _ = self.sample(self.frame(network))
        if not len(images):
            raise InputError("None of the images that were tried can be read; check the data.")
        network.check_channels(images.shape[1])
        classifier = Classifier(network.module(), images[:2], batch_size, precision)
        if (subset := self._reader.labels.subset) is not None:
            classifier.head = Head(classifier.mask(subset))
        return classifier

    def score(self, network: Network, count: int) -> Scored:
        images, labels = (each[:count] for each in self.sample(self.frame(network)))
        classifier = self.classifier(network)
        logits = torch.cat([classifier.judge(part) for part in images.split(2 * self.first)])
        return Scored(network, logits, labels)

    def rank(self, networks: Sequence[Network], allowance: float = 0.25) -> list[Scored]:
        """The best first; of those that fit alike, the most usual. Twins are left out.

        Only the readings within `allowance` of the best on a few images go on to the whole sample.
        """
        tried: list[Scored] = []
        failures = []
        for network in networks:
            try:
                new = self.score(network, self.first)
            except InputError as error:
                failures.append(error)
                continue
            if not any(torch.allclose(new.logits, old.logits, atol=1e-4) for old in tried):
                tried.append(new)
        if not tried:
            raise failures[0]
        bar = max(each.score for each in tried) - allowance
        behind = [each for each in tried if each.score < bar]
        ahead = [each for each in tried if each.score >= bar]
        if len(ahead) > 1 and len(ahead[0].belief):
            ahead = [self.score(each.network, self.count) for each in ahead]
        best = max(each.score for each in ahead)
        ahead.sort(key=lambda each: -each.score if each.score < best - CLOSE else -2)
        return ahead + sorted(behind, key=lambda each: -each.score)
