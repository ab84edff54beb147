"""The augmentations of He et al. 2015 (arXiv:1512.03385), driven by uniform draws in [0, 1)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from classguard.data.imageset import Pixels

DRAWS = 5  # per image: down, across, mirror, area, shape


def shifted(images: Tensor, draws: Tensor) -> Tensor:
    """Each moved by up to an eighth of its side, with black coming in."""
    _, _, height, width = images.shape
    down, across = height // 8, width // 8
    padded = functional.pad(images, (across, across, down, down))
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    top, left = (draws[:, 0] * (2 * down + 1)).long(), (draws[:, 1] * (2 * across + 1)).long()
    return windows[torch.arange(len(images), device=images.device), :, top, left]


def mirrored(images: Tensor, draws: Tensor) -> Tensor:
    return torch.where(draws[:, 2, None, None, None] < 0.5, images.flip(3), images)


def cropped(pixels: Pixels, draws: list[float]) -> Pixels:
    """Between 8% and all of the area, in a shape between 3:4 and 4:3 as far as that fits."""
    down, across, _, area, shape = draws
    height, width = pixels.shape[:2]
    side, stretch = math.sqrt((0.08 + 0.92 * area) * height * width), (4 / 3) ** (shape - 0.5)
    rows, columns = min(height, math.ceil(side / stretch)), min(width, math.ceil(side * stretch))
    top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
    return pixels[top : top + rows, left : left + columns]
