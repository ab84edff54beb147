"""Detecting images that are far from those a guard was calibrated on, without the model.

An image is unfamiliar when the Mahalanobis distance of 16 numbers of its appearance from the
calibration images is one that few of those reach themselves.
"""

import math
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

COARSE = 16  # the first features, which decide whether an image is unfamiliar
FEATURES = COARSE + 8
FALSE_ALARMS = 0.005  # the share of ordinary images that are called unfamiliar
FEWEST_IMAGES = 50
FOLDS = 10
FLOOR = 1e-3  # a quarter of a grey level: the least spread that counts, in pixels and in features

Features = NDArray[np.float32]
Vector = Annotated[tuple[FiniteFloat, ...], Field(min_length=COARSE, max_length=COARSE)]


def appearance(images: Any, xp: Any = np) -> Any:
    """N × FEATURES, from N×C×H×W in float32. `xp` is numpy, or torch for tensors."""
    return xp.column_stack([coarse_features(images, xp), *_fine_detail(images, xp)])


def coarse_features(images: Any, xp: Any = np) -> Any:
    """Each channel's mean and log spread, the sharpness, and a 3×3 thumbnail.

    The spread is that of 8×8 regions, so that noise, which averages out in those, has little.
    """
    channels, height, width = images.shape[1:]
    regions = _region_means(images, 8, xp)
    centred = regions - regions.mean((2, 3))[:, :, None, None]
    spread = xp.sqrt((centred * centred).mean((2, 3))) + FLOOR
    # Second differences, since blur spreads an edge without changing the sum of its first ones.
    edges = sum(abs(xp.diff(images, 2, axis)).sum((1, 2, 3)) for axis in (2, 3))
    sharpness = (edges / (2 * channels * height * width) + FLOOR) / spread.mean(1)
    columns = [
        *[images.mean((2, 3))] * (3 // channels),
        *[xp.log(spread)] * (3 // channels),
        (xp.log(sharpness) + sharpness)[:, None],  # the first term sets blur apart, the other noise
        _region_means(images, 3, xp).mean(1).reshape(-1, 9),
    ]
    return xp.concat(columns, axis=1)


def _fine_detail(images: Any, xp: Any) -> list[Any]:
    """What a camera changes more than a subject does. Only the drift test uses these.

    In order: saturation, grain, colour grain, JPEG blocks, the corners, the brightest pixel, and
    the main axis of the colours, as a complex number whose angle is twice the hue.
    """
    grey = images.mean(1)
    red, green, blue = (images[:, each % images.shape[1]] for each in range(3))
    warm, cool = red - grey, (green - blue) * 3**-0.5  # the plane of equal greys
    steps = [abs(xp.diff(grey, 1, axis)) for axis in (1, 2)]
    seams = _total(steps[0][:, 7::8]) + _total(steps[1][:, :, 7::8])
    grain = _across(grey, xp)
    saturation = _total(abs(warm) + abs(cool)) / _total(grey)
    warm, cool = (each - each.mean((1, 2))[:, None, None] for each in (warm, cool))
    warmth, coolness = _total(warm * warm), _total(cool * cool)
    return [
        saturation,
        xp.log(_total(abs(_across(grain, xp))) / (coarser := _total(abs(grain)))),
        xp.log(_total(abs(_across(warm, xp))) / coarser),
        xp.log(seams / (_total(steps[0]) + _total(steps[1]))),
        (grey[:, 0, 0] + grey[:, 0, -1] + grey[:, -1, 0] + grey[:, -1, -1]) / 4,
        xp.amax(grey, (1, 2)),
        (warmth - coolness) / (warmth + coolness),
        2 * (warm * cool).sum((1, 2)) / (warmth + coolness),
    ]


def _across(planes: Any, xp: Any) -> Any:
    """The part that alternates from pixel to pixel in both directions."""
    return xp.diff(xp.diff(planes, 1, 1), 1, 2)


def _total(planes: Any) -> Any:
    """Never 0, so that it can be divided by."""
    return planes.sum((1, 2)) + FLOOR


def _region_means(images: Any, side: int, xp: Any) -> Any:
    """Over a `side` × `side` grid on the last two axes."""
    convert = np.asarray if xp is np else images.new_tensor
    rows, columns = (convert(_averaging(int(each), side)) for each in images.shape[-2:])
    return rows @ (images @ columns.T)


@lru_cache(64)
def _averaging(length: int, side: int) -> NDArray[np.float32]:
    starts = np.arange(side)[:, None] * length // side
    ends = np.maximum(np.arange(1, side + 1)[:, None] * length // side, starts + 1)
    inside = (starts <= np.arange(length)) & (np.arange(length) < ends)
    return np.asarray(inside / (ends - starts), np.float32)


class Familiarity(BaseModel, frozen=True):
    mean: Vector
    whitening: Annotated[tuple[Vector, ...], Field(min_length=COARSE, max_length=COARSE)]
    cutoff: Annotated[FiniteFloat, Field(ge=0)]  # of the Mahalanobis distance

    @classmethod
    def fit(
        cls, features: Features, units: NDArray[np.int64], random: np.random.Generator
    ) -> tuple[Self, NDArray[np.bool_]] | None:
        """Also gives which of these images are unfamiliar, each by a fit that did not see its unit.

        Copies count once. None if there are too few images to set a cut-off.
        """
        features = np.ascontiguousarray(features[:, :COARSE])
        # As bytes, since sorting along an axis holds the GIL and so stalls the window.
        rows = features.view(f"S{features.itemsize * features.shape[1]}").ravel()
        _, first, copy = np.unique(rows, return_index=True, return_inverse=True)
        if (count := len(features := features[first])) < FEWEST_IMAGES:
            return None
        distinct, unit = np.unique(units[first], return_inverse=True)
        if len(distinct) < FOLDS:  # too few groups to keep them whole
            distinct = unit = np.arange(count)
        fold, distances = random.permutation(len(distinct))[unit] % FOLDS, np.empty(count)
        for out in (fold == each for each in range(FOLDS)):
            distances[out] = _distances(features[out], *_gaussian(features[~out]))
        # The conformal rank. Under 199 images fall short of it, so alarms are more frequent.
        rank = min(math.ceil((count + 1) * (1 - FALSE_ALARMS)), count)
        cutoff = float(np.sort(distances)[rank - 1])
        mean, whitening = _gaussian(features)
        fitted = cls(mean=mean.tolist(), whitening=whitening.tolist(), cutoff=cutoff)
        return fitted, distances[copy] >= cutoff

    def distances(self, features: Features) -> NDArray[np.float64]:
        return _distances(features[:, :COARSE], np.array(self.mean), np.array(self.whitening))

    def unfamiliar(self, features: Features) -> NDArray[np.bool_]:
        """True also where the distance is unknown."""
        return ~(self.distances(features) <= self.cutoff)


def _gaussian(features: Features) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    covariance = np.cov(features, rowvar=False) + FLOOR**2 * np.eye(COARSE)
    return features.mean(0, np.float64), np.linalg.inv(np.linalg.cholesky(covariance))


def _distances(
    features: Features, mean: NDArray[np.float64], whitening: NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.linalg.norm((features - mean) @ whitening.T, axis=1)
