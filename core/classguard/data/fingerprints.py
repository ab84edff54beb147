"""Identifying an image by a hash of its pixels, whatever its name, its label or its container."""

import base64
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from classguard.data.imageset import ImageSet, Pixels

BYTES = 6  # a new image is taken for one of a million others once in 280 million times
UNREADABLE, UNKNOWN = -1, -2

Prints = NDArray[np.int64]


def fingerprint(pixels: Pixels) -> int:
    """Of the image in 8 bits, and in one channel if it is grey. Trained models rely on it."""
    levels = pixels if pixels.dtype == np.uint8 else (255 * pixels).round().astype(np.uint8)
    if (levels == levels[..., :1]).all():
        levels = levels[..., :1]
    digest = hashlib.sha256(np.array(levels.shape, "<i8").tobytes() + levels.tobytes())
    return int.from_bytes(digest.digest()[:BYTES], "little")


class Fingerprints:
    """A dataset's fingerprints. An image is decoded when it is first asked for."""

    def __init__(self, images: ImageSet) -> None:
        self._images, self._known = images, np.full(len(images), UNKNOWN, np.int64)

    def of(self, indices: NDArray[np.int64]) -> Prints:
        if len(new := indices[self._known[indices] == UNKNOWN]):
            threads = min(8, os.cpu_count() or 1)
            with ThreadPoolExecutor(threads, "classguard-reader") as pool:
                list(pool.map(self._learn, np.array_split(new, threads)))
        return self._known[indices]

    def _learn(self, indices: NDArray[np.int64]) -> None:
        for index in indices.tolist():
            try:
                with np.errstate(invalid="raise"):
                    self._known[index] = fingerprint(self._images.pixels(index, None))
            except Exception:  # it is reported when the run reads it
                self._known[index] = UNREADABLE


def among(prints: Prints, ordered: Prints) -> NDArray[np.bool_]:
    """As `np.isin` for a sorted array, which is not sorted again at every call."""
    found = ordered.searchsorted(prints, "right") > ordered.searchsorted(prints)
    return np.asarray(found & (prints != UNREADABLE))


def packed(prints: Prints) -> str:
    distinct = np.unique(prints[prints != UNREADABLE]).astype("<i8")
    return base64.b64encode(distinct.view(np.uint8).reshape(-1, 8)[:, :BYTES].tobytes()).decode()


def unpacked(text: str) -> Prints:
    """The inverse of `packed`, sorted."""
    rows = np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, BYTES)
    return np.sort(np.pad(rows, ((0, 0), (0, 8 - BYTES))).view("<i8").ravel())
