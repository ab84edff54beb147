"""Bringing an image to the model's frame. This happens before any perturbation is measured."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from classguard.data.formats.image_limits import check_pixels
from classguard.data.imageset import Pixels
from classguard.errors import InputError
from classguard.frames import Frame, ImageSize, describe_size

LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # ITU-R 601, as Pillow uses


def fitted(pixels: Pixels, frame: Frame) -> NDArray[np.float32]:
    """Channels × height × width, in [0, 1]."""
    size = pixels.shape[0], pixels.shape[1]
    if frame.size is not None and (size != frame.size or frame.resize):
        if frame.fit is None:
            raise InputError(
                f"An image is {describe_size(size)} but the model takes "
                f"{describe_size(frame.size)}; check the data, or resize with `fit='crop'`, "
                "squash or pad."
            )
        resized = _resized(pixels, scaled_size(size, frame), frame)
        pixels = _centred(resized, frame.size, frame.floor_crop)
    if pixels.dtype != np.uint8 and not np.isfinite(pixels).all():
        raise ValueError("its pixels are not all numbers")
    if frame.channels == 1 != pixels.shape[2]:
        values = pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels
        pixels = (values @ LUMA).clip(0, 1)
    planes = np.empty((frame.channels or pixels.shape[2], *pixels.shape[:2]), np.float32)
    planes[:] = pixels.transpose(2, 0, 1)  # grey fills every channel
    if pixels.dtype == np.uint8:
        planes /= np.float32(255)
    return planes


def scaled_size(size: ImageSize, frame: Frame) -> ImageSize:
    """The size of an image after scaling, and before its centre is cut out or padded."""
    target = frame.resize or frame.size or size
    (height, width), (to_height, to_width) = size, target
    if frame.fit == "squash":
        return target
    if (to_height * width >= to_width * height) == (frame.fit == "crop"):
        return to_height, max(1, to_height * width // height)
    return max(1, to_width * height // width), to_width


def kept_region(size: ImageSize, frame: Frame) -> tuple[float, float, float, float]:
    """The part of an image that reaches the model: left, top, width and height, as shares."""
    scaled = scaled_size(size, frame)
    height, width = (
        min(1, want / have) for want, have in zip(frame.size or size, scaled, strict=True)
    )
    return (1 - width) / 2, (1 - height) / 2, width, height


def _resized(pixels: Pixels, size: ImageSize, frame: Frame) -> Pixels:
    check_pixels(size[0] * size[1])  # a sliver grows without bound before it is cropped
    method = Image.Resampling[frame.interpolation.upper()]
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], method))
    planes = [
        Image.fromarray(plane).resize(size[::-1], method) for plane in pixels.transpose(2, 0, 1)
    ]
    stacked = np.stack([np.asarray(plane) for plane in planes], 2)
    return stacked if stacked.dtype == np.uint8 else stacked.clip(0, 1)


def _centred(pixels: Pixels, size: ImageSize, floor: bool) -> Pixels:
    spare = [have - want for have, want in zip(pixels.shape, size, strict=False)]
    top, left = (max(0, extra // 2 if floor else round(extra / 2)) for extra in spare)
    padding = [(-extra // 2, -extra - -extra // 2) if extra < 0 else (0, 0) for extra in spare]
    return np.pad(pixels[top : top + size[0], left : left + size[1]], [*padding, (0, 0)])
