"""From an image file, or one of Pillow's images, to upright pixels."""

import io
import struct
import threading
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from classguard.data.formats import dicom, tiff
from classguard.data.formats.image_limits import SEVERAL_FRAMES, silence_decoders
from classguard.data.imageset import Pixels
from classguard.data.scaling import Unscaled, Window, scaled

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif", *dicom.SUFFIXES),
)
# Named, because Pillow would otherwise hand a file with PostScript inside to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
STRIP = 1 << 20  # pixels that are copied out of Pillow at a time
_SEEKING = threading.Lock()  # one opened image may stand at several places in a list


def read_image(
    file: IO[bytes], channels: int | None, window: Window | None = None
) -> Pixels | Unscaled:
    """A file's contents say what it is, whatever its name."""
    silence_decoders()
    if dicom.is_dicom(file):
        return dicom.read_dicom(file, window)
    page = tiff.read_page(file) if tiff.is_tiff(file) else 0
    if not isinstance(page, int):
        return page
    with _opened(file) as image:
        if image.format == "TIFF":
            image.seek(page)
        elif _has_frames(image):
            raise ValueError(SEVERAL_FRAMES)
        return _from_file(image, file, channels)


def is_deep(file: IO[bytes]) -> bool:
    """Whether a file may be grey of more than 8 bits, by its header."""
    silence_decoders()
    if dicom.is_dicom(file):
        return False
    try:
        with Image.open(file, formats=FORMATS) as image:
            return image.mode[0] in "IF" or _is_deep_grey_with_alpha(image)
    except UnidentifiedImageError:
        return tiff.is_tiff(file)


def from_pillow(image: Image.Image, channels: int | None) -> Pixels | Unscaled:
    """An image as `Image.open` gave it is read as its file is. Any other is taken as it stands."""
    silence_decoders()
    if not isinstance(image, ImageFile.ImageFile):
        return _pixels(image, channels)
    if image.tile and image.fp and not image.decoderconfig and not image.tell():  # not yet decoded
        with _SEEKING:
            image.fp.seek(0)
            content = io.BytesIO(image.fp.read())
        return read_image(content, channels)
    if _has_frames(image):
        raise ValueError(SEVERAL_FRAMES)
    found = _pixels(ImageOps.exif_transpose(image), channels)
    if image.format == "TIFF" and isinstance(found, Unscaled):
        return tiff.as_tagged(found.values, image.getexif())
    return found


def _opened(file: IO[bytes]) -> ImageFile.ImageFile:
    """Pillow refuses a file of more than 179 million pixels before it decodes any."""
    try:
        return Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:  # its message would carry the absolute path into the run
        raise ValueError("it is damaged, or in no format that can be read") from None


def _has_frames(image: Image.Image) -> bool:
    """A phone adds previews, depth maps and gain maps to a photo. They are no frames."""
    if image.format == "MPO":
        entries = getattr(image, "mpinfo", {})[0xB002][1:]
        return any("Multi-Frame" in each["Attribute"]["MPType"] for each in entries)
    return bool(getattr(image, "is_animated", False))


def _is_deep_grey_with_alpha(image: ImageFile.ImageFile) -> bool:
    return image.format == "PNG" and image.tile[0].args == "LA;16B"


def _from_file(
    image: ImageFile.ImageFile, file: IO[bytes], channels: int | None
) -> Pixels | Unscaled:
    has_alpha = _is_deep_grey_with_alpha(image)
    if has_alpha:  # Pillow would keep only the high bytes, so all four are taken as they lie
        image.tile = [image.tile[0]._replace(args="RGBA")]
    # Pillow stretches a PGM's own maxval to 65,535.
    stretched = image.format == "PPM" and image.mode == "I" and _maxval(image) < 65535
    ImageOps.exif_transpose(image, in_place=True)
    found = Unscaled(_array(image).view(">u2")[..., :1]) if has_alpha else _pixels(image, channels)
    if isinstance(found, Unscaled) and (
        stretched or (image.format == "PNG" and _follows_sbit(file, found.values))
    ):
        return scaled(found.values, 65535)
    return found


def _maxval(image: ImageFile.ImageFile) -> int:
    args = image.tile[0].args
    return int(args[-1] or 0) if isinstance(args, tuple) else 65535


def _follows_sbit(file: IO[bytes], values: NDArray[np.uint16]) -> bool:
    """Whether a 16-bit PNG states a lesser depth, and was stretched from it to 16 bits.

    The standard asks for that (PNG, third edition, 12.4), but some writers leave it out.
    """
    file.seek(8)
    while (chunk := struct.unpack(">I4s", file.read(8)))[1] not in (b"sBIT", b"IDAT"):
        file.seek(chunk[0] + 4, 1)
    if chunk[1] != b"sBIT" or not 0 < (bits := file.read(1)[0]) < 16:
        return False
    original, spare = np.divmod(np.flatnonzero(np.bincount(values.ravel())), 2 ** (16 - bits))
    expected = original * (65535 / (2**bits - 1) - 2 ** (16 - bits))
    return not spare.any() or bool(np.abs(spare - expected).max() <= 1)


def _pixels(image: Image.Image, channels: int | None) -> Pixels | Unscaled:
    """Transparency is dropped, as it is by the loaders that models are trained with."""
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these to white
        return tiff.as_tagged(_array(image), {})
    # Pillow cannot take these straight to both grey and RGB.
    if between := {"P": "RGBA", "La": "LA", "RGBa": "RGBA", "LAB": "RGB"}.get(image.mode):
        image = image.convert(between)
    is_grey = channels == 1 or (channels is None and Image.getmodebase(image.mode) == "L")
    return _array(image, "L" if is_grey else "RGB")


def _array(image: Image.Image, mode: str | None = None) -> Pixels:
    """In strips, because converting a whole photo holds three more copies of it."""

    def strip(part: Image.Image) -> Pixels:
        return np.atleast_3d(np.asarray(part if mode in (None, part.mode) else part.convert(mode)))

    width, height = image.size
    if width * height <= STRIP:
        return strip(image)
    rows, corner = max(1, STRIP // width), strip(image.crop((0, 0, 1, 1)))
    values = np.empty((height, width, corner.shape[2]), corner.dtype)
    for top in range(0, height, rows):
        values[top : top + rows] = strip(image.crop((0, top, width, min(top + rows, height))))
    return values
