"""Projected gradient ascent (Madry et al. 2018, arXiv:1706.06083). FGSM is its one-step case."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.attacker import AttackBatch
from classguard.attacks.norms import Norm, just_inside, per_image
from classguard.models.gradients import Differentiate
from classguard.models.margins import soft_margin
from classguard.models.shared_calls import shared
from classguard.steps import Steps


def fgsm_attack(batch: AttackBatch) -> Steps[Tensor]:
    """One step of ε from the image (Goodfellow et al. 2015, arXiv:1412.6572)."""
    return _ascend(batch, None)


def pgd_attack(batch: AttackBatch) -> Steps[Tensor]:
    return _ascend(batch, random_start(batch.images, batch.norm, batch.eps, batch.randoms))


def _ascend(batch: AttackBatch, start: Tensor | None) -> Steps[Tensor]:
    adversarial, _ = yield from pgd(
        batch.differentiate, batch.images, batch.targets, batch.norm, batch.eps, batch.steps, start
    )
    return adversarial


def pgd(
    differentiate: Differentiate,
    images: Tensor,
    targets: Tensor,
    norm: Norm,
    eps: Tensor,
    steps: int,
    start: Tensor | None = None,
) -> Steps[tuple[Tensor, Tensor]]:
    """Push each image toward its target classes, in `steps` steps of ε/√steps.

    Returns the last iterate, which lies in [0, 1] and within ε, and for each image whether its
    gradients were usable: all were finite, and at least one was not zero.
    """
    radius = just_inside(eps)
    step_size = per_image(radius / math.sqrt(steps), images)
    point = images if start is None else (images + norm.project(start - images, radius)).clamp(0, 1)
    grad_norm = torch.zeros_like(eps)
    for _ in range(steps):
        *_, gradient = yield from shared(differentiate, point, soft_margin, targets)
        grad_norm += norm.dual(gradient)
        moved = point - images + step_size * norm.ascent(gradient.nan_to_num(0, 0, 0))
        point = (images + norm.project(moved, radius)).clamp(0, 1)
    return point, grad_norm.isfinite() & (grad_norm > 0)


def random_start(
    images: Tensor, norm: Norm, eps: Tensor, randoms: Sequence[np.random.Generator]
) -> Tensor:
    """A random point of each ball. With a generator per image, batching does not change it."""
    noise = torch.stack([norm.draw(random, tuple(images.shape[1:])) for random in randoms])
    return images + per_image(eps, images) * noise.to(images.device)
