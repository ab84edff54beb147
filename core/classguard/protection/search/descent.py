"""A search of fixed length from one start, which follows the decision boundary inward.

It steps as the nearest search does, but anneals its step size and temperature to almost 0, and
never stops early. The default search trades that precision for speed.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from classguard.attacks.norms import Norm, per_image
from classguard.models.classifier import Classifier
from classguard.models.gradients import dot
from classguard.models.margins import hard_margin, tempered_margin
from classguard.models.shared_calls import shared
from classguard.protection.search.config import CONFIG, THOROUGH
from classguard.protection.search.state import MIN_DEFICIT
from classguard.protection.search.witnesses import clearly_inside
from classguard.steps import Steps


class Descent(NamedTuple):
    """One entry per image."""

    point: Tensor  # the nearest witness, or without one the point that came nearest to being one
    distance: Tensor  # infinite if the point is no witness
    boundary: Tensor  # the distance, or its linear estimate; infinite without a usable gradient

    def where(self, kept: Tensor, other: "Descent") -> "Descent":
        return Descent(*(a.where(per_image(kept, a), b) for a, b in zip(self, other, strict=True)))

    def or_better(self, other: "Descent") -> "Descent":
        """Any witness is better than any estimate."""
        hopeful = self.distance.isinf() & (other.boundary < self.boundary)
        return other.where((other.distance < self.distance) | hopeful, self)


def descend(
    model: Classifier,
    images: Tensor,
    logits: Tensor,
    targets: Tensor,
    norm: Norm,
    max_radius: float,
    aim: Tensor,
    point: Tensor,
    steps: int,
    last_step: float,
) -> Steps[Descent]:
    """From `point`, toward the `aim` classes. The step size falls to `last_step`, in radii."""
    unknown = images.new_full([len(images)], torch.inf)
    best, momentum = Descent(point, unknown, unknown), torch.zeros_like(images)
    deficit = (-hard_margin(logits, targets)).clamp_min(MIN_DEFICIT)
    for step in range(steps):
        left = (1 + math.cos(math.pi * step / (steps - 1))) / 2  # from 1 to 0
        step_size = last_step + (THOROUGH.first_step - last_step) * left**THOROUGH.step_power
        temperature = deficit * (THOROUGH.temperature * step_size)
        seen, _, gradient = yield from shared(
            model.differentiate, point, tempered_margin, aim, targets, temperature
        )

        change = point - images
        gradient = gradient * (point != (gradient > 0))  # 0 where it leads out of [0, 1]
        length, grad_norm = norm.measure(change), norm.dual(gradient)
        direction = (gradient / per_image(grad_norm, gradient)).nan_to_num(0, 0, 0)
        margin = hard_margin(seen.masked_fill(targets & ~aim, -torch.inf), targets)
        boundary = (length - margin / grad_norm).nan_to_num(torch.inf, torch.inf, 0)
        inside = clearly_inside(seen, targets, CONFIG.caution)
        estimate = length.where(inside, boundary.where(length > 0, torch.inf))
        best = best.or_better(Descent(point, length.where(inside, torch.inf), estimate))

        gap = (length - dot(direction, change)).clamp_min(0)
        radius = THOROUGH.overshoot * boundary - THOROUGH.gain * left**2 * gap
        limited = radius.clamp(length / THOROUGH.max_change, length * THOROUGH.max_change)
        radius = limited.where(length > 0, radius).clamp_max(max_radius)
        radius = radius.minimum(THOROUGH.min_progress * best.distance)
        momentum = THOROUGH.momentum * momentum + direction
        change = change * per_image((radius / length).nan_to_num(0, 0), change)
        stride = radius * torch.where(length > 0, step_size, 1)
        change = change + per_image(stride, change) * norm.ascent(momentum)
        point = (images + norm.project(change, radius)).clamp(0, 1)
    return best
