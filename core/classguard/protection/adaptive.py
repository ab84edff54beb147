"""The attack that knows the rejector: it wants an image outside T that has no witness within ε."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from classguard.attacks.margins import soft_margin
from classguard.attacks.norms import TINY, Norm, just_inside, per_image
from classguard.attacks.pgd import pgd
from classguard.models.classifier import Classifier
from classguard.protection.search.nearest import NearestSearch
from classguard.steps import Steps

INNER_STEPS = 3
ROUND = 10  # outer steps between two trials of the real search
MOMENTUM = 0.5


@dataclass(frozen=True)
class Rejector:
    """What the attacker knows of the protection, which is everything."""

    classifier: Classifier
    protected: Tensor  # a mask of the outputs
    norm: Norm
    sizes: Sequence[float]
    eps: float

    def targets(self, images: Tensor) -> Tensor:
        return self.protected.expand(len(images), -1)

    def distances(self, images: Tensor) -> Steps[Tensor]:
        """By the real search. 0 for an image that is flagged or inconclusive."""
        logits = self.classifier.logits(images)
        outside = logits.amax(1).isfinite() & ~self.protected[logits.argmax(1)]
        searched, targets = images[outside], self.targets(images)[outside]
        search = NearestSearch(self.classifier, self.norm, self.sizes)
        found = yield from search.alone(searched, logits[outside], targets)
        distances = torch.zeros(len(images), dtype=torch.float64)
        distances[outside.cpu()] = torch.tensor(found.distance).masked_fill(
            torch.tensor(found.failed), 0
        )
        return distances


def adaptive_attack(
    rejector: Rejector, images: Tensor, start: Tensor, norm: Norm, budgets: Tensor, steps: int
) -> Steps[Tensor]:
    """For each image, the point within its budget that the real search puts farthest from T.

    An inner PGD finds the worst point of the ε ball, and an outer step lowers the margin there.
    `start` is itself a candidate, so the result gets past whenever `start` does.
    """
    best, point, offset, momentum = (
        start.clone(),
        start.clone(),
        *torch.zeros(2, *start.shape, device=start.device),
    )
    farthest = yield from rejector.distances(start)
    differentiate = rejector.classifier.differentiate
    for first in range(0, steps, ROUND):
        rows = (farthest <= rejector.eps).nonzero()[:, 0]
        if not len(rows):
            break
        clean, here, radius = images[rows], point[rows], just_inside(budgets[rows])
        targets, eps = rejector.targets(here), torch.full_like(radius, rejector.eps)
        for step in range(first, min(first + ROUND, steps)):
            worst, _ = yield from pgd(
                differentiate, here, targets, rejector.norm, eps, INNER_STEPS, here + offset[rows]
            )
            offset[rows] = worst - here
            gradient = differentiate(worst, soft_margin, targets).gradient.nan_to_num(0, 0, 0)
            momentum[rows] = MOMENTUM * momentum[rows] + gradient / per_image(
                norm.dual(gradient).clamp_min(TINY), gradient
            )
            step_size = per_image(radius, here) * (0.02 + 0.3 * (1 - step / steps) ** 2)
            moved = here - clean - step_size * norm.ascent(momentum[rows])
            here = (clean + norm.project(moved, radius)).clamp(0, 1)
            yield
        point[rows] = here
        distances = yield from rejector.distances(here)
        better = distances > farthest[rows]
        best[rows[better]], farthest[rows[better]] = here[better], distances[better]
    return best
