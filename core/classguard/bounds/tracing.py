"""Recording a model's graph by running it once, so that ONNX and TorchScript are covered too."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from classguard.bounds.graph import Gather, Node
from classguard.bounds.operations import Call, node_for
from classguard.errors import InputError
from classguard.models.outputs import Logits
from classguard.models.watching import OperatorWatch

FINAL_ACTIVATIONS = ("_softmax", "_log_softmax", "sigmoid")  # they keep the classes' order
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
            with suppress(RuntimeError):  # TorchScript takes no hooks
                recorder.follow(name, layer, hooks)
        given = image[None].clone()
        recorder.note(given, pixels := Node(image.numel()))
        with recorder:
            scores = model.first_scores(given)
    if (output := recorder.node(scores)) is None:
        zeros = image.new_zeros(scores.numel())  # the scores do not depend on the image
        output = Node(len(zeros), ((pixels, Gather(pixels.size, zeros.long(), zeros)),), scores[0])
    output = recorder.before_activation.get(output, output)
    for node in output.lineage:
        if node.refusal:
            raise refusal(node.refusal)
    if learning:
        output = recorder.rebuilt(output)
    if model.classes == output.size:
        return output
    places = model.with_zero_class(1 + torch.arange(output.size, device=image.device)[None])[0]
    step = Gather(output.size, (places - 1).clamp_min(0), (places > 0).float())
    return Node(model.classes, ((output, step),))


class _Recorder(OperatorWatch):
    def __init__(self) -> None:
        super().__init__()
        self.before_activation: dict[Node, Node] = {}
        self._known: dict[int, tuple[Tensor, Node]] = {}  # held, so that no id is reused
        self._written: dict[int, Node] = {}  # by storage: what its other views now hold
        self._layers: list[str] = []
        self._calls: dict[Node, Call] = {}

    def follow(self, name: str, layer: nn.Module, hooks: ExitStack) -> None:
        title = f"the layer '{name}' ({type(layer).__name__})" if name else "the model"
        hooks.enter_context(layer.register_forward_pre_hook(lambda *_: self._layers.append(title)))
        hooks.enter_context(layer.register_forward_hook(lambda *_: self._layers.__delitem__(-1)))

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

    def run(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        leaves = tree_leaves((args, kwargs))
        sources = {at: known for at, leaf in enumerate(leaves) if (known := self.node(leaf))}
        name, _, overload = func.__name__.partition(".")
        if not sources or name in SHAPE_ONLY:
            return func(*args, **kwargs)
        mutates, name = func._schema.is_mutable, name.removesuffix("_")
        before = (tree_map_only(Tensor, torch.clone, args[0]), *args[1:]) if mutates else args
        result = func(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
        if not tensors:
            raise refusal(f"{self._place}, which branches on the image")
        pure = getattr(getattr(torch.ops.aten, name, None), overload, func)
        call = Call(name, pure, before, kwargs, sources, tensors[0])
        node = self._refused(name) if pure._schema.is_mutable else self._node_of(call)
        if mutates:
            self._invalidate_views(tensors[0])
        for tensor in tensors[1:]:
            self.note(tensor, self._refused(name))
        self.note(tensors[0], node)
        return result

    @property
    def _place(self) -> str:
        return self._layers[-1] if self._layers else "the model"

    def _refused(self, what: str) -> Node:
        return Node(0, refusal=f"{what.lstrip('_')} in {self._place}")

    def _node_of(self, call: Call) -> Node:
        """An unsupported operation taints what follows, and matters only if the logits do."""
        if tainted := [source for source in call.sources.values() if source.refusal]:
            refused = replace(tainted[0])
            if call.name in RESHAPES and (under := self.before_activation.get(tainted[0])):
                reshaped = node_for(replace(call, sources={0: under}))
                self.before_activation[refused] = reshaped or refused
            return refused
        if node := node_for(call):
            if node not in call.sources.values():
                self._calls[node] = call
            return node
        refused = self._refused(call.name)
        if call.name in FINAL_ACTIVATIONS:
            self.before_activation[refused] = call.sources[0]
        return refused

    def _invalidate_views(self, changed: Tensor) -> None:
        refused = self._refused("a change through a view")
        storage = changed.untyped_storage().data_ptr()
        self._written[storage] = refused
        for tensor, _ in list(self._known.values()):
            if tensor.untyped_storage().data_ptr() == storage:
                self.note(tensor, refused)
