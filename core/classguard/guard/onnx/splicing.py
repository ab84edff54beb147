"""The model as an ONNX graph that returns logits, and putting that graph inside another.

A model that came as ONNX keeps its own nodes, so integer arithmetic and the like are untouched.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import compose, helper, inliner, numpy_helper, version_converter
from onnxscript import opset18 as op
from torch import Tensor, nn

from classguard.models.exported import Exported
from classguard.models.formats import model_format
from classguard.models.returned import class_scores
from classguard.runs.setup.loaded import Setup

OPSET = 18  # the oldest that torch exports
DOMAIN = "classguard"  # of the nodes that stand for the model until it is spliced in
RESHAPING = "Identity", "Reshape", "Squeeze", "Flatten", "Cast"


@dataclass(frozen=True)
class Body:
    """From normalised images, in the layout that the model takes, to its scores."""

    model: onnx.ModelProto
    output: str
    is_logits: bool  # False where the model makes probabilities in some way of its own
    layout: Exported | None

    @property
    def opset(self) -> int:
        return _opset(self.model)


def to_onnx(module: nn.Module, images: Tensor, fixed: bool, **options: Any) -> onnx.ModelProto:
    batch = None if fixed else ({0: torch.export.Dim.DYNAMIC},)
    options["custom_translation_table"] = {torch.ops.aten.logsumexp.default: _logsumexp}
    program = torch.onnx.export(
        module.eval(), (images,), dynamic_shapes=batch, dynamo=True, verbose=False, **options
    )
    assert program is not None
    return program.model_proto


def _logsumexp(values: Any, dim: Sequence[int], keepdim: bool = False) -> Any:
    """onnxruntime's own underflows on confident logits beside masked ones."""
    axes: Any = op.Constant(value_ints=dim)
    top = op.ReduceMax(values, axes)
    result = op.Add(op.Log(op.ReduceSum(op.Exp(op.Sub(values, top)), axes)), top)
    return result if keepdim else op.Squeeze(result, axes)


def body_of(setup: Setup, images: Tensor) -> Body:
    logits, module, layout = setup.classifier.model, setup.network.body(), None
    if isinstance(module, Exported) and _is_onnx(setup.settings.model):
        model, layout = (
            inliner.inline_local_functions(onnx.load(setup.settings.model, "protobuf")),
            module,
        )
        names = [each.name for each in model.graph.output]
        chosen = logits.output if len(names) > 1 and logits.output else names[0]
        output = chosen if chosen in names else names[int(chosen)]
    else:
        scores = _Scores(module, logits.output)
        model = to_onnx(scores, images, bool(logits.fixed_batch), opset_version=OPSET)
        output = model.graph.output[0].name
    if _opset(model) < OPSET:
        model = version_converter.convert_version(model, OPSET)
    before: str | None = output
    if logits.activation:  # the Python guard cannot see inside a quantized graph, so nor may this
        opaque = layout is not None and layout.is_quantized
        before = None if opaque else _before_activation(model.graph, output)
    return Body(model, before or output, before is not None, layout)


class _Scores(nn.Module):
    def __init__(self, module: nn.Module, output: str | None) -> None:
        super().__init__()
        self.module, self.output = module, output

    def forward(self, images: Tensor) -> Tensor:
        return class_scores(self.module(images.clone()), images.shape[0], self.output)


def placeholder(given: Tensor, outputs: int) -> Tensor:
    """While exporting: the model's scores for `given`."""
    shape = given.shape[0], outputs
    return torch.onnx.ops.symbolic(f"{DOMAIN}::Model", [given], dtype=torch.float32, shape=shape)


def splice(outer: onnx.ModelProto, body: Body, outputs: int) -> None:
    """Replace each placeholder by the body's nodes. All of the copies share its weights."""
    graph = compose.add_prefix_graph(body.model.graph, "model/")
    outer.graph.initializer.extend(graph.initializer)
    outer.graph.sparse_initializer.extend(graph.sparse_initializer)
    outer.graph.initializer.append(numpy_helper.from_array(np.array([-1, outputs]), "score_shape"))
    constants = {each.name for each in graph.initializer}
    (source,) = (each for each in graph.input if each.name not in constants)
    bare = helper.make_graph(graph.node, "model", [source], [])
    nodes = []
    for place, node in enumerate(outer.graph.node):
        if node.domain != DOMAIN:
            nodes.append(node)
            continue
        copy = compose.add_prefix_graph(bare, prefix := f"{place}/")
        kind, scores = source.type.tensor_type.elem_type, f"{prefix}scores"
        nodes += [
            helper.make_node("Cast", node.input, [prefix + source.name], to=kind),
            *copy.node,
            helper.make_node("Reshape", [f"{prefix}model/{body.output}", "score_shape"], [scores]),
            helper.make_node("Cast", [scores], node.output, to=onnx.TensorProto.FLOAT),
        ]
    del outer.graph.node[:], outer.opset_import[:]
    outer.graph.node.extend(nodes)
    outer.opset_import.extend(body.model.opset_import)


def _opset(model: onnx.ModelProto) -> int:
    return max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


def _before_activation(graph: onnx.GraphProto, name: str) -> str | None:
    """The input of the softmax or sigmoid that gives `name`, since its result rounds to 0 or 1."""
    makers = {each: node for node in graph.node for each in node.output}
    while (node := makers.get(name)) is not None and node.op_type in RESHAPING:
        name = node.input[0]
    return node.input[0] if node is not None and node.op_type in ("Softmax", "Sigmoid") else None


def _is_onnx(source: str) -> bool:
    return Path(source).is_file() and model_format(Path(source)) == "onnx"
