"""Auto-PGD, which sets its own step size (Croce and Hein 2020, arXiv:2003.01690, Algorithm 1)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.attacker import AttackBatch
from classguard.attacks.best import Best
from classguard.attacks.norms import Norm, just_inside, per_image
from classguard.attacks.pgd import random_start
from classguard.models.gradients import Differentiate
from classguard.models.margins import aimed_margin, soft_margin
from classguard.models.shared_calls import shared
from classguard.steps import Steps

MOMENTUM = 0.25
RISING_SHARE = 0.75  # of the steps between two checkpoints must raise the loss, or the step halves


def apgd_attack(batch: AttackBatch) -> Steps[Tensor]:
    differentiate, threat = batch.model.exact().differentiate, (batch.norm, batch.eps)
    best = yield from apgd(
        differentiate, batch.images, batch.targets, *threat, batch.steps, batch.randoms
    )
    return best.points


def apgd(
    differentiate: Differentiate,
    images: Tensor,
    targets: Tensor,
    norm: Norm,
    eps: Tensor,
    steps: int,
    randoms: Sequence[np.random.Generator],
    aim: Tensor | None = None,
) -> Steps[Best]:
    """APGD-CE toward the target set or, with the mask of one class to `aim` at, targeted APGD-DLR.

    The log-odds stand in for the cross-entropy: they rank points alike, and do not underflow.
    """
    radius = just_inside(eps)
    objective = (soft_margin, targets) if aim is None else (targeted_dlr, aim, targets)

    def project(points: Tensor) -> Tensor:
        return (images + norm.project(points - images, radius)).clamp(0, 1)

    def where(mask: Tensor, these: Tensor, others: Tensor) -> Tensor:
        return torch.where(per_image(mask, these), these, others)

    point = previous = project(random_start(images, norm, eps, randoms))
    logits, loss, gradient = yield from shared(differentiate, point, *objective)
    best, step_size = Best.at(point, logits, targets), 2 * radius
    top_point, top_loss, top_gradient = point, loss.nan_to_num(-torch.inf), gradient
    checked_loss, halved = top_loss, torch.ones_like(eps, dtype=torch.bool)
    rises, periods = torch.zeros_like(eps), checkpoints(steps)
    for step in range(1, steps + 1):
        direction = norm.ascent(gradient.nan_to_num(0, 0, 0))
        moved = project(point + per_image(step_size, point) * direction)
        if step > 1:
            moved = project(torch.lerp(moved, 2 * point - previous, MOMENTUM))
        previous, point, last_loss = point, moved, loss
        logits, loss, gradient = yield from shared(differentiate, point, *objective)
        best.offer(point, logits)
        rises += loss > last_loss
        higher = loss > top_loss
        top_point, top_loss = where(higher, point, top_point), where(higher, loss, top_loss)
        top_gradient = where(higher, gradient, top_gradient)
        if step in periods:
            halved = (rises < RISING_SHARE * periods[step]) | (~halved & (top_loss <= checked_loss))
            step_size = where(halved, step_size / 2, step_size)
            point, loss = where(halved, top_point, point), where(halved, top_loss, loss)
            gradient = where(halved, top_gradient, gradient)
            checked_loss, rises = top_loss, torch.zeros_like(rises)
    return best


def checkpoints(steps: int) -> dict[int, int]:
    """The steps at which the step size may halve, each with the steps since the last of them."""
    periods, last, percent, gap = {}, 0, 22, 22
    while (step := math.ceil(percent * steps / 100)) < steps:
        if step > last:
            periods[step], last = step - last, step
        gap = max(gap - 3, 6)
        percent += gap
    return periods


def targeted_dlr(logits: Tensor, aim: Tensor, targets: Tensor) -> Tensor:
    """The paper's equation (7). It needs four classes; with fewer, this is the plain margin."""
    margin = aimed_margin(logits, aim, targets)
    if logits.shape[1] < 4:
        return margin
    first, _, third, fourth = logits.topk(4).values.T
    return margin / torch.where(fourth.isfinite(), first - (third + fourth) / 2 + 1e-12, 1)
