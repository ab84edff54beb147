"""From stored values to [0, 1]: the white level, and how a dataset's is inferred."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.data.imageset import ImageSet, Pixels
from classguard.errors import InputError

ONE = 1 + 1e-4  # with room for rounding
DARKEST_WHITE = 16  # a maximum between 1 and this means rescaled data, not a white level
SAMPLE, ENOUGH = 64, 16  # images sampled to infer the level; fewer if all so far are in [0, 1]

Window = tuple[float, float]
"""A DICOM window's centre and width."""


@dataclass(frozen=True)
class Unscaled:
    """An image's stored values, height × width × channels."""

    values: NDArray[Any]
    stated: int | None = None  # the white level, where the file gives its depth
    inverted: bool = False  # whether zero is white


@dataclass(frozen=True)
class Scale:
    white: float | None = None
    window: Window | None = None

    def level(self, image: Unscaled) -> float:
        """A dataset may mix types, and `white` is not meant for those that it cannot describe."""
        white, dtype = self.white, image.values.dtype
        if image.stated:  # the data may still fill fewer bits than the file has
            return white if white and 255 < white < image.stated else image.stated
        if (
            white is None
            or dtype.kind == "b"
            or (dtype == np.uint8 and white > 256)
            or (dtype.kind == "f" and white == 65535 and peak(image.values) <= ONE)
        ):
            return usual_white(dtype)
        return white

    def pixels(self, image: Pixels | Unscaled) -> Pixels:
        if not isinstance(image, Unscaled):
            return image
        pixels = scaled(image.values, self.level(image))
        if not image.inverted:
            return pixels
        return ~pixels if pixels.dtype == np.uint8 else 1 - pixels


class ScaledImages(ImageSet):
    """Images that are read one by one, so their white level is inferred from a sample."""

    scale: Scale

    @abstractmethod
    def stored(self, index: int, channels: int | None) -> Pixels | Unscaled: ...

    def may_need_white(self, index: int) -> bool:
        """False where that can be told without decoding the image."""
        return True

    def pixels(self, index: int, channels: int | None) -> Pixels:
        return self.scale.pixels(self.stored(index, channels))

    def settle(self) -> None:
        self.white = self.scale.white or _settled(self._ranges())
        self.scale = replace(self.scale, white=self.white)
        if self.white:
            self.notes += (f"Pixels of no stated depth are read from 0 to {self.white:g}.",)

    def _ranges(self) -> list[NDArray[Any]]:
        """The least and greatest value of each sampled image that gives no depth."""
        ranges: list[NDArray[Any]] = []
        for seen, index in enumerate(sample_of(len(self))):
            if seen >= ENOUGH and all(_is_unit(each) for each in ranges):
                break
            try:
                image = self.stored(index, None) if self.may_need_white(index) else None
            except Exception:  # it is reported when the run reads it
                continue
            if not isinstance(image, Unscaled) or image.stated:
                continue
            if (values := image.values).dtype not in (np.uint8, bool):
                ranges.append(ends(values))
                if values.dtype.type is np.uint16 and ranges[-1][1] > 255:
                    break  # no other image could raise the level
        return ranges


def sample_of(count: int) -> list[int]:
    return np.random.default_rng(0).choice(count, min(count, SAMPLE), replace=False).tolist()


def _is_unit(span: NDArray[Any]) -> bool:
    return span.dtype.kind == "f" and 0 < span[1] <= ONE


def _settled(ranges: Sequence[NDArray[Any]]) -> float | None:
    """The white level. Images on no known scale are ignored here, and refused when read."""
    usable = [
        each
        for each in ranges
        if each[0] >= 1 - ONE and 0 < float(each[1]) <= max(usual_white(each.dtype), 255)
    ]
    whole = _level([each for each in usable if each.dtype.kind != "f"])
    real = _level([each for each in usable if each.dtype.kind == "f"])
    if whole and real and whole != real and (whole, real) != (65535, 1):
        raise InputError(
            f"Some images are whole numbers from 0 to {whole:g}, and others floats from 0 to "
            f"{real:g}; bring them to one scale."
        )
    return whole or (None if real == 1 else real)


def _level(ranges: Sequence[NDArray[Any]]) -> float | None:
    if 2 * sum(map(_is_unit, ranges)) > len(ranges):
        return 1  # a few images on another scale must not turn the rest black
    if ranges:
        with suppress(InputError):
            return white_level(max(ranges, key=lambda each: float(each[1])))
    return None


def ends(values: NDArray[Any]) -> NDArray[Any]:
    """The least and the greatest value that is a number."""
    return np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)], values.dtype)


def peak(values: NDArray[Any]) -> float:
    return float(np.fmax.reduce(values, None))


def usual_white(dtype: np.dtype[Any]) -> int:
    return 1 if dtype.kind in "bf" else 65535 if dtype.type is np.uint16 else 255


def white_level(values: NDArray[Any]) -> float:
    """The value of a white pixel. Values that were already normalised are refused."""
    low, high = ends(values).tolist()
    if low >= 1 - ONE and high <= ONE:
        return 1
    if low >= 0 and DARKEST_WHITE <= high <= 255:
        return 255
    if values.dtype.type is np.uint16:
        return 65535
    raise InputError(
        f"The pixels range from {low:.4g} to {high:.4g}, not within [0, 1] or 0–255; "
        f"{_remedy(low)}."
    )


def scaled(image: NDArray[Any], white: float) -> Pixels:
    if image.dtype == np.uint8 and white == 255:
        return image
    values = image.astype(np.float32)
    values /= np.float32(white)
    if values.min() < 1 - ONE or values.max() > ONE:
        raise InputError(
            f"An image has pixels from {image.min():g} to {image.max():g}, outside 0 to "
            f"{white:g}; {_remedy(values.min())}."
        )
    return values.clip(0, 1, out=values)


def _remedy(low: float) -> str:
    if low < 1 - ONE:
        return "undo any normalisation and give it as `mean` and `std`"
    return "give the value of white as `white`"
