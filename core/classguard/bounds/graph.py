"""A network as affine maps and ReLUs. A node is a flat vector; a batch has one per row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import torch
from torch import Tensor
from torch.nn import functional

ROUND_ROWS = 16  # a convolution's kernel is compiled anew for each batch size, so few are used

_serial = count()


@dataclass(frozen=True)
class Gather:
    """Output i is `scale[i]` times input `index[i]`: reshaping, padding, batch norm or a sum."""

    inputs: int
    index: Tensor | None = None
    scale: Tensor | None = None

    def apply(self, rows: Tensor, absolute: bool = False) -> Tensor:
        if self.index is not None:  # on a CPU, `index_select` would use one thread only
            rows = rows.gather(1, self.index.expand(len(rows), -1))
        return rows if self.scale is None else rows * (self.scale.abs() if absolute else self.scale)

    def transposed(self, rows: Tensor) -> Tensor:
        if self._inverse is not None:
            return self._inverse.apply(rows)
        rows = rows if self.scale is None else rows * self.scale
        if self.index is None:
            return rows
        sums = rows.new_zeros(len(rows), self.inputs)
        return sums.scatter_add_(1, self.index.expand_as(rows), rows)

    @cached_property
    def repeats(self) -> bool:
        """Whether an input goes to several outputs."""
        return self.index is not None and len(self.index[self._live].unique()) < len(self._live)

    @cached_property
    def _live(self) -> Tensor:
        """The outputs whose scale is not zero, which leaves out padding."""
        assert self.index is not None
        return torch.where(torch.ones_like(self.index) if self.scale is None else self.scale)[0]

    @cached_property
    def _inverse(self) -> "Gather | None":
        """If each input is used exactly once, the transpose is a gather too, which is quicker."""
        if self.index is None or self.repeats or len(self._live) < self.inputs:
            return None
        places = self._live[self.index[self._live].argsort()]
        scale = None if self.scale is None else self.scale[places]
        plain = scale is None or not (scale.requires_grad or (scale != 1).any())
        return Gather(len(self.index), places, None if plain else scale)


@dataclass(frozen=True)
class LinearMap:
    """A linear `function` of a tensor like `example`: a convolution, a product or an average."""

    function: Callable[[Tensor], Tensor]
    magnitude: Callable[[Tensor], Tensor]  # the same, with the absolute values of its weights
    example: Tensor

    def apply(self, rows: Tensor, absolute: bool = False) -> Tensor:
        function = self.magnitude if absolute else self.function
        return torch.vmap(function)(rows.reshape(-1, *self.example.shape)).reshape(len(rows), -1)

    def transposed(self, rows: Tensor) -> Tensor:
        given, output, trained = self._recorded

        def pull(row: Tensor) -> Tensor:  # torch.func.vjp would take over a second to import
            return torch.autograd.grad(output, given, row, True, trained or rows.requires_grad)[0]

        return torch.vmap(pull)(rows.reshape(-1, *output.shape)).reshape(len(rows), -1)

    @cached_property
    def _recorded(self) -> tuple[Tensor, Tensor, bool]:
        """An input, its output, and whether the weights are being trained."""
        with torch.inference_mode(False), torch.enable_grad():
            given = self.example.clone().requires_grad_()
            return given, self.function(given), self.function(self.example).requires_grad


@dataclass(frozen=True)
class Convolution:
    """A plain 2-D convolution of stride 1. `LinearMap` covers it too, at a third of the speed."""

    weight: Tensor
    padding: tuple[int, int]  # less than the kernel
    source: Sequence[int]  # C × H × W
    result: Sequence[int]

    def apply(self, rows: Tensor, absolute: bool = False) -> Tensor:
        weight = self.weight.abs() if absolute else self.weight
        return _convolve(rows, self.source, weight, self.padding)

    def transposed(self, rows: Tensor) -> Tensor:
        high, wide = (self.weight.shape[2 + axis] - 1 - self.padding[axis] for axis in (0, 1))
        return _convolve(rows, self.result, self._flipped, (high, wide))

    @cached_property
    def _flipped(self) -> Tensor:
        return self.weight.transpose(0, 1).flip(2, 3).contiguous()


def _convolve(
    rows: Tensor, shape: Sequence[int], weight: Tensor, padding: tuple[int, int]
) -> Tensor:
    count = len(rows)
    spare = -count % max(ROUND_ROWS, 2 ** count.bit_length() // 8) if count > ROUND_ROWS else 0
    batch = (functional.pad(rows, (0, 0, 0, spare)) if spare else rows).reshape(-1, *shape)
    return functional.conv2d(batch, weight, None, 1, padding).flatten(1)[:count]


@dataclass(frozen=True, eq=False)
class Node:
    """The input, the ReLU of another node, or the sum of `terms` and `shift`."""

    size: int
    terms: tuple[tuple["Node", Gather | LinearMap | Convolution], ...] = ()
    shift: Tensor | None = None
    rectifies: "Node | None" = None
    maximum_of: tuple["Node", "Node"] | None = None  # if set, gives IBP a tighter interval
    refusal: str | None = None  # why it cannot be bounded
    serial: int = field(default_factory=_serial.__next__)

    @property
    def parents(self) -> list["Node"]:
        return [self.rectifies] if self.rectifies else [source for source, _ in self.terms]

    @cached_property
    def lineage(self) -> list["Node"]:
        """Its ancestors and itself, in topological order."""
        seen, waiting = {self}, [self]
        while waiting:
            new = set(waiting.pop().parents) - seen
            seen |= new
            waiting += new
        return sorted(seen, key=lambda node: node.serial)

    @cached_property
    def row_bytes(self) -> int:
        """The size of the widest layer up to this one."""
        return 4 * max(node.size for node in self.lineage)

    @cached_property
    def is_linear(self) -> bool:
        return not any(node.rectifies for node in self.lineage)

    @cached_property
    def is_pixels(self) -> bool:
        """Whether it is the input rearranged, scaled and shifted, so that a box stays a box."""
        if len(self.terms) != 1:
            return not self.parents
        source, step = self.terms[0]
        return isinstance(step, Gather) and not step.repeats and source.is_pixels


def maximum(first: Node, second: Node) -> Node:
    """max(a, b) = a + ReLU(b − a)."""
    size, same = first.size, Gather(first.size)
    difference = Node(size, ((second, same), (first, Gather(size, scale=torch.tensor(-1.0)))))
    gain = Node(size, rectifies=difference)
    return Node(size, ((first, same), (gain, same)), maximum_of=(first, second))


def convolution(
    source: Node,
    weight: Tensor,
    stride: int,
    padding: tuple[int, int],
    shapes: tuple[Sequence[int], Sequence[int]],
) -> tuple[Node, Convolution]:
    """A term that convolves `source`. `shapes` are C × H × W, before and after.

    A strided convolution's transpose is slow. So each offset within a stride is first gathered
    into a channel of its own (space to depth), which leaves a stride of 1.
    """
    (channels, *sides), result, kernel = *shapes, weight.shape[2:]
    if stride == 1 and all(pad < side for pad, side in zip(padding, kernel, strict=True)):
        return source, Convolution(weight, padding, *shapes)
    offsets, taps = [min(stride, side) for side in kernel], [-(-side // stride) for side in kernel]
    cells = [side + tap - 1 for side, tap in zip(result[1:], taps, strict=True)]
    ranges = (torch.arange(count, device=weight.device) for count in (channels, *offsets, *cells))
    channel, down, across, row, column = torch.meshgrid(*ranges, indexing="ij")
    y, x = stride * row + down - padding[0], stride * column + across - padding[1]
    inside = ((y >= 0) & (y < sides[0]) & (x >= 0) & (x < sides[1])).flatten()
    index = ((channel * sides[0] + y) * sides[1] + x).flatten() * inside
    gathered = Node(len(index), ((source, Gather(source.size, index, inside.float())),))
    whole = functional.pad(weight, (0, -kernel[1] % offsets[1], 0, -kernel[0] % offsets[0]))
    split = whole.unflatten(3, (taps[1], -1)).unflatten(2, (taps[0], -1))
    weight = split.permute(0, 1, 3, 5, 2, 4).flatten(1, 3).contiguous()
    return gathered, Convolution(weight, (0, 0), (weight.shape[1], *cells), result)
