"""Pictures that help with a set-up: an example of each class, and what a change looks like."""

import numpy as np
import torch
from numpy.typing import NDArray

from classguard.attacks.norms import NORMS
from classguard.epsilons import NormName
from classguard.runs.setup.loaded import Setup
from classguard.runs.store.pictures import Array, thumbnail


class Examples:
    """Any thread may ask for a picture."""

    def __init__(self, setup: Setup) -> None:
        self._reader = reader = setup.reader
        self.key = object()  # stands for these pictures in a cache, without keeping the data alive
        self.counts: NDArray[np.int64] | None = None  # by output, where the data lists its labels
        self._first: dict[int, int] = {}
        if (labels := reader.images.labels.values) is not None:
            self.counts = np.zeros(setup.classifier.classes, np.int64)
            found = np.unique(labels[reader.indices], return_index=True, return_counts=True)
            for label, place, count in zip(*found, strict=True):
                for output in reader.labels.members[label] if label >= 0 else ():
                    self.counts[output] += count
                    self._first.setdefault(output, int(reader.indices[place]))

    def picture(self, output: int) -> bytes | None:
        pixels = self._reader.read(self._first[output]).pixels if output in self._first else None
        return None if pixels is None else thumbnail(pixels)


def through_camera(image: Array, kind: str, severity: int) -> Array:
    from classguard.attacks.camera import changed  # torchvision takes a second to import

    return changed(torch.tensor(image[None]), kind, severity, [np.random.default_rng(0)])[0].numpy()


def changed_by(image: Array, eps: float, norm: NormName | None) -> Array:
    """The image with a random perturbation of norm ε; without a `norm`, with noise of σ = ε."""
    noise = torch.randn((1, *image.shape), generator=torch.Generator().manual_seed(0))
    change = noise if norm is None else NORMS[norm].ascent(noise)
    return np.clip(image + eps * change[0].numpy(), 0, 1)
