"""Images from a torch Dataset."""

import hashlib
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from classguard.data.formats.decoding import from_pillow
from classguard.data.imageset import Pixels
from classguard.data.labels import UNLABELLED, Labels, labels_from_array
from classguard.data.scaling import Scale, ScaledImages, Unscaled
from classguard.data.sources.arrays import as_array, one_image

FIRST_ITEMS = 16  # the first of these that loads shows what kind of label there is


class DatasetImages(ScaledImages):
    """Items are `(image, label)`, a dict with those two keys, or an image alone.

    A label is a number, a name, or a one-hot or multi-hot row.
    """

    def __init__(self, dataset: Any, white: float | None = None) -> None:
        self.name = type(dataset).__name__
        self.source = f"python:{self.name}"
        self._dataset, self.scale = dataset, Scale(white)
        self._lock = threading.Lock()  # a Dataset need not be safe to share between threads
        self._last: tuple[int, Any, Any] = (-1, None, UNLABELLED)
        # A Subset and other wrappers keep the names on the dataset inside.
        while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
            dataset = dataset.dataset
        named = hasattr(dataset, "classes") and getattr(dataset, "target_transform", None) is None
        # torchvision's ImageNet gives each class a tuple of synonyms, and keeps `wnids` beside.
        names = getattr(dataset, "wnids", None) or dataset.classes if named else None
        self.labels = Labels(None, None if names is None else tuple(map(str, names)), ordered=False)
        first = next(filter(len, map(self._marks, range(min(len(self), FIRST_ITEMS)))), np.empty(0))
        is_name = first.dtype.kind == "U" and not first[0].isdecimal()
        if first.size > 1 or is_name:  # every label is needed to know the classes
            rows = (self._marks(index) for index in range(len(self)))
            table = [row if row.size else np.full(first.shape, np.nan) for row in rows]
            self.labels = labels_from_array(as_array(table), len(self), self.labels.classes)

    def __len__(self) -> int:
        return len(self._dataset)

    def _item(self, index: int) -> tuple[Any, Any]:
        with self._lock:
            if self._last[0] != index:
                item = self._dataset[index]
                if isinstance(item, Mapping):
                    item = [item[key] for key in ("image", "img", "label") if key in item]
                image, *rest = item if isinstance(item, tuple | list) else (item,)
                self._last = index, image, rest[0] if rest else UNLABELLED
            return self._last[1:]

    def stored(self, index: int, channels: int | None) -> Pixels | Unscaled:
        image = self._item(index)[0]
        if isinstance(image, Image.Image):
            return from_pillow(image, channels)
        return Unscaled(one_image(image))

    def label(self, index: int) -> int:
        if self.labels.values is not None:
            return super().label(index)
        return max(int(self._item(index)[1]), UNLABELLED)

    def _marks(self, index: int) -> NDArray[Any]:
        """The label as a row. It is empty if the item fails, which the run reports later."""
        try:
            return as_array(self._item(index)[1]).ravel()
        except Exception:
            return np.empty(0)

    def digest(self) -> str:
        """Only the length and names: a resumed run checks each finished image for itself."""
        return hashlib.sha256(ascii((len(self), self.labels.classes)).encode()).hexdigest()
