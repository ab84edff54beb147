"""One step of the nearest-witness search. docs/methods.md explains it.

Each image climbs its margin inside a ball of its own, whose radius follows the estimate of its
distance. Nothing here is random, and no image's path depends on another's.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor

from classguard.attacks.margins import hard_margin, tempered_margin
from classguard.attacks.norms import TINY, Norm, just_inside, per_image
from classguard.models.classifier import Classifier
from classguard.models.gradients import differentiate
from classguard.models.mixing import margin_error
from classguard.protection.witnesses import clearly_inside

CYCLE = 14  # steps after which the stride is long again, to leave a poor local peak
MOST_STEPS = 3 * CYCLE
OPENING = 3  # steps that settle the direction, short of the boundary
MOMENTUM = 0.4
TOLERANCE = 0.12  # how far a distance may exceed its estimate
LINEAR_TOLERANCE = 0.015  # and its lower bound, on a linear model
BLUR = 0.02  # the most of its distance that an image gives up to spare a float32 pass


@dataclass(frozen=True)
class Climbers:
    """The images under search, one a row."""

    images: Tensor
    logits: Tensor  # of the images
    targets: Tensor
    aim: Tensor  # the target class to head for during the opening
    point: Tensor
    momentum: Tensor
    witness: Tensor
    distance: Tensor  # of the witness; infinite until there is one
    steps: Tensor
    misses: Tensor  # steps in a row that fell short of the boundary
    offset: Tensor  # the model's logits less its twin's, where they were last compared
    bend: Tensor  # the largest relative error seen in the linear picture of the model

    @classmethod
    def start(cls, images: Tensor, logits: Tensor, targets: Tensor, aim: Tensor) -> Self:
        still, zeros = torch.zeros_like(images), images.new_zeros(len(images))
        far = zeros + torch.inf
        state = images, still, images, far, zeros, zeros, torch.zeros_like(logits), zeros
        return cls(images, logits, targets, aim, *state)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, others: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(torch.cat([getattr(self, n), getattr(others, n)]) for n in names))


@dataclass(frozen=True)
class Survey:
    """What one gradient says at each climber's point. Lengths are in the norm of the search."""

    inside: Tensor  # whether the point is in the target set
    size: Tensor  # of its perturbation
    uphill: Tensor  # the gradient over the pixels that the box leaves free, of dual norm 1
    boundary: Tensor  # the radius at which the margin would be 0, if only the radius changed
    slack: Tensor  # the Frank–Wolfe gap: the most radius that a better direction could save
    blur: Tensor  # the radius past the boundary at which a rough twin's word is enough
    offset: Tensor
    bend: Tensor
    broken: Tensor  # no usable gradient


def advance(
    model: Classifier, climbers: Climbers, norm: Norm, sizes: Tensor
) -> tuple[Climbers, Tensor, Tensor]:
    """Take one gradient. Returns the climbers, which of them are done, and which broke down."""
    seen = _survey(model, climbers, norm)
    nearer = seen.inside & (seen.size < climbers.distance)
    climbers = replace(
        climbers,
        witness=torch.where(per_image(nearer, climbers.point), climbers.point, climbers.witness),
        distance=torch.where(nearer, seen.size, climbers.distance),
        momentum=MOMENTUM * climbers.momentum + seen.uphill,
        misses=torch.where(seen.inside, 0, climbers.misses + (climbers.steps > OPENING)),
        offset=seen.offset,
        bend=torch.maximum(climbers.bend, seen.bend),
    )
    steps, distance = climbers.steps, climbers.distance
    found = distance.isfinite()

    # The next listed ε below the witness decides a cell of the table, so it is fought for while
    # it is within reach. Early gradients understate the reach, and get more benefit of the doubt.
    below = torch.where(sizes < (distance * (1 + 5e-6))[:, None], sizes, 0).amax(1)
    contested = (below > 0) & (seen.boundary - (1 + 3 / (steps + 1)) * seen.slack <= below)
    # On a network about half of the slack is there to be had, and on a linear model all of it.
    estimate, bound = seen.boundary - seen.slack / 2, seen.boundary - seen.slack
    refined = found & (1 - estimate / distance <= TOLERANCE)
    refined &= 1 - bound / distance <= LINEAR_TOLERANCE + 6 * climbers.bend
    beyond = ~found & (steps > OPENING)
    done = seen.broken | (steps + 1 >= MOST_STEPS) | ((refined | beyond) & ~contested)

    radius = _next_radius(climbers, seen).clamp_min(1e-6).minimum(sizes[-1])
    close = refined | ((radius - below).abs() < 0.25 * below)
    decisive = found & contested & close & ((radius > below) | (climbers.misses > 0))
    radius = just_inside(torch.where(decisive, below, radius))
    stride = radius * (0.06 + 1.5 / (1 + steps % CYCLE / 2) ** 1.3)
    change = climbers.point - climbers.images
    change = change * per_image(radius / seen.size.clamp_min(TINY), change)
    change = change + per_image(stride, change) * norm.ascent(climbers.momentum)
    point = (climbers.images + norm.project(change, radius)).clamp(0, 1)
    return replace(climbers, point=point, steps=steps + 1), done, seen.broken


