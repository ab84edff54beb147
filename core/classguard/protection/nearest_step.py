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
from classguard.models import devices
from classguard.models.classifier import Classifier
from classguard.models.gradients import differentiate
from classguard.protection.witnesses import clearly_inside

CYCLE = 10  # steps after which the stride is long again, to leave a poor local peak
MOST_STEPS = 4 * CYCLE
OPENING = 3  # steps that settle the direction, short of the boundary
MOMENTUM = 0.35
TOLERANCE = 0.11  # how far a distance may exceed its estimate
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
    rugged: Tensor  # from 0 to 1: how little its recent gradients had to do with its perturbation
    bend: Tensor  # the largest relative error seen in the linear picture of the model
    done: Tensor
    broken: Tensor  # done for want of a usable gradient

    @classmethod
    def start(cls, images: Tensor, logits: Tensor, targets: Tensor, aim: Tensor) -> Self:
        still, zeros = torch.zeros_like(images), images.new_zeros(len(images))
        far = zeros + torch.inf
        state = images, still, images, far, zeros, zeros, torch.zeros_like(logits), zeros, zeros
        return cls(images, logits, targets, aim, *state, zeros.bool(), zeros.bool())

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, others: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(torch.cat([getattr(self, n), getattr(others, n)]) for n in names))

    def put(self, rows: Tensor, others: Self) -> Self:
        """A copy with `others` in these rows."""
        names = [field.name for field in fields(self)]
        return type(self)(
            *(getattr(self, n).index_copy(0, rows, getattr(others, n)) for n in names)
        )

    def unless(self, kept: Tensor, old: Self) -> Self:
        """A copy with the `kept` rows as they are in `old`."""
        pairs = ((getattr(old, field.name), getattr(self, field.name)) for field in fields(self))
        return type(self)(*(a if a is b else a.where(per_image(kept, a), b) for a, b in pairs))


@dataclass(frozen=True)
class Survey:
    """What one gradient says at each climber's point. Lengths are in the norm of the search."""

    inside: Tensor  # whether the point is in the target set
    size: Tensor  # of its perturbation
    uphill: Tensor  # the gradient over the pixels that the box leaves free, of dual norm 1
    boundary: Tensor  # the radius at which the margin would be 0, if only the radius changed
    slack: Tensor  # the Frank–Wolfe gap: the most radius that a better direction could save
    turning: Tensor  # the part of it that is not about rival classes
    blur: Tensor  # the radius past the boundary at which a rough twin's word is enough
    offset: Tensor
    bend: Tensor
    broken: Tensor  # no usable gradient
    unjudged: Tensor  # in doubt, so that the step must be taken again


