"""An ONNX graph as a PyTorch module, with gradients.

The names and order in its state dict are a stored format, since runs and guards hold its digest
and trained models its keys. A layer is saved under its node's name. Each other use of an
initializer is saved as `initializers.onnx_initializer_N`, and these all stand where the first does.
"""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

import torch
from onnx import ModelProto, NodeProto
from torch import Tensor, nn

from classguard.errors import InputError, blaming
from classguard.models.onnx import operators as operators
from classguard.models.onnx.operators import DOMAINS

HOLDER = "initializers"
UNSAVED = ("Clip", "ReduceSum", "Unsqueeze")  # their inputs after the first are not saved
PRODUCTS = ("Gemm", "MatMul")


@dataclass(frozen=True)
class Held:
    """A constant or a weight that moves with the module, by its name in the holder."""

    name: str


@dataclass(frozen=True)
class Step:
    layer: str
    inputs: Sequence[Any]  # each is the name of a computed value, a Held, Python numbers or None
    outputs: Sequence[str]
    takes_numbers: bool
    last_uses: set[str] = field(default_factory=set)

    def run(self, layer: nn.Module, given: list[Any]) -> dict[str, Tensor]:
        if self.takes_numbers:
            given[1:] = (each.tolist() if isinstance(each, Tensor) else each for each in given[1:])
        result = layer(*given)
        results = [result] if isinstance(result, Tensor) else result
        return dict(zip(self.outputs, results, strict=False))


class Graph(nn.Module):
    """Returns the graph's one output, or a dict of several by name. `title` is for messages."""

    _modules: dict[str, Any]

    def __init__(self, model: ModelProto, source: str, title: str) -> None:
        super().__init__()
        builder = _Builder(model)
        for name, node in _named(model.graph.node):
            cause = f"'{title}' has the operator {node.op_type}, which cannot be converted"
            with blaming(cause, "export the model with torch.export instead"), torch.no_grad():
                builder.add(name, node)
        self._source, self._steps, self._keys = source, builder.steps, builder.keys()
        self._outputs = {each.name: builder.operand(each.name) for each in model.graph.output}
        # The holder comes last, because a checkpoint knows an optimiser's state by position.
        self._modules.update(builder.layers | {HOLDER: builder.holder})
        self.register_state_dict_post_hook(_put_in_order)  # type: ignore[no-untyped-call]
        needed = set(self._outputs)
        for step in reversed(self._steps):
            step.last_uses.update({each for each in step.inputs if isinstance(each, str)} - needed)
            needed |= step.last_uses

    def forward(self, images: Tensor) -> Tensor | dict[str, Tensor]:
        values = {self._source: images}

        def value(operand: Any) -> Any:
            if isinstance(operand, Held):
                return getattr(self._modules[HOLDER], operand.name)
            return values[operand] if isinstance(operand, str) else operand

        for step in self._steps:
            values.update(step.run(self._modules[step.layer], [*map(value, step.inputs)]))
            for name in step.last_uses:
                del values[name]
        outputs = {name: value(operand) for name, operand in self._outputs.items()}
        return outputs if len(outputs) > 1 else outputs.popitem()[1]


def _put_in_order(graph: Graph, state: OrderedDict[str, Tensor], prefix: str, _: object) -> None:
    for key in graph._keys:
        state.move_to_end(prefix + key)


class _Builder:
    """Turns nodes into steps. What depends on neither the image nor a layer is worked out once."""

    def __init__(self, model: ModelProto) -> None:
        self.steps: list[Step] = []
        self.layers: dict[str, nn.Module] = {}
        self.holder = nn.Module()
        self._opset = next(each.version for each in model.opset_import if each.domain in DOMAINS)
        self._stored = {each.name: operators.tensor_of(each) for each in model.graph.initializer}
        self._constants = dict(self._stored)
        self._products = {node.output[0] for node in model.graph.node if node.op_type in PRODUCTS}
        self._saved: list[str] = []
        self._order: list[str] = []
        self._serial = count()

    def keys(self) -> list[str]:
        """The state dict's keys, in their stored order."""
        return [
            f"{name}.{key}"
            for name in dict.fromkeys(self._order)
            for key in (self._saved if name == HOLDER else self.layers[name].state_dict())
        ]

    def add(self, name: str, node: NodeProto) -> None:
        if operators.is_training(node, self._constants):
            raise InputError(
                f"The model's {node.op_type} was exported in training mode; call model.eval(), "
                "and export it again."
            )
        inputs = list(node.input)
        while inputs and not inputs[-1]:
            inputs.pop()
        if (layer := self._layer(node, inputs)) is not None:
            inputs = inputs[:1]
        is_constant = layer is None and all(each in self._constants for each in inputs if each)
        self.layers[name] = operators.operator(node, self._opset) if layer is None else layer
        numbers = operators.takes_numbers(node, self._constants)
        learns = node.op_type in PRODUCTS or (node.op_type == "Add" and self._products & {*inputs})
        operands: list[Any] = []
        for at, each in enumerate(inputs):
            saved = each in self._stored and not (at and node.op_type in UNSAVED)
            held = self._save(each, bool(learns) and not is_constant) if saved else None
            if is_constant:
                operands.append(self._constants.get(each))
            elif at and numbers and each in self._constants:
                operands.append(self._constants[each].tolist())
            else:
                operands.append(held or self.operand(each))
        self._order.append(name)
        step = Step(name, operands, list(node.output), numbers)
        if is_constant:
            self._constants |= step.run(self.layers[name], operands)
        else:
            self.steps.append(step)

    def operand(self, name: str) -> Held | str | None:
        if name not in self._constants:
            return name or None
        held = Held(f"constant_{next(self._serial)}")
        self.holder.register_buffer(held.name, self._constants[name].clone(), persistent=False)
        return held

    def _layer(self, node: NodeProto, inputs: Sequence[str]) -> nn.Module | None:
        known = self._constants if node.op_type in operators.ONLY_LAYERS else self._stored
        weights = [known.get(each) for each in inputs[1:] if each]
        given = [each for each in weights if each is not None]
        return operators.layer(node, self._opset, given) if len(given) == len(weights) else None

    def _save(self, name: str, learns: bool) -> Held:
        """Each use gets a copy, since exporters merge weights that merely happen to be equal."""
        held, value = Held(f"onnx_initializer_{len(self._saved)}"), self._stored[name].clone()
        if learns and value.is_floating_point() and value.ndim:
            self.holder.register_parameter(held.name, nn.Parameter(value))
        else:
            self.holder.register_buffer(held.name, value)
        self._saved.append(held.name)
        self._order.append(HOLDER)
        return held


def _named(nodes: Iterable[NodeProto]) -> Iterator[tuple[str, NodeProto]]:
    taken = {HOLDER}
    for node in nodes:
        stem = f"{node.domain}/{node.name.replace('.', '/') or node.op_type}".lstrip("/")
        names = chain([stem], (f"{stem}_{at}" for at in count(1)))
        taken.add(name := next(each for each in names if each not in taken))
        yield name, node
