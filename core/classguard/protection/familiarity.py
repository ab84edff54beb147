"""Detecting images that are far from those a guard was calibrated on, without the model.

An image's appearance is 16 numbers. It is unfamiliar when their Mahalanobis distance from the
calibration images is one that few of those reach themselves.
"""

import math
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

FEATURES = 16
FALSE_ALARMS = 0.005  # the share of ordinary images that are called unfamiliar
FEWEST_IMAGES = 50
FOLDS = 10
FLOOR = 1e-3  # a quarter of a grey level: the least spread that counts, in pixels and in features

Features = NDArray[np.float32]
Vector = Annotated[tuple[FiniteFloat, ...], Field(min_length=FEATURES, max_length=FEATURES)]


def appearance(images: NDArray[np.float32]) -> Features:
    """From N×C×H×W: each channel's mean and log spread, the sharpness, and a 3×3 thumbnail.

    The spread is that of 8×8 regions, so that noise, which averages out in those, has little.
    """
    count, channels, height, width = images.shape
    spread = _region_means(images, 8).std((2, 3)) + FLOOR
    # Second differences, since blur spreads an edge without changing the sum of its first ones.
    edges = sum(np.abs(np.diff(images, 2, axis)).sum((1, 2, 3)) for axis in (2, 3))
    sharpness = (edges / (2 * channels * height * width) + FLOOR) / spread.mean(1)
    columns = (
        images.mean((2, 3)).repeat(3 // channels, 1),
        np.log(spread).repeat(3 // channels, 1),
        np.log(sharpness) + sharpness,  # the first term sets blur apart, and the second noise
        _region_means(images.mean(1), 3).reshape(count, 9),
    )
    return np.column_stack(columns).astype(np.float32)


def _region_means(images: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """Over a `side` × `side` grid on the last two axes."""
    for _ in range(2):
        starts = np.arange(side) * images.shape[-1] // side
        lengths = np.diff(starts, append=images.shape[-1]).clip(1).astype(np.float32)
        images = (np.add.reduceat(images, starts, -1) / lengths).swapaxes(-1, -2)
    return images


class Familiarity(BaseModel, frozen=True):
    mean: Vector
    whitening: Annotated[tuple[Vector, ...], Field(min_length=FEATURES, max_length=FEATURES)]
    cutoff: Annotated[FiniteFloat, Field(ge=0)]  # of the Mahalanobis distance

    @classmethod
    def fit(
        cls, features: Features, units: NDArray[np.int64], random: np.random.Generator
    ) -> tuple[Self, NDArray[np.bool_]] | None:
        """Also gives which of these images are unfamiliar, each by a fit that did not see its unit.

        Copies count once. None if there are too few images to set a cut-off.
        """
        features, first, copy = np.unique(features, axis=0, return_index=True, return_inverse=True)
        if (count := len(features)) < FEWEST_IMAGES:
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
        return fitted, distances[copy.ravel()] >= cutoff

    def unfamiliar(self, features: Features) -> NDArray[np.bool_]:
        """True also where the distance is unknown."""
        return ~(_distances(features, np.array(self.mean), np.array(self.whitening)) <= self.cutoff)


def _gaussian(features: Features) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    covariance = np.cov(features, rowvar=False) + FLOOR**2 * np.eye(FEATURES)
    return features.mean(0, np.float64), np.linalg.inv(np.linalg.cholesky(covariance))


def _distances(
    features: Features, mean: NDArray[np.float64], whitening: NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.linalg.norm((features - mean) @ whitening.T, axis=1)