def advance(model: Classifier, before: Climbers, norm: Norm, sizes: Tensor) -> Climbers:
    """Take one gradient. On a GPU it reads no result, and leaves the finished as they are."""
    climbers, seen = before, _survey(model, before, norm)
    nearer = seen.inside & (seen.size < climbers.distance)
    lost = ((seen.turning / seen.size.clamp_min(TINY) - 0.7) / 0.25).clamp(0, 1)
    rugged = torch.maximum(0.95 * climbers.rugged, lost * (climbers.steps > 0))
    climbers = replace(
        climbers,
        witness=torch.where(per_image(nearer, climbers.point), climbers.point, climbers.witness),
        distance=torch.where(nearer, seen.size, climbers.distance),
        momentum=per_image(MOMENTUM * (1 + rugged), seen.uphill) * climbers.momentum + seen.uphill,
        misses=torch.where(seen.inside, 0, climbers.misses + (climbers.steps > OPENING)),
        offset=seen.offset,
        rugged=rugged,
        bend=torch.maximum(climbers.bend, seen.bend),
    )
    steps, distance = climbers.steps, climbers.distance
    found = distance.isfinite()

    # The next listed ε below the witness decides a cell of the table, so it is fought for while
    # it is within reach. Early gradients understate the reach, and get more benefit of the doubt.
    below = torch.where(sizes < (distance * (1 + 5e-6))[:, None], sizes, 0).amax(1)
    contested = (below > 0) & (seen.boundary - (0.75 + 3.5 / (steps + 1)) * seen.slack <= below)
    # On a network about half of the slack is there to be had, and on a linear model all of it.
    estimate, bound = seen.boundary - seen.slack / 2, seen.boundary - seen.slack
    refined = found & (1 - estimate / distance <= TOLERANCE)
    refined &= 1 - bound / distance <= LINEAR_TOLERANCE + 6 * climbers.bend
    beyond = ~found & (steps > OPENING)
    done = seen.broken | (steps + 1 >= MOST_STEPS) | ((refined | beyond) & ~contested)

    radius = _next_radius(climbers, seen).clamp_min(1e-6).minimum(sizes[-1])
    close = refined | ((radius - below).abs() < 0.18 * below)
    decisive = found & contested & close & ((radius > below) | (climbers.misses > 0))
    radius = just_inside(torch.where(decisive, below, radius))
    stride = radius * (0.1 + 2.2 / (1 + steps % CYCLE / 2) ** 1.35)
    stride = stride.lerp(stride.minimum(0.6 * radius), rugged)
    # The last two cycles settle on the ridge between rival classes.
    stride = stride * 0.3 ** (steps % MOST_STEPS // CYCLE - 1).clamp_min(0)
    change = climbers.point - climbers.images
    change = change * per_image(radius / seen.size.clamp_min(TINY), change)
    change = change + per_image(stride, change) * norm.ascent(climbers.momentum)
    point = (climbers.images + norm.project(change, radius)).clamp(0, 1)
    after = replace(climbers, point=point, steps=steps + 1, done=done, broken=seen.broken)
    return after.unless(before.done | seen.unjudged, before) if _blind(point) else after


def _blind(images: Tensor) -> bool:
    return devices.steps_unwatched(images.device) > 1


def _survey(model: Classifier, climbers: Climbers, norm: Norm) -> Survey:
    point, targets, steps = climbers.point, climbers.targets, climbers.steps
    aim = torch.where((steps < OPENING)[:, None], climbers.aim, targets)
    deficit = -hard_margin(climbers.logits, targets)
    temperature = (deficit * (0.28 * 0.75**steps).clamp_min(0.01)).clamp_min(1e-6)
    logits, _, gradient = model.differentiate(point, tempered_margin, aim, targets, temperature)
    offset, unjudged = climbers.offset, climbers.done
    if model.rough:
        offset, unjudged = _offset(model, climbers, logits)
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
    blur = (BLUR * deficit).clamp_max(model.doubt) / steepness
    return Survey(
        inside,
        size,
        uphill,
        size - margin / steepness,
        slack,
        turning,
        blur,
        offset,
        bend,
        broken,
        unjudged,
    )


def _offset(model: Classifier, climbers: Climbers, rough: Tensor) -> tuple[Tensor, Tensor]:
    """Most of a rough twin's error is the same all around an image, and is known at the image.

    Where the rest could turn the verdict, the model itself is asked. A GPU cannot count such
    images without a wait, so it takes a fixed number, and the mask of the others is returned too.
    """
    first = (climbers.steps == 0)[:, None]
    offset = torch.where(first, climbers.logits - rough, climbers.offset).nan_to_num(0, 0, 0)
    close = (hard_margin(rough + offset, climbers.targets).abs() < model.doubt) & (
        climbers.steps > 0
    )
    close &= ~climbers.done
    rows = close.int().topk(1 + len(close) // 8).indices if _blind(rough) else close.nonzero()[:, 0]
    exact = (model.logits(climbers.point[rows]) - rough[rows]).nan_to_num(0, 0, 0)
    offset[rows] = exact.where(close[rows, None], offset[rows])
    return offset, close.index_fill(0, rows, False)


def _next_radius(climbers: Climbers, seen: Survey) -> Tensor:
    """At first the estimate itself, where gradients are most telling; then just past the
    boundary, and further past it with each miss. On rugged ground a miss is the direction's fault,
    and a larger ball would only be more rugged."""
    steps, misses, rugged = climbers.steps, climbers.misses, climbers.rugged
    allowance = torch.where(steps < OPENING, -0.5, (0.32 * misses - 0.13) * (1 - rugged))
    radius = seen.boundary * (1.005 + 0.005 * misses) + allowance * seen.slack + seen.blur
    radius = radius.lerp(radius.minimum(1.2 * seen.size), rugged)
    radius = torch.where(steps == 0, 0.97 * radius, radius.clamp(seen.size / 2, seen.size * 2))
    return torch.minimum(radius, 0.998 * climbers.distance)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).flatten(1).sum(1)
