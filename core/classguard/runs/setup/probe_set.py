"""A small, fixed sample of the data, on which a model is tried before a run."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from classguard.data.batches import Reader, Sample
from classguard.data.labels import UNLABELLED
from classguard.errors import InputError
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
        # `first` images suffice for a quick check, and `count` is the size of the whole set.
        self.first, self.count = (16, 128) if self.small else (6, 32)
        self.count = max(4, min(self.count, MOST_PIXELS // (height * width)))
        self.order = np.random.default_rng(0).permutation(reader.indices)
        if reader.images.labels.values is not None:  # the labelled images first
            unlabelled = reader.outputs[self.order] == UNLABELLED
            self.order = self.order[np.argsort(unlabelled, kind="stable")]

    @cached_property
    def samples(self) -> list[Sample]:
        """Those of the first `count` images that can be read."""
        return self.reader.readable(self.order[: self.count].tolist())

    @cached_property
    def batch(self) -> tuple[Tensor, Tensor]:
        """Their images and labels."""
        return self.reader.stacked(self.samples, self.device)

    def classifier(
        self,
        network: Network,
        batch_size: int | None = None,
        precision: Precision | None = "float32",
        preprocessed: Tensor | None = None,
    ) -> Classifier:
        """Restricted to the subset. With `preprocessed` examples, it omits preprocessing."""
        if preprocessed is not None:
            module, images = network.body(), preprocessed
        elif len(images := self.batch[0]):
            module = network.module()
        else:
            raise InputError("None of the images that were tried can be read; check the data.")
        about = batch_size, precision, network.output, network.multi_label
        classifier = Classifier(module, images[:2], *about)
        if (subset := self.reader.labels.subset) is not None:
            classifier.head = Head(classifier.mask(subset))
        return classifier
