"""Images from a torch Dataset."""

import hashlib
import threading
from collections.abc import Mapping
from typing import Any

from PIL import Image

from classguard.data.arrays import one_image
from classguard.data.decoding import from_pillow
from classguard.data.imageset import Pixels
from classguard.data.labels import UNLABELLED, Labels
from classguard.data.scaling import Scale, ScaledImages, Unscaled


class DatasetImages(ScaledImages):
    """Items are `(image, label)`, a dict with those two keys, or an image alone."""

    def __init__(self, dataset: Any, white: float | None = None) -> None:
        self.name = type(dataset).__name__
        self.source = f"python:{self.name}"
        self._dataset, self.scale = dataset, Scale(white)
        self._lock = threading.Lock()  # a Dataset need not be safe to share between threads
        self._last: tuple[int, Any, int] = (-1, None, UNLABELLED)
        # A Subset and other wrappers keep the names on the dataset inside.
        while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
            dataset = dataset.dataset
        named = hasattr(dataset, "classes") and getattr(dataset, "target_transform", None) is None
        # torchvision's ImageNet gives each class a tuple of synonyms, and keeps `wnids` beside.
        names = getattr(dataset, "wnids", None) or dataset.classes if named else None
        self.labels = Labels(None, None if names is None else tuple(map(str, names)), ordered=False)

    def __len__(self) -> int:
        return len(self._dataset)

    def _item(self, index: int) -> tuple[Any, int]:
        with self._lock:
            if self._last[0] != index:
                item = self._dataset[index]
                if isinstance(item, Mapping):
                    item = [item[key] for key in ("image", "img", "label") if key in item]
                image, *rest = item if isinstance(item, tuple | list) else (item,)
                self._last = index, image, max(int(rest[0]), UNLABELLED) if rest else UNLABELLED
            return self._last[1:]

    def stored(self, index: int, channels: int | None) -> Pixels | Unscaled:
        image = self._item(index)[0]
        if isinstance(image, Image.Image):
            return from_pillow(image, channels)
        return Unscaled(one_image(image))

    def label(self, index: int) -> int:
        return self._item(index)[1]

    def digest(self) -> str:
        """Only the length and names: a resumed run checks each finished image for itself."""
        return hashlib.sha256(ascii((len(self), self.labels.classes)).encode()).hexdigest()
