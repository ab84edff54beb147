"""Bound propagation: bounds on every neuron, and on linear functions of the logits, over ε-balls.

Interval bound propagation (IBP; Gowal et al. 2018, arXiv:1810.12715), the dual of Wong and Kolter
(2018, arXiv:1711.00851) and CROWN (Zhang et al. 2018, arXiv:1811.00866) differ only in the linear
relaxation of an unstable ReLU, which is one whose input can take either sign.

Images differ in how many neurons they need bounded. So the rows of coefficients are grouped in
tiles, each of which belongs to one image, its owner, and a chunk holds the tiles of any images.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from classguard.bounds.graph import ROUND_ROWS, Node
from classguard.bounds.settings import Method
from classguard.epsilons import NormName
from classguard.models.devices import halved
from classguard.steps import Steps

# Per layer, and on a CPU per thread, whose share should fit its cache.
CHUNK_BYTES = {"cpu": 3 << 19, "mps": 128 << 20, "cuda": 256 << 20}
MOST_THREADS = 4
TILE = 8  # rows

T = TypeVar("T")


def chunk_bytes(device: torch.device) -> int:
    threads = min(torch.get_num_threads(), MOST_THREADS) if device.type == "cpu" else 1
    return threads * CHUNK_BYTES[device.type]


class Interval(NamedTuple):
    """An end that is not known is NaN."""

    low: Tensor
    high: Tensor

    def within(self, other: "Interval") -> "Interval":
        return Interval(torch.fmax(self.low, other.low), torch.fmin(self.high, other.high))

    def times(self, signs: Tensor) -> "Interval":
        return Interval(
            self.low.where(signs > 0, -self.high), self.high.where(signs > 0, -self.low)
        )

    @property
    def unstable(self) -> Tensor:
        return ~((self.low >= 0) | (self.high <= 0))


Substitution = Callable[[Tensor, Tensor], Steps[Interval]]
"""From the tiles' owners and their rows (tiles × rows × neurons) to bounds (tiles × rows)."""


