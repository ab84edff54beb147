"""A faster twin of a model, to steer searches and attacks. It never judges an image."""

import copy
import logging
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from classguard.models.gradients import differentiate
from classguard.models.mixing import Mixed
from classguard.models.outputs import Logits

log = logging.getLogger(__name__)


class ChannelsLast(nn.Module):
    """It shares `module`, whose weights change their layout but not their values."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> object:
        return self.module(images.contiguous(memory_format=torch.channels_last))


def faster_twin(model: Logits, probe: Tensor) -> Logits:
    folded = if_alike(model, fuse, probe, "folding batch norm")
    return if_alike(
        folded, lambda module: ChannelsLast(copy.deepcopy(module)), probe, "channels-last"
    )


def rough_twin(twin: Logits, probe: Tensor) -> Logits:
    return if_alike(twin, lambda module: Mixed(module, probe), probe, "bfloat16", (0.1, 0.7))


def if_alike(
    model: Logits,
    rewrite: Callable[[nn.Module], nn.Module],
    probe: Tensor,
    name: str,
    bounds: tuple[float, float] = (1e-4, 5e-2),  # the gradient's is loose: rounding flips ReLUs
) -> Logits:
    """A model with convolutions rewritten, if its logits and gradient stay within `bounds`."""

    def behaviour(module: Logits) -> list[Tensor]:
        slope = differentiate(module, probe, lambda logits: logits[:, 0] - logits[:, 1])
        return [slope.logits, slope.gradient]

    if not any(isinstance(layer, nn.Conv2d) for layer in model.modules()):
        return model
    try:
        expected = behaviour(model)
        trial = Logits(rewrite(model.module), probe, model.fixed_batch)
        for got, wanted, bound in zip(behaviour(trial), expected, bounds, strict=True):
            if not (got - wanted).norm() <= bound * wanted.norm():
                raise ValueError("the model behaves differently")
    except Exception as error:  # tracing arbitrary code can raise anything
        log.info("Going without %s: %s", name, error)
        return model
    return trial
