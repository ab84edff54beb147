"""Deciding one image at given ε within a time budget: a certificate, a witness, or neither."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from classguard.attacks.norms import NORMS, just_inside
from classguard.bounds.branching import branch_and_bound
from classguard.bounds.claims import Claims
from classguard.bounds.radii import Bounder
from classguard.bounds.subproblems import MarginBounder
from classguard.protection.search.witnesses import Candidates, Witnesses, confirm
from classguard.steps import Steps


@dataclass(frozen=True)
class Proof:
    radius: float = math.nan  # the largest ε that was certified
    witness: Witnesses | None = None  # of one row, within the next ε


def prove(
    bounder: Bounder,
    image: Tensor,
    predicted: int,
    targets: Tensor,
    epsilons: Sequence[float],
    seconds: float,
    clock: Callable[[], float] = time.perf_counter,
) -> Steps[Proof]:
    """Take `epsilons` in ascending order, until one is not certified or the `seconds` are spent.

    The time of a pause is not counted, since other work is done in it.
    """
    proof = Proof()

    def decide_each() -> Steps[None]:
        nonlocal proof
        leader = torch.tensor([predicted], device=image.device)
        if not (claim := bounder.claims(image[None], leader, targets[None])).slack.isfinite():
            return
        for eps in sorted(epsilons):
            suspects = _Suspects(bounder, image, targets, eps)
            if not (yield from _certifies(bounder, claim, eps, suspects)):
                proof = replace(proof, witness=suspects.witness)
                return
            proof = Proof(eps)

    with closing(bounder.in_float32(decide_each())) as steps:
        began = clock()
        for _ in steps:
            if (seconds := seconds - (clock() - began)) <= 0:
                break
            yield
            began = clock()
    return proof


class _Suspects:
    """Shows points to the user's own model, and keeps the nearest that is a witness within ε."""

    def __init__(self, bounder: Bounder, image: Tensor, targets: Tensor, eps: float) -> None:
        self._classifier, self._norm = bounder.classifier, NORMS[bounder.norm]
        self._image, self._targets, self._eps = image, targets, eps
        self.witness: Witnesses | None = None

    def __call__(self, points: Tensor) -> bool:
        images = self._image.expand(len(points), *self._image.shape)
        targets = self._targets.expand(len(points), -1)
        reach = just_inside(points.new_full([len(points)], self._eps))
        change = self._norm.project(points.view(images.shape) - images, reach)
        offer = Candidates.pending((images + change).clamp(0, 1), targets)
        offer = replace(offer, offered=torch.ones_like(offer.offered))
        found = confirm(self._classifier, images, targets, self._norm, offer)
        if found.distance[row := int(found.distance.argmin())] <= self._eps:
            self.witness = Witnesses(*(each[row : row + 1] for each in vars(found).values()))
        return self.witness is not None


def _certifies(bounder: Bounder, claim: Claims, eps: float, suspects: _Suspects) -> Steps[bool]:
    """CROWN, then α-CROWN, then branch and bound on each target that those leave open."""
    ball = bounder.ball(claim, eps)
    margins = yield from bounder.margins(claim, ball)
    if claim.surplus(margins) > 0:
        return True
    yield from (ball := bounder.tighter(claim, ball)).propagate(bounder.output)
    margin_bounder = MarginBounder(ball, bounder.output, claim)
    roots = yield from margin_bounder.roots(margins, claim.goal)
    if claim.surplus(roots.bound) > 0:
        return True
    for row in roots.bound.argsort().split(1):  # the worst is the likeliest to have a witness
        root = roots.take(row)
        if not (yield from branch_and_bound(margin_bounder, root, claim.goal, suspects)):
            return False
    return True
