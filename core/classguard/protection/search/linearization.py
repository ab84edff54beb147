"""What one gradient says about the way to the boundary."""

from dataclasses import dataclass

import torch
from torch import Tensor

from classguard.attacks.margins import hard_margin, tempered_margin
from classguard.attacks.norms import TINY, Norm, per_image
from classguard.models.classifier import Classifier
from classguard.models.gradients import differentiate
from classguard.protection.search.state import SearchState
from classguard.protection.search.witnesses import clearly_inside

OPENING = 3  # steps that settle the direction, short of the boundary


@dataclass(frozen=True)
class Linearization:
    """One entry for each climber's point. Lengths are in the norm of the search."""

    inside: Tensor  # whether the point seems to be in the target set
    sure: Tensor  # whether that can be taken without a verdict
    size: Tensor  # of its perturbation
    uphill: Tensor  # the gradient over the pixels that the box leaves free, of dual norm 1
    boundary: Tensor  # the radius at which the margin would be 0, if only the radius changed
    slack: Tensor  # the Frank–Wolfe gap: the most radius that a better direction could save
    turning: Tensor  # the part of it that is not about rival classes
    blur: Tensor  # how far a rough twin may misplace the boundary
    offset: Tensor
    nonlinearity: Tensor
    broken: Tensor  # no usable gradient, or a twin that a verdict has shown to be far off


def linearize(model: Classifier, state: SearchState, norm: Norm) -> Linearization:
    point, targets, steps = state.point, state.targets, state.steps
    aim = torch.where((steps < OPENING)[:, None], state.aim, targets)
    deficit = -hard_margin(state.logits, targets)
    temperature = (deficit * (0.28 * 0.75**steps).clamp_min(0.01)).clamp_min(1e-6)
    logits, _, gradient = model.differentiate(point, tempered_margin, aim, targets, temperature)

    # Most of a rough twin's error is the same all around an image, and each verdict shows it.
    judged, offset = ~state.exact_logits.isnan().any(1), state.offset
    misled = torch.zeros_like(judged)
    if model.low_precision:
        surprise = hard_margin(logits + offset, targets) - hard_margin(state.exact_logits, targets)
        misled = (steps > 0) & (surprise.abs() > 3 * model.margin_error + deficit / 2)
        offset = (state.exact_logits - logits).nan_to_num(0, 0, 0).where(judged[:, None], offset)
        logits = logits + offset
    inside = clearly_inside(logits, targets, caution=2)
    sure = judged | (hard_margin(logits, targets) >= model.margin_error)

    # On a linear model, the gradient accounts for all that the logits have gained since x.
    change = point - state.images
    *_, weights = differentiate(torch.clone, logits, tempered_margin, aim, targets, temperature)
    gained = _dot(weights, (logits - state.logits).nan_to_num(0))
    nonlinearity = (_dot(gradient, change) / gained - 1).abs().nan_to_num(0) * (steps > 0)

    free = (point - 0.5).mul_(gradient.sign()).lt_(0.5)  # 0 where uphill leads out of [0, 1]
    gradient = gradient * free
    grad_norm = norm.dual(gradient)
    broken = ~(grad_norm.isfinite() & logits.amax(1).isfinite()) | ((grad_norm == 0) & ~inside)
    grad_norm = grad_norm.clamp_min(TINY)
    uphill, size = gradient / per_image(grad_norm, gradient), norm.measure(change)
    margin = hard_margin(logits.masked_fill(targets & ~aim, -torch.inf), targets)
    turning = norm.measure(change * free) - _dot(uphill, change)
    levelling = (_dot(weights, logits.nan_to_num(0, 0, 0)) - margin) / grad_norm  # of the rivals
    return Linearization(
        inside=inside,
        sure=sure,
        size=size,
        uphill=uphill,
        boundary=size - margin / grad_norm,
        slack=turning.clamp_min(0) + levelling.clamp_min(0),
        turning=turning,
        blur=model.margin_error / grad_norm,
        offset=offset,
        nonlinearity=nonlinearity,
        broken=broken | misled,
    )


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).flatten(1).sum(1)