class BoundPropagator:
    """The balls are `eps`, one for all or one each, around `images`, and clipped to [0, 1].

    `values` are the activations at the images; without them, hidden neurons get IBP bounds only.
    `outer` holds the bounds of larger balls, whose stable neurons need no tightening here.
    """

    def __init__(
        self,
        images: Tensor,
        eps: float | Tensor,
        norm: NormName,
        method: Method,
        values: Mapping[Node, Tensor] | None = None,
        outer: Mapping[Node, Interval] | None = None,
    ) -> None:
        self.images, self.norm, self._method = images.flatten(1), norm, method
        self.eps = (images.new_ones(len(images)) * eps)[:, None]
        self._chunk_bytes = chunk_bytes(images.device)
        self._values, self._outer = values or {}, outer or {}
        self._relaxations: dict[Node, Tensor] = {}
        self.ranges: dict[Node, Interval] = {}  # images × neurons

    def propagate(self, output: Node) -> Steps[None]:
        """Bound each node by IBP, and tighten only the neurons that this leaves unstable."""
        for node in output.lineage:
            if (source := node.rectifies) is not None:
                loose = self.norm == "l2" if source.is_linear else self._method != "interval"
                if loose and self._values:
                    yield from self._tighten(source)
                if self._method != "interval":
                    self._relaxations[node] = self._relax(self.ranges[source])
            self.ranges[node] = self._interval(node)
            if node in self._outer:
                self.ranges[node] = self.ranges[node].within(self._outer[node])

    def margins(self, output: Node, predicted: Tensor, others: Tensor) -> Steps[Tensor]:
        """Images × classes: a lower bound on the `predicted` class's logit minus each class's, or
        NaN for those that are not in the mask `others`."""

        def bound(owners: Tensor, rows: Tensor) -> Steps[Interval]:
            yield
            return self.bounds(output, owners, _one_hot(output, predicted[owners, None]) - rows)

        return (yield from self._in_tiles(output, others, bound)).low

    def bounds(self, output: Node, owners: Tensor, rows: Tensor) -> Interval:
        """On each row times `output`."""
        ibp = self._backsubstitute(output, owners, rows, through=False)
        if self._method == "interval":
            return ibp
        return ibp.within(self._backsubstitute(output, owners, rows))

    def chunk(self, node: Node) -> int:
        """How many rows to substitute at once, backwards from `node`."""
        rows = max(1, self._chunk_bytes // node.row_bytes)
        return rows - rows % ROUND_ROWS or rows

    def shrink(self, node: Node, tried: int, error: Exception) -> None:
        """Halve the chunk. `error` is raised again unless it is that memory ran out."""
        self._chunk_bytes = halved(tried, error, self.images.device) * node.row_bytes

    def in_chunks(self, node: Node, work: Callable[[int], Steps[T]]) -> Steps[T]:
        """`work` is given the size of a chunk, and again a smaller one if memory runs out."""
        while True:
            try:
                return (yield from work(self.chunk(node)))
            except Exception as error:
                self.shrink(node, self.chunk(node), error)

    def _interval(self, node: Node) -> Interval:
        if node.rectifies is not None:
            return Interval(*(end.relu() for end in self.ranges[node.rectifies]))
        if node.maximum_of is not None:
            return Interval(*map(torch.maximum, *(self.ranges[each] for each in node.maximum_of)))
        if not node.terms:
            low, high = self.images - self.eps, self.images + self.eps
            return Interval(low.clamp_min(0), high.clamp_max(1))
        centre, radius = self.images.new_zeros(2, node.size)
        for source, step in node.terms:
            low, high = self.ranges[source]
            centre = centre + step.apply((high + low) / 2)
            radius = radius + step.apply((high - low).abs() / 2, absolute=True)
        centre = centre if node.shift is None else centre + node.shift
        return Interval(centre - radius, centre + radius)

    def _relax(self, given: Interval) -> Tensor:
        """Images × 4 × 1 × neurons: two slopes, and an intercept for each. For either slope,
        slope · x ≤ ReLU(x) ≤ slope · x + intercept."""
        low, high = given.low.clamp_max(0), given.high.clamp_min(0)
        above = high / (high - low).masked_fill(high == low, 1)
        below = (above > 0.5).float() if self._method == "crown" else above
        gap = torch.maximum(-low * below, high * (1 - below))
        return torch.stack([below, gap, above, -low * above], 1)[:, :, None]

    def _tighten(self, node: Node) -> Steps[None]:
        """Tighten the bound that could prove a neuron stable, and the other only if that fails.

        The dual's lines are parallel, so its first row gives the best of both ends.
        """
        likely = torch.where(self._values[node] > 0, 1.0, -1.0)
        for signs in [likely] if self._method == "dual" else [likely, -likely]:
            found = yield from self._bound_neurons(node, self.ranges[node].unstable, signs)
            self.ranges[node] = self.ranges[node].within(found)

    def _bound_neurons(self, node: Node, wanted: Tensor, signs: Tensor) -> Steps[Interval]:
        """The tighter end is the lower one where the sign is positive."""
        found = yield from self._in_tiles(node, wanted, self._substitution(node), signs)
        return found.times(signs)

    def _substitution(self, node: Node) -> Substitution:
        def bound(owners: Tensor, rows: Tensor) -> Steps[Interval]:
            yield
            return self._backsubstitute(node, owners, rows)

        return bound

    def _in_tiles(
        self, node: Node, wanted: Tensor, bound: Substitution, signs: Tensor | None = None
    ) -> Steps[Interval]:
        """Images × neurons: the `bound` of a unit row, times its sign, for each `wanted` neuron."""

        def work(chunk: int) -> Steps[Interval]:
            tile = min(TILE, chunk)
            filling = torch.arange(tile, device=wanted.device) < -wanted.sum(1, True) % tile
            slots = torch.cat([wanted, filling], 1)
            owners, places = (each.reshape(-1, tile) for each in torch.where(slots))
            ends = self.images.new_full((2, *slots.shape), torch.nan)
            for start in range(0, len(owners), chunk // tile):
                own, at = (each[start : start + chunk // tile] for each in (owners, places))
                neurons = at.clamp_max(node.size - 1)
                rows = _one_hot(node, neurons, None if signs is None else signs[own, neurons])
                ends[:, own, at] = torch.stack((yield from bound(own[:, 0], rows)))
            return Interval(*ends[..., : node.size])

        return self.in_chunks(node, work)

    def _backsubstitute(
        self, start: Node, owners: Tensor, rows: Tensor, through: bool = True
    ) -> Interval:
        """Bounds on each row times `start`, by substituting backwards `through` the ReLUs'
        relaxations, or else only as far as the nearest ReLUs' intervals.

        The lines are those that suit the lower end. The upper end, from the same slopes, is looser
        but nearly free, and lets IBP settle many more neurons of the next layer.
        """
        pending, tiles = {start: rows}, rows.shape[:2]
        low = high = rows.new_zeros(tiles)

        def accumulate(node: Node, rows: Tensor) -> None:
            pending[node] = pending[node] + rows if node in pending else rows

        for node in reversed(start.lineage):
            if node not in pending:
                continue
            rows = pending.pop(node)
            pixels = not node.parents or (self.norm == "linf" and not pending and node.is_pixels)
            if pixels or (not through and (node.rectifies or node.maximum_of)):
                least, most = self._over_the_range(node, owners, rows)
                low, high = low + least, high + most
            elif node.rectifies is not None:
                lines = self._relaxations[node].index_select(0, owners)
                below, gap, above, intercept = lines.unbind(1)
                positive, negative = rows.clamp_min(0), rows.clamp_max(0)
                low, high = low + _dot(intercept, negative), high + _dot(gap, positive)
                accumulate(node.rectifies, (positive * below).addcmul_(negative, above))
            else:
                if node.shift is not None:
                    low, high = low + (shift := rows @ node.shift), high + shift
                for source, step in node.terms:
                    accumulate(source, step.transposed(rows.flatten(0, 1)).unflatten(0, tiles))
        return Interval(low, high)

    def _over_the_range(self, node: Node, owners: Tensor, rows: Tensor) -> Interval:
        """Over the node's box, and for the input over the ball too."""
        low, high = (end.index_select(0, owners)[:, None] for end in self.ranges[node])
        centre, radius = _dot(high + low, rows) / 2, _dot((high - low).abs(), rows.abs()) / 2
        box = Interval(centre - radius, centre + radius)
        if node.parents or self.norm == "linf":
            return box
        centre, radius = _dot(self.images[owners, None], rows), self.eps[owners] * rows.norm(dim=2)
        return box.within(Interval(centre - radius, centre + radius))


def _dot(vectors: Tensor, rows: Tensor) -> Tensor:
    """Each tile's vector times its rows. In the other order, a CPU takes ten times as long."""
    return torch.bmm(vectors, rows.mT)[:, 0]


def _one_hot(node: Node, neurons: Tensor, signs: Tensor | None = None) -> Tensor:
    rows, at = torch.zeros(*neurons.shape, node.size, device=neurons.device), neurons[..., None]
    return rows.scatter_(2, at, 1.0) if signs is None else rows.scatter_(2, at, signs[..., None])
