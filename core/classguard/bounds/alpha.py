"""α-CROWN's bounds on the hidden neurons (Xu et al. 2021, arXiv:2011.13824).

The paper optimises all slopes together. Here each bound gets its own, a layer at a time: a tighter
layer only helps the next, so the optimum is the same, and it needs far less memory.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from classguard.bounds.graph import Node
from classguard.bounds.propagation import BoundPropagator, Interval, Substitution
from classguard.bounds.relaxed import RelaxedNetwork, maximise
from classguard.steps import Steps

RATES = [0.6, 0.4, 0.2]


class AlphaPropagator(BoundPropagator):
    """For one image. With CROWN's bounds as `outer`, it works only on what those leave unstable."""

    def _substitution(self, node: Node) -> Substitution:
        network = RelaxedNetwork(self, node)

        def bound(_: Tensor, tiles: Tensor) -> Steps[Interval]:
            rows = tiles.flatten(0, 1)

            def evaluate(slopes: Tensor) -> tuple[Tensor, Callable[[], Tensor]]:
                found = network.backward(rows, lines := network.unsplit(slopes))
                return (
                    found.bound,
                    lambda: found.weights.clamp_min(0) * network.forward(found, lines)[0],
                )

            rates = RATES if network.size else []
            best = (yield from maximise(evaluate, network.crown_slopes(len(rows)), 1, rates, 0))[0]
            return Interval(low := best.view(tiles.shape[:2]), torch.full_like(low, torch.nan))

        return bound
