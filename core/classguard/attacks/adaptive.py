"""The adaptive attack: an adversarial example outside T that has no witness within ε."""

import torch
from torch import Tensor

from classguard.attacks.attacker import AttackBatch
from classguard.attacks.norms import TINY, just_inside, per_image
from classguard.attacks.pgd import pgd
from classguard.models.margins import soft_margin
from classguard.models.shared_calls import shared
from classguard.steps import Steps

INNER_STEPS = 3
ROUND = 10  # outer steps between two runs of the rejector's own search
MOMENTUM = 0.5


def adaptive_attack(batch: AttackBatch) -> Steps[Tensor]:
    """For each image, the point within its budget that the rejector's search puts farthest from T.

    An inner PGD finds the worst point of the rejector's ε ball, and an outer step lowers the margin
    there. `batch.start` is itself a candidate, so the result gets past whenever that does.
    """
    rejector, norm, steps = batch.rejector, batch.norm, batch.steps
    assert rejector is not None
    differentiate, best, point = batch.differentiate, batch.start.clone(), batch.start.clone()
    offset, momentum = torch.zeros(2, *point.shape, device=point.device)
    farthest = yield from rejector.distances(batch.start)
    for first in range(0, steps, ROUND):
        rows = (farthest <= rejector.eps).nonzero()[:, 0]
        if not len(rows):
            break
        clean, here, radius = batch.images[rows], point[rows], just_inside(batch.eps[rows])
        protected, eps = ~batch.targets[rows], torch.full_like(radius, rejector.eps)
        for step in range(first, min(first + ROUND, steps)):
            worst, _ = yield from pgd(
                differentiate, here, protected, rejector.norm, eps, INNER_STEPS, here + offset[rows]
            )
            offset[rows] = worst - here
            *_, gradient = yield from shared(differentiate, worst, soft_margin, protected)
            gradient = gradient.nan_to_num(0, 0, 0)
            grad_norm = per_image(norm.dual(gradient).clamp_min(TINY), gradient)
            momentum[rows] = MOMENTUM * momentum[rows] + gradient / grad_norm
            step_size = per_image(radius, here) * (0.02 + 0.3 * (1 - step / steps) ** 2)
            moved = here - clean - step_size * norm.ascent(momentum[rows])
            here = (clean + norm.project(moved, radius)).clamp(0, 1)
        point[rows] = here
        distances = yield from rejector.distances(here)
        better = distances > farthest[rows]
        best[rows[better]], farthest[rows[better]] = here[better], distances[better]
    return best
