"""DnCNN (Zhang et al. 2017, arXiv:1608.03981): a stack of convolutions that predicts the noise."""

import re

import torch
from torch import Tensor, nn

from classguard.errors import InputError
from classguard.models.weights import Weights, load_weights, unwrapped


class DnCNN(nn.Sequential):
    def forward(self, images: Tensor) -> Tensor:
        noise = images.contiguous(memory_format=torch.channels_last)
        for layer in self:
            noise = layer(noise)
        return images - noise


def new_dncnn(channels: int, depth: int, width: int) -> nn.Module:
    """Its last layer is zero, so it starts by changing nothing."""
    layers: list[nn.Module] = [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
    for _ in range(depth - 2):
        kernel = nn.Conv2d(width, width, 3, padding=1, bias=False)
        layers += [kernel, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    last = nn.Conv2d(width, channels, 3, padding=1, bias=False)
    nn.init.zeros_(last.weight)
    return DnCNN(*layers, last).to(memory_format=torch.channels_last)


def dncnn_from(weights: Weights, name: str) -> nn.Module:
    """From the state dict of a Sequential. Each place that has no weights is a ReLU."""
    bare = unwrapped(weights)
    kernels = {
        int(match[1]): value
        for key, value in bare.items()
        if (match := re.fullmatch(r"(\d{1,3})\.weight", key))
    }
    ends = [kernels[place] for place in (0, max(kernels, default=0)) if place in kernels]
    if [end.ndim for end in ends] != [4, 4] or ends[0].shape[1] != ends[1].shape[0]:
        raise InputError(f"'{name}' is no DnCNN; build the denoiser in file.py:function.")

    def layer(place: int) -> nn.Module:
        if (kernel := kernels.get(place)) is None:
            return nn.ReLU(inplace=True)
        if kernel.ndim != 4:
            return nn.BatchNorm2d(len(kernel))
        outputs, inputs, side, _ = kernel.shape
        return nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=f"{place}.bias" in bare)

    module = DnCNN(*map(layer, range(max(kernels) + 1)))
    return load_weights(module, bare, "DnCNN").to(memory_format=torch.channels_last)
