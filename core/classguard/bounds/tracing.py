"""Recording a model's graph by running it once, so that ONNX and TorchScript are covered too."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from classguard.bounds.graph import Node, Pick
from classguard.bounds.operations import Call, node_for
from classguard.errors import InputError
from classguard.models.outputs import Logits

SQUASHERS = ("_softmax", "_log_softmax", "sigmoid")  # at the very end, they keep the classes' order
RESHAPES = ("view", "squeeze", "unsqueeze", "slice", "select", "clone", "alias", "detach")
SHAPE_ONLY = ("zeros_like", "ones_like", "empty_like", "new_zeros", "new_ones", "new_empty")


def refusal(cause: str) -> InputError:
    return InputError(f"Convex bounds cannot cover {cause}; use smoothing ('classguard certify').")


def trace(model: Logits, image: Tensor, learning: bool = False) -> Node:
    """The node of the logits. A layer that is not covered is refused by name, never skipped.

    For `learning`, the nodes carry gradients back to the model's weights.
    """
    recorder = _Recorder()
    with torch.inference_mode(False), torch.set_grad_enabled(learning), ExitStack() as hooks:
        for name, layer in model.module.named_modules():
            if not isinstance(layer, torch.jit.ScriptModule):
                recorder.follow(name, layer, hooks)
        given = image[None].clone()
        recorder.note(given, pixels := Node(image.numel()))
        with recorder:
            scores = model.first_scores(given)
    if (output := recorder.node(scores)) is None:
        output = Node(scores.numel(), ((pixels, _nothing(image, scores)),), scores[0])
    output = recorder.unsquashed.get(output, output)
    for node in output.lineage:
        if node.refusal:
            raise refusal(node.refusal)
    if learning:
        output = recorder.rebuilt(output)
    if model.single:
        second = Pick(1, image.new_zeros(2, dtype=torch.long), image.new_tensor([0, 1]))
        return Node(2, ((output, second),))
    return output


def _nothing(image: Tensor, scores: Tensor) -> Pick:
    zeros = image.new_zeros(scores.numel())
    return Pick(image.numel(), zeros.long(), zeros)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.unsquashed: dict[Node, Node] = {}
        self._known: dict[int, tuple[Tensor, Node]] = {}  # holding a tensor keeps its id its own
        self._written: dict[int, Node] = {}  # by storage: what its other views now hold
        self._layers: list[str] = []
        self._calls: dict[Node, Call] = {}

    def follow(self, name: str, layer: nn.Module, hooks: ExitStack) -> None:
        title = f"the layer '{name}' ({type(layer).__name__})" if name else "the model"
        enter = layer.register_forward_pre_hook(lambda *_: self._layers.append(title))
        leave = layer.register_forward_hook(lambda *_: self._layers.__delitem__(-1))
        for hook in (enter, leave):
            hooks.callback(hook.remove)

    def note(self, tensor: Tensor, node: Node) -> None:
        self._known[id(tensor)] = tensor, node

    def node(self, leaf: object) -> Node | None:
        """None for a constant."""
        if not isinstance(leaf, Tensor):
            return None
        if id(leaf) in self._known:
            return self._known[id(leaf)][1]
        return self._written.get(leaf.untyped_storage().data_ptr())

    def rebuilt(self, output: Node) -> Node:
        """Autograd sees nothing that is done during a dispatch, so each node is made again."""
        new: dict[Node, Node] = {}
        for old, call in self._calls.items():
            sources = {at: new.get(source, source) for at, source in call.sources.items()}
            new[old] = node_for(replace(call, sources=sources)) or old
        if output not in new:
            raise refusal("the training of this model, whose last layer is not plain")
        return new[output]

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        sources = {at: known for at, leaf in enumerate(leaves) if (known := self.node(leaf))}
        name, _, overload = func.__name__.partition(".")
        result = func(*args, **kwargs)
        if not sources or name in SHAPE_ONLY:
            return result
        mutates, name = func._schema.is_mutable, name.removesuffix("_")
        place = self._layers[-1] if self._layers else "the model"
        refused = Node(0, refusal=f"{name.lstrip('_')} in {place}")
        tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        if not tensors:
            raise refusal(f"{place}, which branches on the image")
        pure = getattr(getattr(torch.ops.aten, name, None), overload, func)
        call = Call(name, pure, args, kwargs, sources, tensors[0])
        if spoilt := [source for source in sources.values() if source.refusal]:
            node: Node | None = replace(spoilt[0])
            if name in RESHAPES and (under := self.unsquashed.get(spoilt[0])):
                refused, node = replace(spoilt[0]), None
                self.unsquashed[refused] = node_for(replace(call, sources={0: under})) or refused
        else:
            node = None if pure._schema.is_mutable else node_for(call)
            if node is not None and node not in sources.values():
                self._calls[node] = call
            if name in SQUASHERS:
                self.unsquashed[refused] = sources[0]
        if mutates:
            self._spoil_views(tensors[0], Node(0, refusal=f"a change through a view in {place}"))
        for tensor in tensors:
            self.note(tensor, node if node and tensor is tensors[0] else refused)
        return result

    def _spoil_views(self, changed: Tensor, refused: Node) -> None:
        storage = changed.untyped_storage().data_ptr()
        self._written[storage] = refused
        for tensor, _ in list(self._known.values()):
            if tensor.untyped_storage().data_ptr() == storage:
                self.note(tensor, refused)
