"""What a Hugging Face image processor does, as a frame, a channel order and a normalisation.

Each class of processor ignores some of its settings, so its behaviour is measured where possible.
`runs/setup/processor_check.py` then compares the result with the processor on a picture.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from classguard.errors import InputError, blaming
from classguard.frames import Fit, Frame, ImageSize
from classguard.models.network import UNNORMALISED, Network, Normalisation

OWN_WAY = "'{}' preprocesses in a way of its own"
WRAP = "wrap it in file.py:function"


@dataclass(frozen=True)
class ProcessedNetwork(Network):
    processor: Any = None

    def processed(self, picture: Image.Image) -> Tensor:
        """Channels × height × width, as the model's owner would feed it."""
        picture = picture.convert("L" if self.frame.channels == 1 else "RGB")
        with blaming(OWN_WAY.format(self.name), WRAP):
            (pixels,) = self.processor(picture, return_tensors="pt")["pixel_values"]
            return pixels.float().view(pixels.shape[0], pixels.shape[1], pixels.shape[2])


def as_processed(network: ProcessedNetwork, config: Any) -> ProcessedNetwork:
    network = replace(network, frame=Frame(getattr(config, "num_channels", 3)))
    black, white, red = (
        network.processed(Image.new("RGB", (64, 64), colour))
        for colour in ("black", "white", "red")
    )
    _, height, width = black.shape
    low, high, redness = (each[:, height // 2, width // 2].double() for each in (black, white, red))
    if not (high > low).all():
        raise InputError(f"{OWN_WAY.format(network.name)}; {WRAP}.")
    with blaming(OWN_WAY.format(network.name), WRAP):
        frame = _frame(network.processor, config, (height, width))
        normalisation = _normalisation(network.processor, low, high)
    return replace(
        network,
        normalisation=normalisation,
        frame=replace(frame, channels=network.frame.channels),
        channel_order="bgr" if (redness - low).argmax() == 2 else "rgb",
    )


def _normalisation(processor: Any, black: Tensor, white: Tensor) -> Normalisation:
    """The processor's own figures, if they agree with the measured ones; or else the latter."""
    measured = -black / (white - black), 1 / (white - black)
    # The processor multiplies 0–255 by its factor; ours are in [0, 1] already.
    scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    stated = (processor.image_mean, processor.image_std) if processor.do_normalize else UNNORMALISED
    mean, std = (torch.tensor(each, dtype=torch.float64).view(-1) / scale for each in stated)
    if not all(map(_close, (mean, std), measured)):
        mean, std = (each.round(decimals=7) + 0 for each in measured)
    return tuple(mean.tolist()), tuple(std.tolist())


def _close(stated: Tensor, measured: Tensor) -> bool:
    return len(stated) in (1, len(measured)) and torch.allclose(stated, measured, 1e-4, 1e-6)


def _frame(processor: Any, config: Any, size: ImageSize) -> Frame:
    """`size` is what the processor makes of a square picture."""
    if not processor.do_resize:  # then neither do we, and images must have the model's size
        side: Any = size if processor.do_center_crop else getattr(config, "image_size", None)
        return Frame(size=(side, side) if isinstance(side, int) else side and tuple(side))
    recipe = processor.to_dict()
    resample = recipe.get("resample")  # 0 is nearest
    method = "bilinear" if resample is None else Image.Resampling(resample).name.lower()
    shortest = recipe["size"].get("shortest_edge")
    height, width = (shortest or recipe["size"][side] for side in ("height", "width"))
    keeps_shape, share = bool(shortest), recipe.get("crop_pct")
    match type(processor).__name__.partition("ImageProcessor")[0]:
        case "ConvNext" if height >= 384:  # ResNets and others share this processor
            keeps_shape = False
        case "ConvNext" | "PoolFormer" if share:
            keeps_shape, height, width = height == width, int(height / share), int(width / share)
        case "Levit" if shortest:
            height = width = int(256 / 224 * shortest)
        case "Perceiver" if processor.do_center_crop:  # it crops first
            crop = recipe["crop_size"]
            keeps_shape, height, width = True, crop["height"], crop["width"]
    fit: Fit = "crop" if keeps_shape else "squash"
    return Frame(None, size, fit, (height, width), method, floor_crop=True)
