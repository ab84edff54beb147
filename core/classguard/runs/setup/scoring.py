"""How well a model's logits fit the labels of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import scipy
import torch
from torch import Tensor

from classguard.data.batches import Sample
from classguard.data.labels import UNLABELLED
from classguard.models.network import Network

LEAST_SPREAD = 0.1  # a floor on the spread of merit gains, as a few images can agree by chance
SURELY = 0.005  # the significance level of the sign test


@dataclass(frozen=True)
class Scored:
    network: Network
    logits: Tensor
    labels: Tensor
    truth: Tensor  # images × classes: every class that an image has

    @classmethod
    def of(cls, network: Network, logits: Tensor, samples: Sequence[Sample]) -> Self:
        truth = torch.zeros(logits.shape, dtype=torch.bool)
        for row, sample in enumerate(samples):
            truth[row, list(sample.members)] = True
        labels = torch.tensor([sample.label for sample in samples], dtype=torch.long)
        truth = truth.to(logits.device) & ~logits.isneginf()  # not the classes outside a subset
        return cls(network, logits, labels.to(logits.device), truth)

    def first(self, count: int) -> Self:
        parts = {name: getattr(self, name)[:count] for name in ("logits", "labels", "truth")}
        return replace(self, **parts)

    @cached_property
    def predicted(self) -> Tensor:
        """Images × classes: the likeliest class, or a multi-label model's findings."""
        if self.network.multi_label:
            return self.logits > 0
        return torch.zeros_like(self.truth).scatter_(1, self.logits.argmax(1, keepdim=True), True)

    @cached_property
    def right(self) -> Tensor:
        """Per labelled image."""
        agrees = self.predicted == self.truth
        right = agrees.all(1) if self.network.multi_label else (agrees & self.truth).any(1)
        return (right & ~self.logits.isnan().any(1))[self.labels != UNLABELLED]

    @property
    def accuracy(self) -> float:
        return float(self.right.float().mean().nan_to_num(0))

    @cached_property
    def merit(self) -> Tensor:
        """Per labelled image, from 0 to 1: half for being right, and half by the Brier score.

        Accuracy alone is too coarse for a small sample, and the probability of the right class
        would reward a wrong reading for being overconfident.
        """
        logits, truth = (each[self.labels != UNLABELLED] for each in (self.logits, self.truth))
        if self.network.multi_label:  # the few findings that are present count as much as the rest
            errors, truth = (logits.sigmoid() - truth.float())[:, :-1].abs(), truth[:, :-1]
            merits = 1 - (errors.round() + errors**2) / 2
            sides = [merits.masked_fill(side, torch.nan).nanmean(1) for side in (truth, ~truth)]
            return torch.stack(sides).nanmean(0).nan_to_num(0)
        wrong = logits.softmax(1) * ~truth
        brier = (wrong.sum(1) ** 2 + (wrong**2).sum(1)) / 2
        return ((self.right + 1 - brier) / 2).nan_to_num(0)

    @property
    def score(self) -> float:
        return float(self.merit @ self._weights(len(self.merit)))

    def lead_over(self, other: "Scored") -> tuple[float, float]:
        """The mean gain in merit and its standard error, on the images that both have seen."""
        count = min(len(self.merit), len(other.merit))
        gains = self.merit[:count] - other.merit[:count]
        weights = self._weights(count)
        lead, effective = float(gains @ weights), 1 / float(weights @ weights)
        variance = float((gains - lead) ** 2 @ weights) / max(1, effective - 1)
        return lead, (variance + (LEAST_SPREAD / effective) ** 2) ** 0.5

    def _weights(self, count: int) -> Tensor:
        """Class-balanced weights; otherwise a reading that never finds a rare class could win."""
        labels = self.labels[self.labels != UNLABELLED][:count]
        weights = 1 / (labels[:, None] == labels).sum(1)
        return weights / weights.sum()

    def disagreement(self, other: "Scored") -> float:
        """The share of the labelled images that the two predict differently."""
        count = min(len(self.right), len(other.right))
        ours, theirs = (each.predicted[each.labels != UNLABELLED][:count] for each in (self, other))
        return float((ours != theirs).any(1).float() @ self._weights(count))

    @property
    def beats_chance(self) -> bool:
        """Whether it is surely right more often than the best constant answer."""
        if not (count := len(self.right)):
            return False
        answers = self.truth[self.labels != UNLABELLED].unique(dim=0, return_counts=True)[1]
        chance = int(answers.max()) / count
        return bool(scipy.special.bdtrc(int(self.right.sum()) - 1, count, chance) < 10 * SURELY)


def surely_better(right: Tensor, than: Tensor, by: float) -> bool:
    """Whether its accuracy on the same images is over `by` higher, significantly (McNemar)."""
    wins, losses = int((right & ~than).sum()), int((than & ~right).sum())
    if wins - losses <= by * len(right):
        return False
    return bool(scipy.special.bdtr(losses, wins + losses, 0.5) < SURELY)


def can_be_beaten(right: Tensor, by: float) -> bool:
    """Whether to get every image right would be surely better. That takes eight mistakes."""
    return surely_better(torch.ones_like(right), right, by)
