"""Exported models: ONNX, torch.export and TorchScript."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from classguard.errors import InputError, blaming
from classguard.files import reading
from classguard.frames import Frame
from classguard.models.consent import require_consent
from classguard.models.formats import Format
from classguard.models.network import Network

Shape = Sequence[int | None]
"""Of a model's input, with None for a size that is free."""


def exported_network(path: Path, kind: Format, trust: bool | None) -> Network:
    if kind != "onnx":
        require_consent(
            path, trust, "TorchScript" if kind == "torchscript" else "a torch.export file"
        )
    with warnings.catch_warnings(action="ignore"):
        module, shape = {"onnx": _onnx, "export": _export, "torchscript": _script}[kind](path)
    body = Exported(module, shape)
    return Network(path.name, lambda: body, frame=body.frame, guessed=("normalisation",))


class Exported(nn.Module):
    """Takes N×C×H×W, whatever layout the graph was exported with."""

    def __init__(self, module: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.module = module
        self.batch, *self.sizes = shape
        self.is_flat = len(self.sizes) < 3
        self.channels_last = (
            not self.is_flat and self.sizes[0] not in (1, 3) and self.sizes[2] in (1, 3)
        )

    @property
    def frame(self) -> Frame:
        if not self.is_flat:
            channels, height, width = (
                self.sizes[-1:] + self.sizes[:-1] if self.channels_last else self.sizes
            )
            return Frame(channels, (height, width) if height and width else None)
        if len(self.sizes) == 2 and self.sizes[0] and self.sizes[1] and 1 not in self.sizes:
            return Frame(1, (self.sizes[0], self.sizes[1]))
        count = math.prod(size or 0 for size in self.sizes)
        for channels in (1, 3):
            if count and channels * (side := math.isqrt(count // channels)) ** 2 == count:
                return Frame(channels, (side, side))
        return Frame()

    def train(self, mode: bool = True) -> "Exported":
        """A graph keeps the mode that it was exported in."""
        return self

    def forward(self, images: Tensor) -> object:
        if self.is_flat:
            images = images.reshape(len(images), *(size or -1 for size in self.sizes))
        return self.module(images.permute(0, 2, 3, 1) if self.channels_last else images)


def _onnx(path: Path) -> tuple[nn.Module, Shape]:
    import onnx
    from onnx2torch import convert

    with reading(path, "ONNX"):
        model = onnx.load(path, format="protobuf")
        constants = {each.name for each in model.graph.initializer}
        inputs = [each for each in model.graph.input if each.name not in constants]
    if len(inputs) != 1:
        raise InputError(f"'{path.name}' has {len(inputs)} inputs; export it with the image alone.")
    shape = [size.dim_value or None for size in inputs[0].type.tensor_type.shape.dim]
    with blaming(f"'{path.name}' cannot be made differentiable", "give the PyTorch model instead"):
        return convert(model).eval(), shape


def _export(path: Path) -> tuple[nn.Module, Shape]:
    with reading(path, "a torch.export file"), path.open("rb") as file:
        program = torch.export.load(file)
        (name,) = program.graph_signature.user_inputs
        example = next(node for node in program.graph.nodes if node.name == name).meta["val"]
        return program.module(), [size if isinstance(size, int) else None for size in example.shape]


def _script(path: Path) -> tuple[nn.Module, Shape]:
    with reading(path, "TorchScript"):
        return torch.jit.load(path, map_location="cpu").eval(), [None] * 4
