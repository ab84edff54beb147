"""The gradient of a per-image loss with respect to the pixels."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

Loss = Callable[..., Tensor]
"""From logits, and any further tensors with one row per image, to one number per image."""


class LossAndGrad(NamedTuple):
    logits: Tensor
    loss: Tensor
    gradient: Tensor


class Differentiate(Protocol):
    def __call__(self, images: Tensor, loss: Loss, *arguments: Tensor) -> LossAndGrad: ...


def differentiate(
    module: Callable[[Tensor], Tensor], images: Tensor, loss: Loss, *arguments: Tensor
) -> LossAndGrad:
    """One forward and one backward pass. Works under `no_grad` and `inference_mode` too."""
    with torch.inference_mode(False), torch.enable_grad():
        pixels = images.detach().clone().requires_grad_()
        logits = module(pixels.clone())  # a model may normalise its input in place
        value = loss(logits, *(argument.clone() for argument in arguments))
        (gradient,) = torch.autograd.grad(value.sum(), pixels)
    return LossAndGrad(logits.detach(), value.detach(), gradient.contiguous())


def dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).flatten(1).sum(1)


def no_gradients(fault: str) -> str:
    """A sentence without its full stop."""
    quantized = "int8" in fault
    remedy = "give the float model" if quantized else "remove no_grad() or detach() from it"
    return f"The model gives no gradients ({fault}); {remedy}"
