"""A small, fixed sample of the data, on which a model is tried before a run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from classguard.data.batches import Reader, Sample
from classguard.data.labels import UNLABELLED
from classguard.errors import InputError
from classguard.frames import Frame
from classguard.models.classifier import Classifier
from classguard.models.head import Head
from classguard.models.network import Network
from classguard.models.settings import Precision

SMALL_IMAGE = 64 * 64  # pixels
MOST_PIXELS = 2**24  # in the whole sample


class ProbeSet:
    def __init__(self, reader: Reader, device: torch.device) -> None:
        self.reader, self.device = reader, device
        height, width = reader.frame.size or (1, 1)
        self.small = height * width <= SMALL_IMAGE
        self.first, self.count = (16, 128) if self.small else (6, 32)
        self.count = max(4, min(self.count, MOST_PIXELS // (height * width)))
        self.order = np.random.default_rng(0).permutation(reader.indices)
        if reader.images.labels.values is not None:  # the labelled images first
            unlabelled = reader.outputs[self.order] == UNLABELLED
            self.order = self.order[np.argsort(unlabelled, kind="stable")]
        self._samples: dict[Frame, tuple[list[Sample], tuple[Tensor, Tensor]]] = {}

    def sample(self, frame: Frame) -> tuple[Tensor, Tensor]:
        """Images and their labels."""
        return self._sampled(frame)[1]

    def readable(self, frame: Frame) -> list[Sample]:
        """The same images, with all that is known of them."""
        return self._sampled(frame)[0]

    def read(self, indices: Sequence[int], frame: Frame) -> tuple[Tensor, Tensor]:
        return self._read(indices, frame)[1]

    def classifier(
        self,
        network: Network,
        batch_size: int | None = None,
        precision: Precision | None = "float32",
    ) -> Classifier:
        images, _ = self.sample(self.reader.frame)
        if not len(images):
            raise InputError("None of the images that were tried can be read; check the data.")
        return self.wrap(network, network.module(), images[:2], batch_size, precision)

    def wrap(
        self,
        network: Network,
        module: nn.Module,
        probe: Tensor,
        batch_size: int | None = None,
        precision: Precision | None = "float32",
    ) -> Classifier:
        """A classifier of the subset's classes, from the network's whole `module` or its body."""
        about = batch_size, precision, network.output, network.multi_label
        classifier = Classifier(module, probe, *about)
        if (subset := self.reader.labels.subset) is not None:
            classifier.head = Head(classifier.mask(subset))
        return classifier

    def _sampled(self, frame: Frame) -> tuple[list[Sample], tuple[Tensor, Tensor]]:
        if frame not in self._samples:
            self._samples[frame] = self._read(self.order[: self.count].tolist(), frame)
        return self._samples[frame]

    def _read(
        self, indices: Sequence[int], frame: Frame
    ) -> tuple[list[Sample], tuple[Tensor, Tensor]]:
        reader = replace(self.reader, frame=frame)
        (batch,) = reader.batches([indices])
        readable = [each for each in batch if each.pixels is not None]
        return readable, reader.stacked(readable, self.device)
