"""A network whose unstable ReLUs are relaxed, with dual variables that can be optimised.

An unstable ReLU has a lower slope α in [0, 1] (Xu et al. 2021, arXiv:2011.13824). Once it is split
it is exact, and has a Lagrange multiplier β ≥ 0 for its sign instead (Wang et al. 2021,
arXiv:2103.06624). Any α and β give a valid bound, so an optimiser's faults only loosen it.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from classguard.bounds.graph import Node
from classguard.bounds.propagation import BoundPropagator
from classguard.steps import Steps

SIGN_ROUNDING = 1e-5  # of a layer's largest input: by so much, float32 may misjudge a split's sign
TINY = 1e-30
L2_STEPS = 4
MOMENTUM, SECOND_MOMENTUM = 0.5, 0.9


class Lines(NamedTuple):
    """Rows × unstable neurons: below · z ≤ ReLU(z) ≤ above · z + intercept, and β's term in z."""

    below: Tensor
    above: Tensor
    intercept: Tensor
    pull: Tensor


class Backward(NamedTuple):
    """One row for each objective."""

    bound: Tensor
    weights: Tensor  # of the unstable ReLUs' outputs
    gradient: Tensor  # of the relaxed objective in the input
    point: Tensor  # the input at which the relaxed network attains the bound


class RelaxedNetwork:
    """The network up to `output`, within the present bounds of one `ball`. It has `size` unstable
    neurons, to which the columns of all the tensors here belong."""

    def __init__(self, ball: BoundPropagator, output: Node) -> None:
        self.output, self._ball = output, ball
        self.pixels, *self._layers = output.lineage
        self._relus: dict[Node, tuple[Tensor, Tensor, slice]] = {}
        parts, self.size = [ball.images.new_empty(3, 0)], 0
        for node in output.lineage:
            if node.rectifies is not None:
                low, high = (end[0] for end in ball.ranges[node.rectifies])
                (index,) = torch.where(ball.ranges[node.rectifies].unstable[0])
                columns = slice(self.size, self.size + len(index))
                self._relus[node], self.size = ((low >= 0).float(), index, columns), columns.stop
                largest = torch.maximum(-low, high).max().expand(len(index))
                parts.append(torch.stack([low[index], high[index], largest]))
        self.low, self.high, largest = torch.cat(parts, 1)
        self.rounding = SIGN_ROUNDING * largest
        self.chord = self.high / (self.high - self.low)
        self.intercept = -self.low * self.chord

    def crown_slopes(self, rows: int) -> Tensor:
        return (self.chord > 0.5).float().repeat(rows, 1)

    def unsplit(self, slopes: Tensor) -> Lines:
        zero = torch.zeros_like(self.chord)
        return Lines(slopes, self.chord[None], self.intercept[None], zero[None])

    def backward(self, rows: Tensor, lines: Lines) -> Backward:
        """A lower bound on each row times the output, plus `pull` times the neurons' inputs."""
        pending, total = {self.output: rows}, rows.new_zeros(len(rows))
        weights = rows.new_zeros(len(rows), self.size)

        def accumulate(node: Node, rows: Tensor) -> None:
            pending[node] = pending[node] + rows if node in pending else rows

        for node in reversed(self._layers):
            rows = pending.pop(node)
            if node.rectifies is not None:
                active, index, at = self._relus[node]
                weights[:, at] = own = rows.index_select(1, index)
                passed = torch.addcmul(lines.pull[:, at], own.clamp_min(0), lines.below[:, at])
                passed.addcmul_(own.clamp_max(0), lines.above[:, at])
                accumulate(node.rectifies, (rows * active).scatter_(1, _each(index, rows), passed))
            else:
                total += 0 if node.shift is None else rows @ node.shift
                for source, step in node.terms:
                    accumulate(source, step.transposed(rows))
        least, point = self._over_the_ball(pending[self.pixels])
        total += least + (weights.clamp_max(0) * lines.intercept).sum(1)
        return Backward(total, weights, pending[self.pixels], point)

    def forward(self, found: Backward, lines: Lines) -> tuple[Tensor, Tensor]:
        """The unstable neurons' inputs and the output, where the relaxed network attains its
        bound. They are the bound's gradients in `pull` and in the rows."""
        values, inputs = {self.pixels: found.point}, torch.empty_like(found.weights)
        upper = found.weights.clamp_max(0).sign_().neg_()
        slopes, intercepts = lines.below.lerp(lines.above, upper), lines.intercept * upper
        for node in self._layers:
            if node.rectifies is not None:
                active, index, at = self._relus[node]
                given = values[node.rectifies]
                inputs[:, at] = own = given.index_select(1, index)
                relaxed = torch.addcmul(intercepts[:, at], slopes[:, at], own)
                values[node] = (given * active).scatter_(1, _each(index, given), relaxed)
            else:
                first, *rest = (step.apply(values[source]) for source, step in node.terms)
                values[node] = sum(rest, first if node.shift is None else first + node.shift)
        return inputs, values[self.output]

    def _over_the_ball(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """A lower bound on each row times the input, and where it is attained."""
        ball, (low, high) = self._ball, self._ball.ranges[self.pixels]
        if ball.norm == "linf":
            point = torch.addcmul((high + low) / 2, rows.sign(), (low - high) / 2)
            return torch.linalg.vecdot(rows, point), point
        # The ball's constraint joins the objective with the multiplier 1 / reach, and the box's
        # stays exact. Any reach gives a bound; the best puts the point on the sphere.
        eps, change = ball.eps[0].clamp_min(TINY), rows
        reach = rows.new_ones(len(rows), 1)
        for _ in range(L2_STEPS):
            length = change.norm(dim=1, keepdim=True).clamp_min(TINY)
            reach = (reach * eps / length).clamp(TINY, 1 / TINY)
            change = (-rows * reach).clamp(low - ball.images, high - ball.images)
        point = ball.images + change
        spare = eps**2 - change.square().sum(1)
        return torch.linalg.vecdot(rows, point) - spare / (2 * reach[:, 0]), point


def _each(index: Tensor, rows: Tensor) -> Tensor:
    return index.expand(len(rows), -1)


def maximise(
    evaluate: Callable[[Tensor], tuple[Tensor, Callable[[], Tensor]]],
    duals: Tensor,
    ceiling: Tensor | float,
    rates: list[float],
    goal: float = torch.inf,
) -> Steps[tuple[Tensor, Tensor]]:
    """Each row's best bound and its duals, by Adam within [0, `ceiling`], a step for each rate.

    `evaluate` gives the bounds, and a function for their gradients. It stops early once every row
    is past the `goal`.
    """
    best, kept = duals.new_full(duals.shape[:1], -torch.inf), duals
    mean, square = torch.zeros_like(duals), torch.full_like(duals, TINY)
    ceiling = torch.as_tensor(ceiling, device=duals.device)
    for step, rate in enumerate([*rates, 0], 1):
        bound, gradient_at = evaluate(duals)
        kept, best = kept.lerp(duals, (bound > best).float()[:, None]), best.fmax(bound)
        yield
        if not rate or bool((best > goal).all()):
            break
        gradient = gradient_at().nan_to_num_(0, 0, 0)
        mean.lerp_(gradient, 1 - MOMENTUM)
        square.lerp_(gradient.square_(), 1 - SECOND_MOMENTUM).clamp_min_(TINY)
        rate *= (1 - SECOND_MOMENTUM**step) ** 0.5 / (1 - MOMENTUM**step)
        duals = duals.addcdiv(mean, square.sqrt(), value=rate).clamp_min_(0).minimum(ceiling)
    return best, kept
