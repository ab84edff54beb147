"""Images in an array or a tensor."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from classguard.data.imageset import ImageSet, Pixels
from classguard.data.labels import UNLABELLED, labels_from_array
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
        self._white = white or white_level(self._view().dtype, self._chunks())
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


def white_level(dtype: np.dtype[Any], chunks: Iterable[NDArray[Any]]) -> float:
    """The value of a white pixel. Values that were already normalised are refused."""
    if dtype == np.uint8:
        return 255
    ends = np.array(
        [(np.fmin.reduce(part, None), np.fmax.reduce(part, None)) for part in chunks], float
    )
    low, high = np.fmin.reduce(ends, None), np.fmax.reduce(ends, None)
    if low >= -1e-4 and high <= 1 + 1e-4:
        return 1
    if low >= 0 and 16 <= high <= 255:  # between 1 and 16 lies no white, only rescaled data
        return 255
    if dtype == np.uint16:
        return 65535
    remedy = "undo any normalisation and give it as --mean and --std" if low < 0 else "give --white"
    raise InputError(
        f"The pixels range from {low:.4g} to {high:.4g}, not within [0, 1] or 0–255; {remedy}."
    )


def scaled(image: NDArray[Any], white: float) -> Pixels:
    if image.dtype == np.uint8 and white == 255:
        return image
    values = image.astype(np.float32) / np.float32(white)
    if values.min() < -1e-4 or values.max() > 1 + 1e-4:
        raise InputError(
            f"An image has pixels from {image.min():g} to {image.max():g}, outside 0 to "
            f"{white:g}; check --white."
        )
    return values.clip(0, 1)
