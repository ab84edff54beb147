"""A quick estimate of CROWN's bounds. It guides the choice of ε, and proves nothing."""

from torch import Tensor

from classguard.bounds.graph import Node
from classguard.bounds.propagation import BoundPropagator, Interval
from classguard.steps import Steps

NEURONS = 24  # per layer


class SampledPropagator(BoundPropagator):
    """Bounds a few neurons of each layer, and assumes that the others' intervals are as wide."""

    _hopeful: Tensor | bool = True  # false once an image's bounds are too loose to certify anything

    def _tighten(self, node: Node) -> Steps[None]:
        values, unstable = self._values[node], self.ranges[node].unstable & self._hopeful
        spacing = unstable.sum(1, True) // NEURONS + 1
        rank = unstable.cumsum(1) - 1
        some = unstable & (rank % spacing == 0)
        signs = 1.0 - 2 * (rank // spacing % 2)  # every other one is bounded from above
        low, high = yield from self._bound_neurons(node, some, signs)
        reach = (values - low).where(signs > 0, high - values)
        radius = reach.where(some, 0).sum(1, True) / some.sum(1, True)
        self.ranges[node] = self.ranges[node].within(Interval(values - radius, values + radius))
        self._hopeful &= (radius < 30 * values.abs().amax(1, True)) | ~some.any(1, True)
