"""An image with its attack and its witness, and their bytes in a run file."""

import io
import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[np.float32]

THUMBNAIL_SIDE = 96
BYTES, FLOATS = b"B", b"F"


@dataclass(frozen=True)
class View:
    image: Array  # channels × height × width, in [0, 1]
    logits: Array


@dataclass(frozen=True)
class Pictures:
    clean: View
    attacked: View | None
    witness: View | None

    @property
    def input(self) -> View:
        """What the model and the search were shown."""
        return self.attacked or self.clean

    def encoded(self) -> list[bytes | None]:
        return [encode_view(view) for view in (self.clean, self.attacked, self.witness)]


def encode_view(view: View | None) -> bytes | None:
    """Lossless: a tag, then zlib of the logits and the pixels, as 8-bit levels if that is exact."""
    if view is None:
        return None
    levels = to_levels(view.image)
    if np.array_equal(levels / np.float32(255), view.image):
        tag, pixels = BYTES, levels.tobytes()
    else:  # grouped by byte position, which compresses far better
        tag, pixels = FLOATS, view.image.astype("<f4").reshape(-1, 1).view(np.uint8).T.tobytes()
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)  # twice as fast on photos, and about as small
    return tag + packer.compress(view.logits.astype("<f4").tobytes() + pixels) + packer.flush()


def decode_view(blob: bytes, shape: tuple[int, ...], classes: int) -> View:
    content = zlib.decompressobj().decompress(blob[1:], 4 * (classes + math.prod(shape)))
    logits = np.frombuffer(content, "<f4", classes).astype(np.float32)
    pixels = np.frombuffer(content, np.uint8, offset=4 * classes)
    if blob[:1] == BYTES:
        return View(np.divide(pixels.reshape(shape), 255, dtype=np.float32), logits)
    return View(pixels.reshape(4, -1).T.copy().view("<f4").reshape(shape), logits)


def to_levels(image: Array) -> NDArray[np.uint8]:
    levels: NDArray[np.uint8] = np.rint(image * 255).astype(np.uint8)
    return levels


def to_pillow(image: Array) -> Image.Image:
    levels = to_levels(image)
    return Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))


def thumbnail(image: Array) -> bytes:
    """A PNG of a small image, or a reduced JPEG of a large one."""
    picture, file = to_pillow(image), io.BytesIO()
    if max(picture.size) > THUMBNAIL_SIDE:
        picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        picture.save(file, "JPEG", quality=85)
    else:
        picture.save(file, "PNG", compress_level=1)
    return file.getvalue()


def from_thumbnail(content: bytes) -> Array:
    picture = Image.open(io.BytesIO(content), formats=("PNG", "JPEG")).convert("RGB")
    return np.asarray(picture, np.float32).transpose(2, 0, 1) / np.float32(255)


def heat(perturbation: Array, gain: float) -> Array:
    """One channel: how far each pixel moved, in [0, 1]."""
    return np.clip(2 * gain * np.sqrt((perturbation**2).mean(0, keepdims=True)), 0, 1)


def magnified(perturbation: Array, gain: float | None = None) -> tuple[Array, float]:
    """A perturbation around mid-grey, and its gain: by default, what fills the range."""
    gain = gain or 0.5 / (float(np.abs(perturbation).max()) or 0.5)
    return np.clip(0.5 + gain * perturbation, 0, 1).astype(np.float32), gain
