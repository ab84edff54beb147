"""ONNX operators as PyTorch modules: onnx2pytorch's, but for those that it gets wrong or slow."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import onnx
import torch
from onnx import NodeProto, helper, numpy_helper
from onnx2pytorch.convert.operations import convert_operations
from onnx2pytorch.operations import ConvTranspose
from torch import Tensor, nn
from torch.nn import functional

DOMAINS = ("", "ai.onnx")
ONLY_LAYERS = ("Conv", "ConvTranspose", "GRU", "LSTM", "RNN")  # their weights must be constant
NORMS = ("BatchNormalization", "InstanceNormalization", "LayerNormalization")
UNSUPPORTED = ("If", "Loop", "Scan", "SequenceMap", "Bernoulli", "Multinomial", "Random")
SHAPING = ("Clip", "Expand", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze")


class Operator(nn.Module):
    """A function of a node's inputs. It may hold those after the first itself, as `weights`."""

    def __init__(
        self, function: Callable[..., Tensor], weights: Mapping[str, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.function, self.names = function, tuple(weights or ())
        for name, value in (weights or {}).items():
            if name in ("weight", "bias"):
                self.register_parameter(name, nn.Parameter(value.clone()))
            else:
                self.register_buffer(name, value.clone())

    def forward(self, *inputs: object) -> Tensor:
        return self.function(*inputs, *(getattr(self, name) for name in self.names))


def tensor_of(stored: onnx.TensorProto) -> Tensor:
    """Every floating-point type becomes float32."""
    array = numpy_helper.to_array(stored)
    return torch.from_numpy(array.astype(array.dtype if array.dtype.kind in "biu" else "float32"))


def takes_numbers(node: NodeProto, constants: Mapping[str, Tensor]) -> bool:
    """Whether its inputs after the first are Python numbers, which avoids a GPU sync."""
    if node.op_type == "Gather":
        return node.input[1] in constants and not constants[node.input[1]].ndim
    return node.op_type in SHAPING or node.op_type.startswith("Reduce")


def is_training(node: NodeProto, constants: Mapping[str, Tensor]) -> bool:
    if node.op_type == "Dropout":
        return any(bool(constants.get(flag, False)) for flag in node.input[2:])
    return node.op_type == "BatchNormalization" and bool(_attributes(node).get("training_mode"))


def layer(node: NodeProto, opset: int, weights: Sequence[Tensor]) -> nn.Module | None:
    """The node as a layer that holds its inputs after the first, if it is of such a kind."""
    if node.domain not in DOMAINS:
        return None
    if node.op_type in NORMS:
        names = ("weight", "bias", "running_mean", "running_var")
        held = dict(zip(names, weights, strict=False))
        held.setdefault("bias", torch.zeros_like(weights[0]))
        norm = Operator(partial(FUNCTIONS[node.op_type], _attributes(node)), held)
        if "running_mean" in held:
            norm.register_buffer("num_batches_tracked", torch.tensor(0))
        return norm
    if node.op_type == "Gemm":
        if _attributes(node).get("transA") or any(bias.ndim != 1 for bias in weights[1:]):
            return None
    elif node.op_type not in ONLY_LAYERS:
        return None
    module = _converted(node, opset, weights)
    if isinstance(module, ConvTranspose) and not module.output_shape:
        pads, rank = module.pads or (), len(module.conv.kernel_size)
        if module.auto_pad in ("NOTSET", "VALID") and pads[:rank] == pads[rank:]:
            module.conv.padding = pads[:rank] or (0,) * rank
            return module.conv
    return module


def operator(node: NodeProto, opset: int) -> nn.Module:
    """The node as a function of all its inputs. It may return more outputs than the node has."""
    kind, attributes = node.op_type, _attributes(node)
    if node.domain not in DOMAINS or kind.startswith(UNSUPPORTED):
        raise NotImplementedError("it is not supported")
    if kind in ONLY_LAYERS:
        raise NotImplementedError("its weights are computed from the image")
    if kind == "Constant":
        (value,) = attributes.values()
        value = tensor_of(value) if "value" in attributes else torch.tensor(value)
        return Operator(torch.Tensor.detach, {"value": value})
    if kind == "ConstantOfShape":
        value = tensor_of(attributes["value"]) if attributes else torch.tensor(0.0)
        return Operator(_filled, {"value": value})
    if kind == "Cast":
        dtype = tensor_of(helper.make_tensor("", attributes["to"], [], [0])).dtype
        return Operator(partial(torch.Tensor.to, dtype=dtype))
    if kind in FUNCTIONS:
        return Operator(partial(FUNCTIONS[kind], attributes))
    return _converted(node, opset)


def _converted(node: NodeProto, opset: int, weights: Sequence[Tensor] = ()) -> nn.Module:
    names = filter(None, node.input[1:])
    stored = [
        numpy_helper.from_array(value.numpy(), name)
        for value, name in zip(weights, names, strict=False)
    ]
    graph = helper.make_graph([node], "", [], [], stored)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "No explicit conversion")  # or it guesses by the name
        try:
            ((*_, module),) = convert_operations(graph, opset, enable_pruning=False)
        except RuntimeWarning:
            raise NotImplementedError("it is not supported") from None
    return module


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _batch_norm(
    options: Mapping[str, Any], x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, var: Tensor
) -> Tensor:
    return functional.batch_norm(x, mean, var, scale, bias, eps=options.get("epsilon", 1e-5))


def _clip(
    options: Mapping[str, Any], x: Tensor, low: float | None = None, high: float | None = None
) -> Tensor:
    low, high = options.get("min", low), options.get("max", high)
    if high is None:  # bounds cover a ReLU, and no other clamp
        return x if low is None else x.relu() if low == 0 else x.clamp(low)
    return x.clamp(low, high)


def _concat(options: Mapping[str, Any], *parts: Tensor) -> Tensor:
    return torch.cat(parts, options["axis"])


def _filled(shape: Tensor, value: Tensor) -> Tensor:
    return value.reshape(()).expand(shape.tolist())


def _gather(options: Mapping[str, Any], x: Tensor, index: Tensor | int | slice) -> Tensor:
    return x[(slice(None),) * (options.get("axis", 0) % x.ndim) + (index,)]


def _gemm(options: Mapping[str, Any], a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    a, b = a.T if options.get("transA") else a, b.T if options.get("transB") else b
    product = options.get("alpha", 1) * (a @ b)
    return product if c is None else product + options.get("beta", 1) * c


def _instance_norm(options: Mapping[str, Any], x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, len(scale), scale, bias, options.get("epsilon", 1e-5))


def _layer_norm(
    options: Mapping[str, Any], x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> Tensor:
    shape = x.shape[options.get("axis", -1) :]
    scale, bias = scale.expand(shape), None if bias is None else bias.expand(shape)
    return functional.layer_norm(x, shape, scale, bias, options.get("epsilon", 1e-5))


def _slice(options: Mapping[str, Any], x: Tensor, *given: Sequence[int] | None) -> Tensor:
    starts, ends, axes, steps = (*given, None, None)[:4] if given else map(options.get, SLICING)
    assert starts is not None
    assert ends is not None
    for at, axis in enumerate(axes or range(len(starts))):
        size = x.shape[axis]
        start, stop, step = slice(starts[at], ends[at], steps[at] if steps else 1).indices(size)
        if step < 0:  # PyTorch slices forwards only
            x, start, stop, step = x.flip(axis), size - 1 - start, size - 1 - stop, -step
        x = _gather({"axis": axis}, x, slice(start, stop, step))
    return x


SLICING = ("starts", "ends", "axes", "steps")
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Concat": _concat,
    "Gather": _gather,
    "Gemm": _gemm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "Slice": _slice,
}
