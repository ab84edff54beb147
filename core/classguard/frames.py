"""The shape of a model's input, and how an image of another shape is brought to it."""

from dataclasses import dataclass
from typing import Literal

Fit = Literal["crop", "squash", "pad"]
INTERPOLATIONS = "nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"  # Pillow's
ImageSize = tuple[int, int]
"""Height and width, in pixels."""


@dataclass(frozen=True)
class Frame:
    """A field is None where the model does not say; without a `fit`, no image is resized."""

    channels: int | None = None
    size: ImageSize | None = None
    fit: Fit | None = None
    resize: ImageSize | None = None  # an image is scaled to this first, then its centre is cut out
    interpolation: str = "bilinear"
    floor_crop: bool = False  # Hugging Face rounds a crop's corner down, and torchvision to even


def describe_size(size: tuple[int, ...]) -> str:
    return "×".join(map(str, size))
