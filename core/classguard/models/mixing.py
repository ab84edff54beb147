"""A model's twin in bfloat16. Like the faster twin, it steers and never judges."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

ERROR = 0.006  # as a share of how far the top logit leads the mean


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def margin_error(logits: Tensor) -> Tensor:
    """For each image, how far the twin's error in a margin may change near it."""
    centred = logits.nan_to_num(neginf=torch.nan)
    return ERROR * (logits.amax(1) - centred.nanmean(1))


class Mixed(nn.Module):
    """The first and the last layer stay in float32.

    bfloat16 has 8 bits, so it would round a small perturbation away, and logits to a tenth.
    """

    def __init__(self, module: nn.Module, probe: Tensor) -> None:
        super().__init__()
        self.module = copy.deepcopy(module)
        layers: list[nn.Module] = []
        with ExitStack() as hooks, torch.no_grad():
            for layer in self.module.modules():
                if isinstance(layer, nn.Conv2d | nn.Linear):
                    hook = layer.register_forward_hook(lambda used, *_: layers.append(used))
                    hooks.callback(hook.remove)
            self.module(probe.clone())
        first, *inner, last = dict.fromkeys(layers)
        for layer in inner:
            layer.bfloat16()
        first.forward = partial(_in_float32, first.forward, torch.bfloat16)
        last.forward = partial(_in_float32, last.forward, torch.float32)

    def forward(self, images: Tensor) -> object:
        with torch.autocast(images.device.type, torch.bfloat16):
            return self.module(images)


def _in_float32(forward: Callable[[Tensor], Tensor], then: torch.dtype, given: Tensor) -> Tensor:
    with torch.autocast(given.device.type, enabled=False):
        return forward(given.float()).to(then)
