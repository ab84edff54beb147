"""The PyTorch operations that bounds cover, as nodes.

An affine operation is not written out again here: its coefficients are read off by running it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from classguard.bounds.graph import Convolution, Gather, LinearMap, Node, convolution, maximum

# Each output comes from at most one number of each input.
GATHERS = {
    *("view", "_unsafe_view", "_reshape_alias", "reshape", "squeeze", "unsqueeze", "permute"),
    *("transpose", "t", "expand", "repeat", "slice", "select", "index", "index_select", "flip"),
    *("cat", "stack", "constant_pad_nd", "reflection_pad2d", "replication_pad2d"),
    *("clone", "alias", "detach", "_to_copy", "add", "sub", "rsub", "neg"),
}
# Affine only if exactly one argument depends on the image, and it is at one of these positions.
SCALINGS = {"mul": (0, 1), "div": (0,)}
BATCH_NORMS = {  # by the place of the "training" flag
    **dict.fromkeys(("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"), 5),
    "_native_batch_norm_legit_no_training": None,
}
PRODUCTS = {
    "convolution": (0,),
    "_convolution": (0,),
    "mm": (0, 1),
    "bmm": (0, 1),
    "mv": (0, 1),
    "addmm": (1, 2),
    "linear": (0, 1),  # MPS has a kernel for it; other devices break it up
}
BIASES = {"convolution": 2, "_convolution": 2, "addmm": 0, "linear": 2}
AVERAGES = {"mean", "sum", "avg_pool2d", "_adaptive_avg_pool2d"}
MAX_POOLS = {"max_pool2d", "max_pool2d_with_indices"}


@dataclass(frozen=True)
class Call:
    """One operation as the model ran it. `sources` has the node of each variable argument."""

    name: str
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    sources: Mapping[int, Node]  # by place among the flattened arguments
    result: Tensor

    def run(self, variables: Mapping[int, Tensor], constant: Callable[[Any], Any]) -> Tensor:
        leaves, layout = tree_flatten((self.args, self.kwargs))
        for at, leaf in enumerate(leaves):
            leaves[at] = variables[at].reshape(leaf.shape) if at in variables else constant(leaf)
        args, kwargs = tree_unflatten(leaves, layout)
        result = self.function(*args, **kwargs)
        return result if isinstance(result, Tensor) else result[0]

    def only_varies(self, places: Sequence[int]) -> bool:
        return len(self.sources) == 1 and next(iter(self.sources)) in places


def node_for(call: Call) -> Node | None:
    """None if the operation is not covered."""
    name = call.name
    if call.result.dtype not in (torch.float32, torch.float64) or call.kwargs.get("rounding_mode"):
        return None
    if name == "relu":
        return Node(call.sources[0].size, rectifies=call.sources[0])
    if name in GATHERS or call.only_varies(SCALINGS.get(name, ())):
        return _gather_node(call)
    if name in BATCH_NORMS and call.only_varies([0]):
        flag = BATCH_NORMS[name]
        return None if flag and call.args[flag] else _gather_node(call)
    if name in AVERAGES or call.only_varies(PRODUCTS.get(name, ())):
        return _linear_node(call)
    return _max_pool_node(call) if name in MAX_POOLS else None


def _is_needed(term: Tensor, least: float = 0) -> bool:
    """Whether a term must be kept: it exceeds `least`, or is being trained and so may grow."""
    return term.requires_grad or not term.abs().max() <= least


def _gather_node(call: Call) -> Node:
    device = call.result.device
    where = torch.device("cpu") if device.type == "mps" else device  # MPS has no float64

    def exact(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return leaf.to(where).double() if leaf.is_floating_point() else leaf.to(where)
        return where if isinstance(leaf, torch.device) else leaf

    zeros = {at: torch.zeros(node.size, device=where).double() for at, node in call.sources.items()}
    shift = call.run(zeros, exact).flatten()
    terms = []
    for place, source in call.sources.items():
        places = torch.arange(source.size, device=where).double()
        scale, scaled = (
            call.run({**zeros, place: probe}, exact).flatten() - shift
            for probe in (torch.ones_like(places), places)
        )
        index = (scaled / scale).nan_to_num(0, 0, 0).round().clamp(0, source.size - 1)
        in_place = len(index) == source.size and bool(((index == places) | (scale == 0)).all())
        step = Gather(
            source.size,
            None if in_place else index.long().to(device),
            scale.float().to(device) if _is_needed(scale - 1, 1e-12) else None,
        )
        terms.append((source, step))
    if len(terms) == 1 and step.index is None and step.scale is None and not _is_needed(shift):
        return source
    return Node(len(shift), tuple(terms), shift.float().to(device) if _is_needed(shift) else None)


def _linear_node(call: Call) -> Node:
    ((place, source),) = call.sources.items()
    leaves, layout = tree_flatten((call.args, call.kwargs))
    example = leaves[place].new_zeros(leaves[place].shape)
    at = BIASES.get(call.name, len(leaves))
    if at < len(leaves) and isinstance(leaves[at], Tensor):
        leaves[at] = torch.zeros_like(leaves[at])

    def linear(leaves: list[Any]) -> Callable[[Tensor], Tensor]:
        args, kwargs = tree_unflatten(leaves, layout)
        return lambda x: call.function(*args[:place], x, *args[place + 1 :], **kwargs)

    absolute = [leaf.abs() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    magnitude = linear(absolute)
    general = LinearMap(linear(leaves), lambda x: magnitude(x).abs(), example)  # for factors < 0
    term = _plain_convolution(call, source) or (source, general)
    shift = call.run({place: example}, lambda leaf: leaf).flatten()
    return Node(len(shift), (term,), shift if _is_needed(shift) else None)


def _plain_convolution(call: Call, source: Node) -> tuple[Node, Convolution] | None:
    if call.name not in ("convolution", "_convolution"):
        return None
    given, weight, _, stride, padding, dilation, transposed, _, groups = call.args[:9]
    plain = given.ndim == 4 and len(given) == 1 and not transposed and {*dilation, groups} == {1}
    if not plain or stride[0] != stride[-1] or given.dtype != torch.float32:
        return None
    shapes = given.shape[1:], call.result.shape[1:]
    return convolution(source, weight, stride[0], (padding[0], padding[-1]), shapes)


def _max_pool_node(call: Call) -> Node:
    """Max pooling as a tree of pairwise maxima. A padded position repeats a real pixel."""
    given, source = call.args[0], call.sources[0]
    kernel, stride, padding, dilation = (*call.args[1:], *([], [0], [1])[len(call.args) - 2 :])[:4]

    def coordinates(axis: int) -> Tensor:
        """Window position × output position: the input coordinate."""
        side, jump, pad, gap = (
            each[axis % len(each)] for each in (kernel, stride or kernel, padding, dilation)
        )
        at = gap * torch.arange(side)[:, None] + jump * torch.arange(call.result.shape[axis]) - pad
        inside = (at >= 0) & (at < given.shape[axis])
        return torch.where(inside, at, (at * inside).amax(0))

    rows, columns = coordinates(-2), coordinates(-1)
    planes = torch.arange(source.size).reshape(-1, *given.shape[-2:])
    windows = [
        planes[:, row[:, None], column].flatten().to(given.device)
        for row in rows
        for column in columns
    ]
    candidates = [Node(len(index), ((source, Gather(source.size, index)),)) for index in windows]
    while len(candidates) > 1:
        candidates = [*candidates[2:], maximum(*candidates[:2])]
    return candidates[0]
