"""The distance to the decision boundary, estimated from one gradient as in DeepFool
(Moosavi-Dezfooli et al. 2016, arXiv:1511.04599)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from classguard.attacks.norms import TINY, Norm, per_image
from classguard.models.classifier import Classifier
from classguard.models.gradients import differentiate, dot
from classguard.models.margins import hard_margin, tempered_margin
from classguard.protection.search.config import CONFIG
from classguard.protection.search.state import SearchState
from classguard.protection.search.witnesses import clearly_inside

MIN_TEMPERATURE = 1e-6  # in logits, against division by 0


@dataclass(frozen=True)
class Linearization:
    """One entry for each image's current point. Lengths are in the norm of the search."""

    inside: Tensor  # whether the surrogate predicts a target class
    sure: Tensor  # whether that holds despite the surrogate's error
    length: Tensor  # of the perturbation
    direction: Tensor  # the gradient over the pixels that the box leaves free, of dual norm 1
    boundary: Tensor  # the radius at which the margin would be 0, if only the radius changed
    gap: Tensor  # the Frank–Wolfe gap: the most radius that a better direction could save
    misalignment: Tensor  # the part of the gap that is not due to rival classes
    boundary_error: Tensor  # how far a low-precision surrogate may misplace the boundary
    offset: Tensor  # as in SearchState
    nonlinearity: Tensor  # the relative error of the linear model, between the image and the point
    failed: Tensor  # no usable gradient, or a surrogate that is far from the exact logits


def linearize(model: Classifier, state: SearchState, norm: Norm) -> Linearization:
    point, targets, steps = state.point, state.targets, state.steps
    aim = torch.where((steps < CONFIG.opening_steps)[:, None], state.aim, targets)
    deficit = -hard_margin(state.logits, targets)
    annealed = (CONFIG.temperature * CONFIG.cooling**steps).clamp_min(CONFIG.min_temperature)
    temperature = (deficit * annealed).clamp_min(MIN_TEMPERATURE)
    logits, _, gradient = model.differentiate(point, tempered_margin, aim, targets, temperature)

    # A low-precision surrogate's error is nearly constant around an image, so the error at the last
    # verified point is subtracted.
    verified, offset = ~state.exact_logits.isnan().any(1), state.offset
    far_off = torch.zeros_like(verified)
    if model.low_precision:
        error = hard_margin(logits + offset, targets) - hard_margin(state.exact_logits, targets)
        limit = CONFIG.failure_errors * model.margin_error + CONFIG.failure_deficit * deficit
        far_off = (steps > 0) & (error.abs() > limit)
        offset = (state.exact_logits - logits).nan_to_num(0, 0, 0).where(verified[:, None], offset)
        logits = logits + offset
    inside = clearly_inside(logits, targets, CONFIG.caution)
    sure = verified | (hard_margin(logits, targets) >= model.margin_error)

    # On a linear model, the gradient accounts for all that the logits have gained since x.
    change = point - state.images
    *_, weights = differentiate(torch.clone, logits, tempered_margin, aim, targets, temperature)
    gained = dot(weights, (logits - state.logits).nan_to_num(0))
    nonlinearity = (dot(gradient, change) / gained - 1).abs().nan_to_num(0) * (steps > 0)

    free = (point - 0.5).mul_(gradient.sign()).lt_(0.5)  # 0 where the gradient leads out of [0, 1]
    gradient = gradient * free
    grad_norm = norm.dual(gradient)
    failed = ~(grad_norm.isfinite() & logits.amax(1).isfinite()) | ((grad_norm == 0) & ~inside)
    grad_norm = grad_norm.clamp_min(TINY)
    direction, length = gradient / per_image(grad_norm, gradient), norm.measure(change)
    margin = hard_margin(logits.masked_fill(targets & ~aim, -torch.inf), targets)
    misalignment = norm.measure(change * free) - dot(direction, change)
    rivalry = (dot(weights, logits.nan_to_num(0, 0, 0)) - margin) / grad_norm
    return Linearization(
        inside=inside,
        sure=sure,
        length=length,
        direction=direction,
        boundary=length - margin / grad_norm,
        gap=misalignment.clamp_min(0) + rivalry.clamp_min(0),
        misalignment=misalignment,
        boundary_error=model.margin_error / grad_norm,
        offset=offset,
        nonlinearity=nonlinearity,
        failed=failed | far_off,
    )
