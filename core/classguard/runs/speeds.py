"""How fast the work of a run goes, as measured while it runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from classguard.models.classifier import Classifier

Clock = Callable[[], float]

OWN_ARITHMETIC = 0.05  # the part of a shared step's fixed cost that each block still pays
STEADY_PASS = 0.1  # seconds; a longer forward pass on a CPU need be timed only once


@dataclass
class Work:
    """A measure of work that was done."""

    entries: float = 0  # images, or the inputs that were made of them
    seconds: float = 0
    steps: float = 0
    shared: float = 0  # the steps that were shared with other blocks
    rows: float = 0  # that it had in a shared step, on average

    def add(self, recent: "Work") -> None:
        """Recent work counts the most."""
        if recent.entries:
            vars(self).update(
                {name: old / 2 + vars(recent)[name] for name, old in vars(self).items()}
            )

    @property
    def unshared(self) -> float:
        """The part of its steps' fixed cost that each block pays for itself."""
        return 1 - (1 - OWN_ARITHMETIC) * self.shared / (self.steps or 1)

    def fitting(self, seconds: float) -> float:
        """How many entries such work gets through in that time; 0 if none has been done."""
        if not self.seconds:
            return math.inf if self.entries else 0
        return seconds * self.entries / self.seconds


def fixed_cost(classifier: Classifier, probes: Tensor, now: Clock) -> float:
    """What a model step costs whatever its batch, in images. On a GPU, that is many."""

    def once(count: int) -> float:
        images, began = probes[torch.arange(count) % len(probes)], now()
        classifier.logits(images).cpu()
        return now() - began

    def seconds(count: int) -> float:
        first = once(count)  # the first of each size also chooses kernels
        steady = first > STEADY_PASS and probes.device.type == "cpu"
        repeats = 0 if steady else 1 if first > STEADY_PASS / 10 else 5
        return min([first, *(once(count) for _ in range(repeats))])

    largest, count = classifier.batch_size, 1
    several = one = seconds(1)
    if not one or (one > 2 * STEADY_PASS and probes.device.type == "cpu"):
        return 0  # a model this slow gains little from batches
    while several < 3 * one and count < largest:  # until the difference is more than noise
        several = seconds(count := min(4 * count, largest))
    if several <= one:
        return largest
    return min(max(one * (count - 1) / (several - one) - 1, 0), largest)
