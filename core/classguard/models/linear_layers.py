"""Large linear layers through oneDNN, on the processors where that doubles their speed.

PyTorch multiplies matrices with Intel's MKL, which leaves AVX-512 unused on AMD's processors. The
results differ by rounding, so this serves gradients and the check, and never a run's predictions.
"""

import platform
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from classguard.errors import is_out_of_memory
from classguard.models.outputs import Logits

LEAST_WEIGHTS = 2_000_000  # in a model's linear layers, apart from its largest
LEAST_PRODUCTS = 2**23  # in one call, below which its overhead takes the gain


def with_fast_linear(model: Logits) -> Logits:
    """A copy that shares the weights, or `model` itself if it would gain nothing."""
    weights = [each.weight for each in model.modules() if isinstance(each, nn.Linear)]
    sizes = sorted(each.numel() for each in weights if each.device.type == "cpu")
    if sum(sizes[:-1]) < LEAST_WEIGHTS or not _mkl_is_slow():
        return model
    return model.around(FastLinear(model.module))


@cache
def _mkl_is_slow() -> bool:
    backends, processors = torch.backends, Path("/proc/cpuinfo")
    wide = backends.cpu.get_cpu_capability() == "AVX512"
    if not (wide and backends.mkl.is_available() and backends.mkldnn.is_available()):
        return False
    return "AuthenticAMD" in (
        processors.read_text() if processors.exists() else platform.processor()
    )


class FastLinear(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self._works = module, True

    def forward(self, images: Tensor) -> object:
        if self._works:
            try:
                with _Rerouting():
                    return self.module(images.clone())
            except Exception as error:  # as under vmap; a fault of the model's own recurs below
                if is_out_of_memory(error):
                    raise
                self._works = False
        return self.module(images)


class _Rerouting(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is nn.functional.linear and len(args) == 3 and _suits(*args):
            given, weight, bias = args
            rows = _Linear.apply(given.flatten(0, -2), weight, bias)
            return rows.unflatten(0, given.shape[:-1])
        return func(*args, **(kwargs or {}))


def _suits(given: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    constants = [weight] if bias is None else [weight, bias]
    return (
        all(each.dtype == torch.float32 and each.is_cpu for each in (given, *constants))
        and all(each.is_contiguous() and not each.requires_grad for each in constants)
        and given.ndim >= weight.ndim == 2
        and (bias is None or bias.shape == weight.shape[:1])
        and given.numel() * len(weight) >= LEAST_PRODUCTS
        and not torch.is_autocast_enabled("cpu")
    )


class _Linear(torch.autograd.Function):
    """Of a matrix, which alone has a gradient."""

    @staticmethod
    def forward(ctx: Any, given: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _product(given, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradient, ctx.saved_tensors[0].T, None), None, None


def _product(given: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(given.contiguous(), weight, bias, "none", [], "")
