"""Detecting gradient masking: whether the gradient explains how a model's outputs really change.

Rounding, `sign`, `detach` or `no_grad` in part of a model leave a plausible gradient that makes
a search miss the nearest adversarial example (obfuscated gradients; Athalye et al. 2018).
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from classguard.models.gradients import Differentiate, dot
from classguard.models.jumps import JumpWatch

MISLEADING = "The model's gradients do not match its real changes"
REMEDY = "remove any rounding, sign, randomness, detach() or no_grad() from it"

TOLERANCE = 0.2  # a missing orthogonal component of this relative norm adds 2% to an ℓ2 distance
LEVEL = 1 / 255
STEPS = LEVEL / 256, LEVEL / 16, LEVEL
DIRECTIONS, HALVINGS = 4, 10
SMALL, PAIRS = 3 * 64 * 64, 8  # images of more numbers than this get one pair
ROUNDOFF = 16 * torch.finfo(torch.float32).eps


class GradientError(NamedTuple):
    """The change that the gradient leaves unexplained, as a share of what it explains."""

    jump: float  # across the steepest place between two images
    slope: float  # over small steps in random directions, from there or from an image
    vanishes: bool  # whether it was zero or not a number wherever it was taken

    @property
    def misleading(self) -> bool:
        return max(self.jump, self.slope) > TOLERANCE


def gradient_error(
    model: Callable[[Tensor], Tensor], differentiate: Differentiate, images: Tensor
) -> GradientError:
    """Both functions must be in float32. A correct model of large images costs 7 forward passes.

    Its jumps are looked for, in 20 more, only if it runs an operator that could make one.

    NaN and infinite values are ignored here, since the search reports them itself.
    """
    random = torch.Generator().manual_seed(0)
    images = torch.cat([images[: 2 * PAIRS], 1 - images[:1]])
    pairs = min(len(images) // 2, PAIRS if images[0].numel() <= SMALL else 1)
    # From whole grey levels, no small step would cross a threshold of rounding.
    dither = torch.rand(images[: 2 * pairs].shape, generator=random).to(images.device)
    points = images[: 2 * pairs] * (1 - LEVEL) + LEVEL * dither
    first, second = points.chunk(2)
    watch = None if images[0].numel() <= SMALL else JumpWatch()
    with torch.no_grad():
        with watch or nullcontext():
            before = model(first)
        if watch and not watch.seen:
            score = _Score(model, differentiate, _contrast(before))
            return _with_slopes(0, score, [score.at(first, score.of(before))], random)
        after = model(second)
        score = _Score(model, differentiate, _contrast(after - before))
        ends = _steepest(score, first, second, score.of(before), score.of(after))
        start, end = (score.at(*each) for each in ends)
        explained = dot(start.gradient, end.images - start.images).abs()
        allowed = explained + 4 * start.typical.maximum(end.typical)
        jump = _share(_unexplained(start, end), allowed)
        return _with_slopes(jump, score, [start, score.at(first, score.of(before))], random)


class _Point(NamedTuple):
    images: Tensor
    score: Tensor
    gradient: Tensor
    typical: Tensor  # the change of the score under one grey level of noise, with its roundoff


@dataclass(frozen=True)
class _Score:
    """One number for each pair of images: a weighted sum of the logits."""

    model: Callable[[Tensor], Tensor]
    differentiate: Differentiate
    weights: Tensor  # pairs × classes

    def __call__(self, images: Tensor) -> Tensor:
        return self.of(self.model(images))

    def of(self, logits: Tensor) -> Tensor:
        return _weighted(logits, self.weights)

    def at(self, images: Tensor, score: Tensor) -> _Point:
        logits, _, gradient = self.differentiate(images, _weighted, self.weights)
        roundoff = ROUNDOFF * _weighted(logits.abs(), self.weights.abs())
        return _Point(images, score, gradient, LEVEL * gradient.flatten(1).norm(dim=1) + roundoff)


def _contrast(change: Tensor) -> Tensor:
    """Weights along a change of the logits. They sum to 0, as a common shift decides nothing."""
    known = change.isfinite()
    mean = change.where(known, 0).sum(1, keepdim=True) / known.sum(1, keepdim=True)
    return torch.nn.functional.normalize((change - mean).where(known, 0), eps=1e-30)


def _weighted(logits: Tensor, weights: Tensor) -> Tensor:
    return (logits.where(weights != 0, 0) * weights).sum(1)


def _steepest(
    score: _Score, starts: Tensor, ends: Tensor, low: Tensor, high: Tensor
) -> list[tuple[Tensor, Tensor]]:
    """The two ends of a short stretch, with their scores.

    Keeping the steeper half closes in on a threshold that small steps would never meet.
    """
    for _ in range(HALVINGS):
        middles = (starts + ends) / 2
        middle = score(middles)
        first = middle - low > high - middle
        starts = starts.where(first.view(-1, 1, 1, 1), middles)
        ends = middles.where(first.view(-1, 1, 1, 1), ends)
        low, high = low.where(first, middle), middle.where(first, high)
    return [(starts, low), (ends, high)]


def _with_slopes(
    jump: float, score: _Score, places: Sequence[_Point], random: torch.Generator
) -> GradientError:
    slope = max(_slope_error(score, each, random) for each in places)
    sizes = torch.cat([each.gradient.flatten(1).abs().sum(1) for each in places])
    return GradientError(jump, slope, not (sizes.isfinite() & (sizes > 0)).any())


def _slope_error(score: _Score, start: _Point, random: torch.Generator) -> float:
    """Over random directions, this estimates the relative norm of the gradient's missing part.

    Curvature spoils a large step and roundoff a small one, so one step that agrees is enough. The
    gradients at the far ends, which account for kinks, are taken only if they are needed.
    """
    signs = 2 * torch.randint(2, (DIRECTIONS, *start.images.shape), generator=random) - 1
    least = torch.inf
    for step in STEPS:
        moved = (start.images + step * signs.to(start.images)).clamp(0, 1)
        ends = [start._replace(images=each, score=score(each)) for each in moved]
        allowed = start.typical.expand(DIRECTIONS, -1) * step / LEVEL
        error = _share(torch.stack([_unexplained(start, end) for end in ends]), allowed)
        if error > TOLERANCE and step < LEVEL:  # at a whole level they would hide real errors
            ends = [score.at(end.images, end.score) for end in ends]
            error = _share(torch.stack([_unexplained(start, end) for end in ends]), allowed)
        if (least := min(least, error)) <= TOLERANCE:
            break
    return least


def _unexplained(start: _Point, end: _Point) -> Tensor:
    """How far the real change lies outside those that the gradients at the two ends predict."""
    one, other = (dot(each.gradient, end.images - start.images) for each in (start, end))
    change = end.score - start.score
    return change - change.clamp(one.minimum(other), one.maximum(other))


def _share(missed: Tensor, allowed: Tensor) -> float:
    known = missed.isfinite() & allowed.isfinite()
    return float(missed[known].norm() / allowed[known].norm().clamp_min(1e-30))