def _survey(model: Classifier, climbers: Climbers, norm: Norm) -> Survey:
    point, targets, steps = climbers.point, climbers.targets, climbers.steps
    aim = torch.where((steps < OPENING)[:, None], climbers.aim, targets)
    deficit = -hard_margin(climbers.logits, targets)
    temperature = (deficit * (0.2 * 0.75**steps).clamp_min(0.01)).clamp_min(1e-6)
    logits, _, gradient = model.differentiate(point, tempered_margin, aim, targets, temperature)
    offset, doubt = climbers.offset, torch.zeros_like(deficit)
    if model.rough:
        doubt = margin_error(climbers.logits)
        offset = _offset(model, climbers, logits, doubt)
        logits = logits + offset
    inside = clearly_inside(logits, targets, caution=2)
    change = point - climbers.images

    # On a linear model, the gradient accounts for all that the logits have gained since x.
    *_, weights = differentiate(torch.clone, logits, tempered_margin, aim, targets, temperature)
    gained = _dot(weights, (logits - climbers.logits).nan_to_num(0))
    bend = (_dot(gradient, change) / gained - 1).abs().nan_to_num(0) * (steps > 0)

    free = torch.where(gradient > 0, point < 1, point > 0)
    steepness = norm.dual(gradient * free)
    broken = ~(steepness.isfinite() & logits.amax(1).isfinite()) | ((steepness == 0) & ~inside)
    steepness = steepness.clamp_min(TINY)
    uphill = gradient * free / per_image(steepness, gradient)
    size = norm.measure(change)
    margin = hard_margin(logits.masked_fill(targets & ~aim, -torch.inf), targets)
    turning = norm.measure(change * free) - _dot(uphill, change)
    levelling = (
        _dot(weights, logits.nan_to_num(0, 0, 0)) - margin
    ) / steepness  # of the rival classes
    slack = turning.clamp_min(0) + levelling.clamp_min(0)
    blur = torch.minimum(doubt, BLUR * deficit) / steepness
    return Survey(
        inside, size, uphill, size - margin / steepness, slack, blur, offset, bend, broken
    )


def _offset(model: Classifier, climbers: Climbers, rough: Tensor, doubt: Tensor) -> Tensor:
    """Most of a rough twin's error is the same all around an image, and is known at the image.

    Where the rest could turn the verdict, the model itself is asked.
    """
    first = (climbers.steps == 0)[:, None]
    offset = torch.where(first, climbers.logits - rough, climbers.offset).nan_to_num(0, 0, 0)
    close = (hard_margin(rough + offset, climbers.targets).abs() < doubt) & (climbers.steps > 0)
    offset[close] = (model.logits(climbers.point[close]) - rough[close]).nan_to_num(0, 0, 0)
    return offset


def _next_radius(climbers: Climbers, seen: Survey) -> Tensor:
    """At first the estimate itself, where gradients are most telling; then just past the
    boundary, and further past it with each miss."""
    steps, misses = climbers.steps, climbers.misses
    allowance = torch.where(steps < OPENING, -0.5, 0.2 * misses - 0.15)
    radius = seen.boundary * (1.005 + 0.005 * misses) + allowance * seen.slack + seen.blur
    radius = torch.where(steps == 0, 0.8 * radius, radius.clamp(seen.size / 2, seen.size * 2))
    return torch.minimum(radius, 0.998 * climbers.distance)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).flatten(1).sum(1)
