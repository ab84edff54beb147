"""Whether a model's gradient accounts for the changes that its outputs really make.

Rounding, `sign`, `detach` or `no_grad` in part of a model leave a gradient that looks sound, and
that leads a search past the nearest witness (Athalye et al. 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from classguard.models.gradients import Differentiate

MISLEADING = "The model's gradients do not match its real changes"
REMEDY = "remove any rounding, sign, detach() or no_grad() from it"
TOLERANCE = 0.25  # a hidden gradient this long, beside one of length 1, adds 3% to an ℓ2 distance
LEVEL = 1 / 255
STEPS = LEVEL / 256, LEVEL / 16, LEVEL
DIRECTIONS, HALVINGS = 6, 10
SMALL, PAIRS = 3 * 64 * 64, 4  # larger images, in numbers, get one pair
ROUNDOFF = 16 * torch.finfo(torch.float32).eps


class GradientError(NamedTuple):
    """The change that the gradient leaves unexplained, as a share of what it explains."""

    slope: float  # over small steps in random directions
    jump: float  # at the steepest place between two images

    @property
    def misleading(self) -> bool:
        return max(self) > TOLERANCE


def gradient_error(
    model: Callable[[Tensor], Tensor], differentiate: Differentiate, images: Tensor
) -> GradientError:
    """Both functions must work in float32. Large images cost about 25 forward passes.

    What is not a number counts for nothing here, since a search fails on it by itself.
    """
    random = torch.Generator().manual_seed(0)
    images = torch.cat([images[: 2 * PAIRS], 1 - images[:1]])
    pairs = min(len(images) // 2, PAIRS if images[0].numel() <= SMALL else 1)
    # On whole grey levels, no small step would cross a threshold of rounding.
    dither = torch.rand(images[: 2 * pairs].shape, generator=random).to(images.device) - 0.5
    points = 1 - (1 - (images[: 2 * pairs] + LEVEL * dither).abs()).abs()
    with torch.no_grad():
        (starts, ends), (before, after) = points.chunk(2), model(points).chunk(2)
        score = _Score(model, differentiate, _contrast(after - before))
        jump = _jump_error(score, starts, ends, score.of(before), score.of(after))
        return GradientError(_slope_error(score, starts, random), jump)


def _contrast(change: Tensor) -> Tensor:
    """Weights along a change of the logits. They sum to 0, as a common shift decides nothing."""
    change = change.where(change.isfinite(), torch.nan)
    centred = (change - change.nanmean(1, keepdim=True)).nan_to_num(0)
    return torch.nn.functional.normalize(centred, eps=1e-30)


def _weighted(logits: Tensor, weights: Tensor) -> Tensor:
    return (logits.where(weights != 0, 0) * weights).sum(1)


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

    def slope(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient, and the typical change that a grey level of noise makes to the score."""
        logits, _, gradient = self.differentiate(images, _weighted, self.weights)
        roundoff = ROUNDOFF * _weighted(logits.abs(), self.weights.abs())
        return gradient, LEVEL * gradient.flatten(1).norm(dim=1) + roundoff


def _slope_error(score: _Score, images: Tensor, random: torch.Generator) -> float:
    """In random directions, this estimates the length of what the gradient lacks, over its own.

    Curvature spoils a large step and roundoff a small one, so the best of the sizes counts.
    """
    here, (gradient, typical) = score(images), score.slope(images)
    signs = 2 * torch.randint(2, (DIRECTIONS, *images.shape), generator=random) - 1
    least = torch.inf
    for step in STEPS:
        moved = (images + step * signs.to(images)).clamp(0, 1)
        missed = torch.stack([score(each) - here - _dot(gradient, each - images) for each in moved])
        least = min(least, _share(missed, typical.expand_as(missed) * step / LEVEL))
        if least <= TOLERANCE:
            break
    return least


def _jump_error(score: _Score, starts: Tensor, ends: Tensor, low: Tensor, high: Tensor) -> float:
    """Small steps miss thresholds that are far apart. Keeping the steeper half closes in on one."""
    for _ in range(HALVINGS):
        middles = (starts + ends) / 2
        middle = score(middles)
        first = middle - low > high - middle
        starts = starts.where(first.view(-1, 1, 1, 1), middles)
        ends = middles.where(first.view(-1, 1, 1, 1), ends)
        low, high = low.where(first, middle), middle.where(first, high)
    gradients, typical = map(torch.stack, zip(score.slope(starts), score.slope(ends), strict=True))
    least, most = _dot(gradients, ends - starts).aminmax(dim=0)
    rise = high - low
    return _share(rise - rise.clamp(least, most), most.abs() + 4 * typical.amax(0))


def _dot(gradient: Tensor, step: Tensor) -> Tensor:
    return (gradient * step).sum((-3, -2, -1))


def _share(missed: Tensor, explained: Tensor) -> float:
    known = missed.isfinite() & explained.isfinite()
    return float(missed[known].norm() / explained[known].norm().clamp_min(1e-30))
