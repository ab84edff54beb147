"""A TIFF file's pages, and the kinds of pixel that Pillow lacks or misreads."""

from collections.abc import Mapping
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from classguard.data.formats.image_limits import SEVERAL_FRAMES, check_pixels
from classguard.data.imageset import Pixels
from classguard.data.scaling import Unscaled

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
BITS, PHOTOMETRIC, ORIENTATION = 258, 262, 274  # tags
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB = 0, 1, 2
MOST_THUMBNAILS = 64


def is_tiff(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(4) in SIGNATURES


def read_page(file: IO[bytes]) -> Pixels | Unscaled | int:
    """The file's one page; or its position among the thumbnails, if Pillow reads it rightly."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="the file") as whole:
        position, page = _only_page(whole)
        grey = page.photometric in (WHITE_IS_ZERO, BLACK_IS_ZERO)
        bits, planar = page.bitspersample, page.planarconfig == 2
        if grey and page.samplesperpixel > 1 and set(page.extrasamples) not in ({1}, {2}):
            raise ValueError("it holds several channels that are not colours")
        if grey:  # Pillow ignores a sign, and WhiteIsZero in planes or beside alpha
            pillow_reads = bits <= 8 and not planar and page.samplesperpixel == 1
        else:
            pillow_reads = bits == 8 or (bits == 16 and not planar)
        if (pillow_reads and page.sampleformat == 1) or not (grey or page.photometric == RGB):
            return position
        check_pixels(page.imagelength * page.imagewidth)
        whole_page = page.asarray(squeeze=False, maxworkers=1)  # planes × 1 × H × W × samples
        values = np.dstack(list(whole_page[:, 0]))
        tags = {tag: page.tags.valueof(tag) for tag in (BITS, PHOTOMETRIC, ORIENTATION)}
    values = _upright(values[..., : 1 if grey else 3], tags[ORIENTATION])
    if not grey and values.dtype == np.uint16 and bits == 16:
        return (values >> 8).astype(np.uint8)  # as Pillow reads all other 16-bit colour
    return as_tagged(values, tags)


def as_tagged(values: NDArray[Any], tags: Mapping[int, Any]) -> Unscaled:
    """Whole numbers in a wider type count as 16-bit ones, if they fit."""
    bits = int(np.max(tags.get(BITS) or (1 if values.dtype == bool else 16)))
    if values.dtype.kind == "c":
        raise ValueError("its pixels are complex numbers")
    stated = 2**bits - 1 if values.dtype.kind in "bu" and bits < 16 else None
    if values.dtype.kind in "iu" and bits > 8 and 0 <= values.min() <= values.max() <= 65535:
        values = values.astype(np.uint16, copy=False)
    return Unscaled(values, stated, tags.get(PHOTOMETRIC) == WHITE_IS_ZERO)


def _only_page(whole: Any) -> tuple[int, Any]:
    listed = list(islice(whole.pages, MOST_THUMBNAILS))
    if not listed:
        raise ValueError("it is cut short")
    pages = [each for each in enumerate(listed) if not (each[1].is_reduced or each[1].is_mask)]
    below = (each for page in listed for each in islice(page.pages or (), MOST_THUMBNAILS))
    pages = pages or list(enumerate(listed))
    if (
        len(pages) > 1
        or len(listed) == MOST_THUMBNAILS
        or pages[0][1].imagedepth > 1
        or any(not (each.is_reduced or each.is_mask) for each in below)
        # ImageJ and MetaMorph keep a whole stack behind one page.
        or (whole.imagej_metadata or {}).get("images", 1) > 1
        or (whole.is_stk and whole.stk_metadata["NumberPlanes"] > 1)
    ):
        raise ValueError(SEVERAL_FRAMES)
    return pages[0]


def _upright(values: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
    return np.flip(values, flips.get(orientation or 1, ()))
