"""From an image file to upright pixels."""

import numpy as np
from PIL import Image, ImageOps

from classguard.data.arrays import scaled
from classguard.data.imageset import Pixels

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif"),
)
# Named, because Pillow would otherwise hand a file with PostScript inside to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")


def decode(path: str, channels: int | None, white: float | None = None) -> Pixels:
    """Pillow refuses a file of more than 179 million pixels before it decodes any."""
    with Image.open(path, formats=FORMATS) as image:
        return pixels_of(ImageOps.exif_transpose(image), channels, white)


def pixels_of(image: Image.Image, channels: int | None, white: float | None = None) -> Pixels:
    """Transparency is dropped, as it is by the loaders that models are trained with."""
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these to white
        return scaled(np.asarray(image)[..., None], white or (1 if image.mode == "F" else 65535))
    if image.mode == "P":
        image = image.convert("RGBA")
    is_grey = channels == 1 or (channels is None and Image.getmodebase(image.mode) == "L")
    return np.atleast_3d(np.asarray(image.convert("L" if is_grey else "RGB")))
