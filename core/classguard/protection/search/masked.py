"""The search for models whose gradients are zero or misleading. See docs/check.md.

It trusts no linear estimate. It attacks at each listed ε in turn, from the largest down, and then
bisects between the last failure and the nearest witness.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.best import Best
from classguard.attacks.norms import Norm, just_inside, per_image
from classguard.attacks.square import square
from classguard.models.classifier import Classifier
from classguard.models.margins import hard_margin, tempered_margin
from classguard.models.shared_calls import shared
from classguard.protection.search.witnesses import Candidates, clearly_inside, required_lead
from classguard.steps import Steps

GRADIENTS, QUERIES = 60, 2000  # at one ε
STAGES = (0, 501, 1001, 2001, 4001, 6001, 8001)  # of Square's schedule, which is made for 10,000
BISECTIONS, BISECTION_EFFORT = 8, 1 / 3  # at most
TOLERANCE = 0.12  # the share of a distance by which the last failure may lie below it
HALVINGS = 6  # of the line between an image and its witness
FIRST_STEP, LAST_STEP, MOMENTUM = 0.6, 0.05, 0.7  # the steps are in radii
TEMPERATURE = 0.1  # in deficits
PATIENCE = 1 / 6  # the share of its steps, and at least 10, before PGD may give up
HOPE = 3  # an attack gives up when this many times its gain would still fall short


@dataclass(frozen=True)
class Threat:
    """Images to push toward their targets, each within its own radius."""

    classifier: Classifier
    images: Tensor
    logits: Tensor
    targets: Tensor
    norm: Norm
    radius: Tensor
    randoms: Sequence[np.random.Generator]

    def take(self, rows: Tensor) -> Self:
        names = "images", "logits", "targets", "radius"
        parts = {name: getattr(self, name)[rows] for name in names}
        return replace(self, randoms=[self.randoms[row] for row in rows.tolist()], **parts)

    def attack(self, effort: float, start: Tensor | None = None) -> Steps[tuple[Best, Tensor]]:
        """The best points, with their exact logits, and the gradients spent."""
        if self.classifier.gradients != "outputs":
            return (yield from _ascend(self, round(effort * GRADIENTS), start))
        best = yield from _squares(self, round(effort * QUERIES), start)
        return best, torch.zeros_like(self.radius, dtype=torch.long)


def masked_search(
    classifier: Classifier,
    images: Tensor,
    logits: Tensor,
    targets: Tensor,
    norm: Norm,
    epsilons: Sequence[float],
    effort: float = 1,
    enough: float = 0,
    seed: int = 0,
) -> Steps[Candidates]:
    """An image stops at a witness within `enough`. Its result depends on no other image.

    The search has failed where it came no nearer to the targets, even at the largest ε.
    """
    found = Candidates.pending(images, targets)
    distance = images.new_full([len(images)], torch.inf)
    floor = torch.zeros_like(distance)  # the largest radius at which an attack has failed
    randoms = [np.random.default_rng(seed) for _ in images]

    def attempt(wanted: Tensor, radii: Tensor, effort: float) -> Steps[None]:
        if not len(rows := (wanted & (distance > enough)).nonzero()[:, 0]):
            return
        own = Threat(classifier, images, logits, targets, norm, radii, randoms).take(rows)
        known, shrink = distance[rows].isfinite(), per_image(own.radius / distance[rows], images)
        # Either all have a witness to start from, or this is the first attempt.
        start = own.images.lerp(found.points[rows], shrink) if known.any() else None
        best, steps = yield from own.attack(effort, start)
        found.steps[rows.cpu()] += steps.cpu()
        inside = clearly_inside(best.logits, best.targets)
        gain = hard_margin(best.logits, best.targets) - hard_margin(own.logits, best.targets)
        nearer = inside | (gain > required_lead(own.logits))  # a gain by rounding is none
        found.failed[rows], floor[rows[~inside]] = ~known & ~nearer, own.radius[~inside]
        if len(rows := rows[inside]):
            witness = Best(best.points[inside], best.logits[inside], targets[rows])
            yield from _pull_in(classifier, images[rows], witness)
            found.points[rows], found.exact_logits[rows] = witness.points, witness.logits
            distance[rows] = norm.measure(witness.points - images[rows])

    for eps in sorted(epsilons, reverse=True):
        radii = torch.full_like(floor, eps)
        yield from attempt((floor == 0) & (distance > just_inside(radii)), radii, effort)
    for _ in range(BISECTIONS):
        open_between = distance.isfinite() & ((1 - TOLERANCE) * distance > floor)
        yield from attempt(open_between, (floor + distance) / 2, effort * BISECTION_EFFORT)
    found.offered.copy_(distance.isfinite())
    found.steps.clamp_min_(1)
    return found


def _squares(threat: Threat, queries: int, start: Tensor | None) -> Steps[Best]:
    """Square Attack, with its whole schedule in `queries`. It leaves a hopeless image half-way."""
    images, logits, targets = threat.images, threat.logits, threat.targets
    best, before = Best.at(images, logits, targets), hard_margin(logits, targets)
    rows = torch.arange(len(images), device=images.device)
    stages = STAGES if start is None else STAGES[2:]  # a warm start needs no large squares
    for done, spent in enumerate(stages, 1):
        own, begin = threat.take(rows), None if start is None else start[rows]
        ball = own.images, own.targets, own.norm, own.radius
        budget = math.ceil(queries / len(stages)), own.randoms
        new = yield from square(own.classifier.logits, *ball, *budget, clearly_inside, begin, spent)
        best.offer(new.points, new.logits, rows)
        start, margin = best.points, hard_margin(best.logits, targets)
        going = ~clearly_inside(best.logits, targets)
        if 2 * done > len(stages):
            going &= margin + HOPE * (margin - before) > 0
        if not len(rows := rows[going[rows]]):
            break
    return best


def _ascend(threat: Threat, steps: int, start: Tensor | None) -> Steps[tuple[Best, Tensor]]:
    """PGD with momentum, which uses only the gradient's direction. It leaves a hopeless image."""
    classifier, images, targets, norm = (
        threat.classifier,
        threat.images,
        threat.targets,
        threat.norm,
    )
    radius, best = just_inside(threat.radius), Best.at(images, threat.logits, targets)
    points = images.clone() if start is None else images + norm.project(start - images, radius)
    momentum, spent = torch.zeros_like(images), torch.zeros_like(radius, dtype=torch.long)
    margins = [hard_margin(threat.logits, targets)]
    temperature = (-TEMPERATURE * margins[0]).clamp_min(1e-6)
    rows = torch.arange(len(images), device=images.device)
    for step in range(steps):
        point, aim, reach = points[rows].clamp(0, 1), targets[rows], radius[rows]
        seen, _, slope = yield from shared(
            classifier.differentiate, point, tempered_margin, aim, aim, temperature[rows]
        )
        best.offer(point, seen, rows)
        spent[rows] += 1
        slope = slope.nan_to_num(0, 0, 0)
        slope = slope / per_image(norm.dual(slope).clamp_min(1e-30), slope)
        momentum[rows] = MOMENTUM * momentum[rows] + slope
        size = FIRST_STEP * (LAST_STEP / FIRST_STEP) ** (step / steps) * reach
        moved = point - images[rows] + per_image(size, point) * norm.ascent(momentum[rows])
        points[rows] = images[rows] + norm.project(moved, reach)
        margins.append(hard_margin(best.logits, targets))
        going = ~clearly_inside(best.logits, targets)
        if step >= max(10, PATIENCE * steps):
            going &= margins[-1] + HOPE * (margins[-1] - margins[step // 4]) > 0
        if not len(rows := rows[going[rows]]):
            break
    return Best(best.points, (yield from shared(classifier.logits, best.points)), targets), spent


def _pull_in(classifier: Classifier, images: Tensor, witness: Best) -> Steps[None]:
    """Move each witness along the line toward its image, for as long as it stays one."""
    outside = images
    for _ in range(HALVINGS):
        middle = (outside + witness.points) / 2
        logits = yield from shared(classifier.logits, middle)
        inside = clearly_inside(logits, witness.targets, 2)
        witness.points[inside], witness.logits[inside] = middle[inside], logits[inside]
        outside = outside.where(per_image(inside, middle), middle)
