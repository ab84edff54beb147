"""Images in an array, a tensor or an .npz file."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from classguard.data.imageset import UNLABELLED, ImageSet, Pixels
from classguard.errors import InputError, blaming, listing

LARGEST_NPZ = 16 << 30  # bytes, unpacked


class ArrayImages(ImageSet):
    def __init__(
        self,
        images: object,
        labels: object = None,
        classes: Sequence[str] | None = None,
        source: str = "python:arrays",
    ) -> None:
        self.source, self.name = source, Path(source).name.rpartition(":")[2]
        self._images = channels_last(as_array(images))
        self._white = white_level(self._images)
        self.classes = None if classes is None else tuple(classes)
        self._labels = self._read_labels(labels)

    def _read_labels(self, given: object) -> NDArray[np.int64]:
        if given is None:
            return np.full(len(self), UNLABELLED)
        labels = np.atleast_1d(as_array(given))
        if len(labels) != len(self):
            raise InputError(
                f"There are {len(self):,} images but {len(labels):,} labels; give one for each."
            )
        labels = labels.reshape(len(self), -1)
        if labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
            return labels.argmax(1).astype(np.int64)
        if labels.shape[1] == 1 and labels.dtype.kind in "US":
            return self._number_names(labels[:, 0].astype(str).tolist())
        if labels.shape[1] > 1 or labels.dtype.kind not in "biuf" or (labels % 1 != 0).any():
            raise InputError("The labels are not classes; give one whole number or name an image.")
        if self.classes and labels.max() >= len(self.classes):
            raise InputError(
                f"There is a label {labels.max()} but only {len(self.classes)} class names; "
                "labels count from 0."
            )
        return np.maximum(labels[:, 0].astype(np.int64), UNLABELLED)

    def _number_names(self, names: list[str]) -> NDArray[np.int64]:
        self.ordered = self.classes is not None
        self.classes = self.classes or tuple(sorted(set(names) - {""}))
        positions = {"": UNLABELLED} | {name: i for i, name in enumerate(self.classes)}
        if unknown := set(names) - positions.keys():
            raise InputError(f"The labels {listing(unknown)} are not in 'classes'; add them.")
        return np.array([positions[name] for name in names])

    def __len__(self) -> int:
        return len(self._images)

    def pixels(self, index: int, channels: int | None) -> Pixels:
        return scaled(self._images[index], self._white)

    def label(self, index: int) -> int:
        return int(self._labels[index])

    def largest_label(self) -> int:
        return int(self._labels.max())

    def digest(self) -> str:
        digest = hashlib.sha256(self._labels.astype("<i8").tobytes())
        for image in self._images:
            digest.update(image.tobytes())
        return digest.hexdigest()


def read_npz(path: Path, source: str) -> ArrayImages:
    remedy = "save it with numpy.savez(file, images=..., labels=...) and no object arrays"
    with blaming(f"'{path.name}' cannot be read as an .npz file", remedy):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_NPZ:
                raise InputError(
                    f"'{path.name}' unpacks to over {LARGEST_NPZ >> 30} GiB; use class folders."
                )
        with np.load(path) as file:
            arrays = {name.lower(): name for name in file.files}
            if not {"images", "labels"} <= arrays.keys():
                raise InputError(
                    f"'{path.name}' holds {listing(file.files) or 'nothing'}; it needs arrays "
                    "named 'images' and 'labels'."
                )
            names = file[arrays["classes"]].astype(str).tolist() if "classes" in arrays else None
            return ArrayImages(file[arrays["images"]], file[arrays["labels"]], names, source)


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


def white_level(images: NDArray[Any]) -> int:
    """The value of a white pixel. Values that were already normalised are refused."""
    if images.dtype == np.uint8:
        return 255
    low, high = float(np.nanmin(images)), float(np.nanmax(images))
    if low >= -1e-4 and high <= 1 + 1e-4:
        return 1
    if low >= 0 and 16 <= high <= 255:  # between 1 and 16 lies no white, only rescaled data
        return 255
    if images.dtype == np.uint16:
        return 65535
    raise InputError(
        f"The pixels range from {low:.3g} to {high:.3g}, as if already normalised; give them in "
        "[0, 1] or 0–255, and give the normalisation as --mean and --std."
    )


def scaled(image: NDArray[Any], white: int) -> Pixels:
    if image.dtype == np.uint8:
        return image
    return np.clip(image.astype(np.float32) / np.float32(white), 0, 1)
