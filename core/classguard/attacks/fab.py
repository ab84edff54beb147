"""Targeted FAB, which walks along the boundary (Croce and Hein 2020, arXiv:1907.02044)."""

import torch
from torch import Tensor

from classguard.attacks.best import Best, Forward
from classguard.attacks.norms import TINY, Norm, just_inside, per_image
from classguard.models.gradients import Differentiate, dot
from classguard.models.margins import aimed_margin, hard_margin
from classguard.models.shared_calls import shared
from classguard.steps import Steps

MOST_BIAS = 0.1  # α_max: the weight of the step from the clean image
OVERSHOOT = 1.05  # η
RETREAT = 0.9  # β: the share of an adversarial perturbation that the next step starts from
NEWTON_STEPS = 8


def fab(
    differentiate: Differentiate,
    forward: Forward,
    images: Tensor,
    targets: Tensor,
    norm: Norm,
    eps: Tensor,
    steps: int,
    aim: Tensor,
) -> Steps[Best]:
    """Look for the nearest point of the class `aim`. Only the points within ε are kept."""
    best, point, radius = Best.at(images, forward(images), targets), images, just_inside(eps)
    for _ in range(steps):
        _, margin, gradient = yield from shared(differentiate, point, aimed_margin, aim, targets)
        margin, gradient = margin.nan_to_num(0, 0, 0), gradient.nan_to_num(0, 0, 0)
        from_here = to_plane(point, gradient, -margin, norm)
        from_clean = to_plane(images, gradient, dot(gradient, point - images) - margin, norm)
        here, clean = norm.measure(from_here), norm.measure(from_clean)
        bias = per_image((here / (here + clean).clamp_min(TINY)).clamp_max(MOST_BIAS), images)
        point = torch.lerp(point + OVERSHOOT * from_here, images + OVERSHOOT * from_clean, bias)
        point = point.clamp(0, 1)
        logits = yield from shared(forward, point)
        within = norm.measure(point - images) <= radius
        best.offer(point, logits.masked_fill(~within[:, None], torch.nan))
        crossed = per_image(hard_margin(logits, targets) > 0, images)
        point = torch.where(crossed, torch.lerp(images, point, RETREAT), point)
    return best


def to_plane(points: Tensor, normal: Tensor, gain: Tensor, norm: Norm) -> Tensor:
    """The shortest step within [0, 1] whose product with `normal` is `gain`, or is nearest to it.

    Each pixel moves along the steepest ascent until it meets the box. The product is concave and
    piecewise linear in the step's length, so Newton's method reaches that length from below.
    """
    normal = normal * per_image(gain.sign(), normal)
    room = torch.where(normal > 0, 1 - points, points)
    speed, weight = norm.ascent(normal).abs(), normal.abs()
    length, rate = torch.zeros_like(gain), speed * weight
    for _ in range(NEWTON_STEPS):
        free = per_image(length, speed) * speed
        slope = dot(rate, free < room)
        short = gain.abs() - dot(weight, torch.minimum(free, room))
        length = length + torch.where(slope > 0, short / slope, 0).nan_to_num(0, 0, 0)
    return normal.sign() * torch.minimum(per_image(length, speed) * speed, room)
