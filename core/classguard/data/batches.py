"""Reading images in batches, one batch ahead of the model."""

import zlib
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classguard.data.classes import LabelMap
from classguard.data.fitting import fitted
from classguard.data.imageset import UNLABELLED, ImageSet
from classguard.errors import summary
from classguard.frames import Frame


@dataclass(frozen=True)
class Sample:
    index: int
    path: str
    label: int  # a model output, or UNLABELLED
    pixels: NDArray[np.float32] | None  # None where the image could not be read
    problem: str = ""

    @property
    def checksum(self) -> int:
        return 0 if self.pixels is None else zlib.crc32(self.pixels.data)


@dataclass(frozen=True)
class Reader:
    """A dataset as one model sees it."""

    images: ImageSet
    frame: Frame
    labels: LabelMap

    def read(self, index: int) -> Sample:
        label, pixels, problem = UNLABELLED, None, ""
        try:
            label = self.images.label(index)
            pixels = fitted(self.images.pixels(index, self.frame.channels), self.frame)
        except Exception as error:  # one bad image is held back; it must not end the run
            problem = summary(error).replace(f"{self.images.source}/", "")
        # A file name need not be valid Unicode, but what is stored and shown must be.
        path, problem = (
            text.encode(errors="replace").decode() for text in (self.images.path(index), problem)
        )
        return Sample(index, path, self.labels.output(label), pixels, problem)

    def batches(self, indices: Iterable[Sequence[int]]) -> Generator[list[Sample]]:
        with ThreadPoolExecutor(1, "classguard-reader") as pool:
            ahead = None
            for batch in indices:
                current, ahead = ahead, pool.submit(list, map(self.read, batch))
                if current is not None:
                    yield current.result()
            if ahead is not None:
                yield ahead.result()
