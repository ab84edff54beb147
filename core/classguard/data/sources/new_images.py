"""The images that a guard is given, read as its run read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from classguard.data.formats.decoding import from_pillow, read_image
from classguard.data.imageset import ImageSet, Pixels
from classguard.data.labels import UNLABELLED, Labels
from classguard.data.scaling import DARKEST_WHITE, ONE, Scale, ScaledImages, Unscaled, ends, peak
from classguard.data.settings import DataSettings
from classguard.data.sources.arrays import as_array, channels_last, one_image
from classguard.data.sources.image_files import NOT_IMAGES, FileImages, files_below
from classguard.errors import InputError, blaming
from classguard.files import existing

Item = Path | Image.Image | NDArray[Any]


@dataclass(frozen=True)
class GuardScale(Scale):
    """The run's scale, but floats in [0, 1], uint8 and 16-bit data keep their usual meaning."""

    highest: float | None = None  # in the whole array; if None, each image's own is used

    def level(self, image: Unscaled) -> float:
        level, dtype = super().level(image), image.values.dtype
        if image.stated:
            return level
        high = peak(image.values) if self.highest is None else self.highest
        if dtype.kind == "f" and high <= ONE:
            return min(level, 1) if high <= level * ONE else 1
        if dtype == np.uint8 and high > level:
            return 255
        if dtype.type is np.uint16 and level <= 255 and high > 4095:
            return 65535
        if dtype.kind == "f" and high < DARKEST_WHITE <= level:
            raise InputError(_off_scale(f"reach {high:.4g}", level))
        if dtype.type is np.uint16 and self.white is None and 0 < high <= 255:
            raise InputError(_off_scale(f"are 16-bit, but reach only {high:g}", 1))
        return level


class GivenImages(ScaledImages):
    def __init__(self, items: Sequence[Item] | NDArray[Any], scale: GuardScale) -> None:
        self.name = self.source = "python:images"
        self._items, self.scale, self.labels = items, scale, _no_labels(len(items))

    def __len__(self) -> int:
        return len(self._items)

    def stored(self, index: int, channels: int | None) -> Pixels | Unscaled:
        item = self._items[index]
        if isinstance(item, Path):
            with item.open("rb") as file:
                return read_image(file, channels, self.scale.window)
        return from_pillow(item, channels) if isinstance(item, Image.Image) else Unscaled(item)

    def array_size(self) -> tuple[int, ...] | None:
        return self._items.shape[1:3] if isinstance(self._items, np.ndarray) else None

    def path(self, index: int) -> str:
        return str(item) if isinstance(item := self._items[index], Path) else ""

    def digest(self) -> str:
        return ""


def new_images(images: object, settings: DataSettings, shape: tuple[int, int, int]) -> ImageSet:
    """`settings` are the run's, and `shape` is its model's input."""
    scale = GuardScale(settings.white, settings.window)
    if isinstance(images, str | PathLike):
        root = existing(fspath(images), "data")
        return _folder(root, scale) if root.is_dir() else GivenImages([root], scale)
    if isinstance(images, Image.Image):
        return GivenImages([images], scale)
    if isinstance(images, list | tuple) and images:
        return _listed([_item(each) for each in images], scale)
    batch = _batch(as_array(images), shape)
    scale = replace(scale, highest=peak(batch))
    _check_range(batch, scale)
    return GivenImages(batch, scale)


def _listed(items: list[Item], scale: GuardScale) -> GivenImages:
    arrays = [each for each in items if isinstance(each, np.ndarray)]
    if len(arrays) == len(items) and len({each.dtype for each in arrays}) == 1:
        scale = replace(scale, highest=peak(np.array([peak(each) for each in arrays])))
    for array in arrays:
        _check_range(array, scale)
    floats = [peak(each) for each in arrays if each.dtype.kind == "f"]
    if any(0 < each <= ONE for each in floats) and any(each > ONE for each in floats):
        raise InputError("Some images lie in [0, 1] and others do not; bring them to one scale.")
    return GivenImages(items, scale)


def _folder(root: Path, scale: Scale) -> FileImages:
    """Unknown suffixes are kept: a guard must not skip an image in a format that it lacks."""
    with blaming(f"The folder '{root}' cannot be listed", "check its permissions"):
        paths = [path for path in files_below(root) if not path.lower().endswith(NOT_IMAGES)]
    if not paths:
        raise InputError(f"'{root}' holds no files; check the path.")
    return FileImages(root, paths, _no_labels(len(paths)), scale)


def _no_labels(count: int) -> Labels:
    return Labels(np.full(count, UNLABELLED), None, False)


def _item(given: object) -> Item:
    if isinstance(given, str | PathLike):
        return Path(given).expanduser().absolute()
    return given if isinstance(given, Image.Image) else one_image(given)


def _batch(array: NDArray[Any], shape: tuple[int, int, int]) -> NDArray[Any]:
    """Three axes are one image where one of them can be its channels, or else grey images."""
    if array.ndim == 3 and array.size:
        channels_first = len(array) == shape[0] == 3
        if channels_first or (array.shape[2] <= 4 and array.shape[1:] != shape[1:]):
            return one_image(array)[None]
    return channels_last(array[None] if array.ndim == 2 else array)


def _check_range(values: NDArray[Any], scale: Scale) -> None:
    """An array on the wrong scale is the caller's mistake, and not one bad image."""
    (low, high), level = ends(values).tolist(), scale.level(Unscaled(values))
    if low < (1 - ONE) * level or high > level * ONE:
        raise InputError(_off_scale(f"range from {low:.4g} to {high:.4g}", scale.white or 1))


def _off_scale(finding: str, white: float) -> str:
    own = f", or values from 0 to {white:g} as in the guard's run" if white > 1 else ""
    return f"The pixels {finding}; give floats in [0, 1] with no normalisation, or uint8{own}."
