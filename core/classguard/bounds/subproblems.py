"""Parts of a ball, each with some ReLUs' signs fixed, and β-CROWN's bound on a margin in each."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from classguard.bounds.claims import Claims
from classguard.bounds.graph import Node
from classguard.bounds.propagation import BoundPropagator
from classguard.bounds.relaxed import TINY, Backward, Lines, RelaxedNetwork, maximise
from classguard.models.margins import only
from classguard.steps import Steps

ROOT_RATES = [0.5 * 0.8**step for step in range(12)]
# Adam's steps are of one size, so these set how far a step moves β and the rivals' weights.
BETA, RIVAL = 1.5, 0.3


class Subproblems(NamedTuple):
    """One in each row."""

    target: Tensor
    signs: Tensor  # for each unstable neuron: 1 if split as active, −1 as inactive, and else 0
    duals: Tensor  # for each, its α or, if split, its β; then the weights of the rivals
    bound: Tensor  # on the margin over the target

    def take(self, rows: Tensor | slice) -> "Subproblems":
        return Subproblems(*(each[rows] for each in self))

    @staticmethod
    def join(parts: Sequence["Subproblems"]) -> "Subproblems":
        return Subproblems(*map(torch.cat, zip(*parts, strict=True)))


class Optimum(NamedTuple):
    """Means over the last steps, which approach the optimum of each subproblem's relaxation."""

    point: Tensor
    weights: Tensor  # of the unstable ReLUs' outputs


class MarginBounder:
    """For a single claim. A weighted mean of the rivals' logits is at most their largest, so the
    weights are dual variables too. CROWN puts all the weight on the predicted class."""

    def __init__(self, ball: BoundPropagator, output: Node, claim: Claims) -> None:
        self.ball, self.network, self._claim = ball, RelaxedNetwork(ball, output), claim
        (self._rivals,) = torch.where(claim.rivals[0])
        self._unit = torch.ones_like(self.network.chord)  # the β of a dual variable of 1

    def roots(self, margins: Tensor, goal: float) -> Steps[Subproblems]:
        """The whole ball for each target, with α-CROWN's bound. `margins` are known bounds."""
        (targets,) = torch.where(self._claim.targets[0])
        known = margins[0].nan_to_num(-torch.inf, -torch.inf)
        rivals = (self._rivals == self._claim.predicted).float() / RIVAL

        def optimise(chunk: int) -> Steps[Subproblems]:
            parts = []
            for some in targets.split(chunk):
                slopes = self.network.crown_slopes(len(some))
                duals = torch.cat([slopes, rivals.expand(len(some), -1)], 1)
                signs = torch.zeros_like(slopes, dtype=torch.int8)
                whole = Subproblems(some, signs, duals, known[some])
                parts.append((yield from self.optimise(whole, ROOT_RATES, goal))[0])
            return Subproblems.join(parts)

        return self.ball.in_chunks(self.network.output, optimise)

    def scale_multipliers(self, weights: Tensor) -> None:
        """Make a step in β as large as the neurons' `weights`, whatever the scale of a layer."""
        width = self.network.high - self.network.low
        sizes = weights.abs().mean(0)
        self._unit = BETA * (sizes + (sizes * width).mean() / width).clamp_min(TINY)

    def split(self, parts: Subproblems, neurons: Tensor, sign: int, weights: Tensor) -> Subproblems:
        """One half of each part. Its β takes over from α, so that the bound does not fall."""
        at = torch.arange(len(neurons), device=neurons.device), neurons
        signs, duals, slope = parts.signs.clone(), parts.duals.clone(), parts.duals[at]
        signs[at] = torch.full_like(signs[at], sign)
        lost = 1 - slope if sign > 0 else slope
        duals[at] = weights[at].clamp_min(0) * lost / self._unit[neurons]
        return parts._replace(signs=signs, duals=duals)

    def bounds(self, parts: Subproblems) -> Tensor:
        """With the duals as they are."""
        return self._bounder(parts)(parts.duals)[0].bound

    def constraints(self, leaf: Subproblems) -> tuple[Tensor, Tensor]:
        """For one part with every neuron split, the terms that its duals multiply, as affine
        functions of the input: a matrix and offsets. All are negative at a witness."""
        network, claim, signs = self.network, self._claim, leaf.signs.float()
        leads = self._units(self._rivals) - self._units(leaf.target)
        rows = functional.pad(leads, (0, 0, network.size, 0))
        pull = functional.pad(torch.diag(-signs[0] * self._unit), (0, 0, 0, len(leads)))
        slopes = signs.clamp_min(0)
        found = network.backward(rows, Lines(slopes, slopes, 0 * slopes, pull))
        offsets = found.bound - torch.linalg.vecdot(found.gradient, found.point)
        return found.gradient, offsets - rows @ claim.levels

    def optimise(
        self, parts: Subproblems, rates: list[float], goal: float
    ) -> Steps[tuple[Subproblems, Optimum]]:
        """Tighten the bounds, until all are past the `goal` or the steps are spent."""
        network, claim, bound = self.network, self._claim, self._bounder(parts)
        free, direction = (parts.signs == 0).float(), -parts.signs.float()
        nothing = parts.bound.new_zeros(len(free), 1)
        means, count = Optimum(nothing, nothing), 0

        def evaluate(duals: Tensor) -> tuple[Tensor, Callable[[], Tensor]]:
            found, lines, shares = bound(duals)

            def gradient() -> Tensor:
                nonlocal means, count
                inputs, logits = network.forward(found, lines)
                count += 1
                latest = zip(means, (found.point, found.weights), strict=True)
                means = Optimum(*(mean.lerp(new, 2 / (count + 1)) for mean, new in latest))
                leads = (logits - claim.levels)[:, self._rivals]
                leads -= (leads * shares).sum(1, keepdim=True)
                own = inputs * direction.addcmul(free, found.weights.clamp_min(0))
                return torch.cat([own, leads * (len(self._rivals) > 1)], 1)

            return found.bound, gradient

        ceiling = functional.pad(1 / free, (0, len(self._rivals)), value=1 / RIVAL)
        best, duals = yield from maximise(evaluate, parts.duals, ceiling, rates, goal)
        return parts._replace(duals=duals, bound=best.fmax(parts.bound)), means

    def _units(self, classes: Tensor) -> Tensor:
        return only(classes, self.network.output.size).float()

    def _bounder(self, parts: Subproblems) -> Callable[[Tensor], tuple[Backward, Lines, Tensor]]:
        """From duals to the bounds, their lines and the rivals' shares."""
        network, claim, signs = self.network, self._claim, parts.signs.float()
        free, active, push = 1 - signs.abs(), signs.clamp_min(0), -signs * self._unit
        above, intercept = active.addcmul(free, network.chord), free * network.intercept
        against = -self._units(parts.target)

        def bound(duals: Tensor) -> tuple[Backward, Lines, Tensor]:
            own, shares = duals[:, : network.size], duals[:, network.size :] + TINY
            shares = shares / shares.sum(1, keepdim=True)
            rows = against.index_add(1, self._rivals, shares)
            lines = Lines(active.addcmul(free, own), above, intercept, push * own)
            found = network.backward(rows, lines)
            least = found.bound - rows @ claim.levels - lines.pull.abs() @ network.rounding
            return found._replace(bound=least.nan_to_num(-torch.inf, -torch.inf)), lines, shares

        return bound
