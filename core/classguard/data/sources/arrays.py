"""Images in an array or a tensor."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from classguard.data.imageset import ImageSet, Pixels
from classguard.data.labels import UNLABELLED, labels_from_array
from classguard.data.scaling import ends, scaled, white_level
from classguard.errors import InputError, blaming

CHUNK = 1 << 22  # pixel values to look at in one go


class ArrayImages(ImageSet):
    """`view` gives the array each time it is needed, so a file need not stay in memory."""

    def __init__(
        self,
        view: Callable[[], NDArray[Any]],
        labels: object = None,
        groups: object = None,
        classes: Sequence[str] | None = None,
        source: str = "python:arrays",
        white: float | None = None,
    ) -> None:
        self.source = source
        self.name = Path(source).name.removeprefix("python:").removeprefix("demo:")
        self._view: Callable[[], NDArray[Any]] = lambda: channels_last(view())
        self._count = len(self._view())
        dtype = self._view().dtype
        if white or dtype == np.uint8:
            self._white = white or 255
        else:
            self._white = white_level(np.array([ends(chunk) for chunk in self._chunks()]))
        plain = dtype == np.uint8 or (dtype.kind in "bf" and self._white == 1)
        self.white = white or (None if plain else self._white)
        given = np.full(len(self), UNLABELLED) if labels is None else as_array(labels)
        self.labels = labels_from_array(given, len(self), classes)
        if groups is not None:
            self.groups = as_array(groups).astype(str).ravel()
            if len(self.groups) != len(self):
                raise InputError("There are not as many groups as images; give one for each.")
        self.notes = (f"Pixels are read from 0 to {self._white:g}.",)

    def __len__(self) -> int:
        return self._count

    def pixels(self, index: int, channels: int | None) -> Pixels:
        return scaled(np.array(self._view()[index]), self._white)

    def array_size(self) -> tuple[int, ...]:
        return self._view().shape[1:3]

    def digest(self) -> str:
        digest = hashlib.sha256(self.all_labels().astype("<i8").tobytes())
        for chunk in self._chunks():
            digest.update(chunk.tobytes())
        return digest.hexdigest()

    def _chunks(self) -> Iterator[NDArray[Any]]:
        step = max(1, CHUNK // self._view()[0].size)
        return (self._view()[start : start + step] for start in range(0, len(self), step))


def as_array(values: object) -> NDArray[Any]:
    if isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    with blaming("The data does not form an array", "give images of one size"):
        return np.asarray(values)


def channels_last(images: NDArray[Any]) -> NDArray[Any]:
    """A view of the images as count × height × width × channels."""
    if images.ndim and not len(images):
        raise InputError("The data holds no images; check how it was saved.")
    if images.size and images.dtype.kind in "biuf":
        if images.ndim == 3:
            return images[..., None]
        if images.ndim == 4 and images.shape[1] in (1, 3):
            return images.transpose(0, 2, 3, 1)
        if images.ndim == 4 and images.shape[3] in (1, 3):
            return images
    raise InputError(
        f"The images form a {images.dtype} array of shape {images.shape}; give numbers shaped "
        "N×H×W, N×H×W×C or N×C×H×W, with 1 or 3 channels."
    )


def one_image(values: object) -> NDArray[Any]:
    """A view of one image as height × width × channels."""
    array = as_array(values)
    try:
        return channels_last(array[None])[0]
    except InputError:
        raise InputError(
            f"An image is a {array.dtype} array of shape {array.shape}; give numbers shaped H×W, "
            "H×W×C or C×H×W, with 1 or 3 channels."
        ) from None
