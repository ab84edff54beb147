"""What holds for an image file of any format."""

import logging
import warnings

MOST_PIXELS = 179 * 10**6  # as in Pillow
SEVERAL_FRAMES = "it holds several pages or frames; save each as a file of its own"
DECODERS = ("PIL", "pydicom", "tifffile", "imagecodecs")
_MODULES = rf"({'|'.join(DECODERS)}|classguard\.data\.formats\.(dicom|tiff))\b"


def check_pixels(count: int) -> None:
    if count > MOST_PIXELS:
        raise ValueError(f"it is past the limit of {MOST_PIXELS // 10**6} million pixels")


def silence_decoders() -> None:
    """They remark on untidy files, and quote their tags. A file that they cannot read still fails.

    `warnings.catch_warnings` is not safe between threads, so the filter stays.
    """
    if not any(getattr(each[3], "pattern", None) == _MODULES for each in warnings.filters):
        warnings.filterwarnings("ignore", module=_MODULES)
        for logger in map(logging.getLogger, DECODERS):
            logger.propagate = False
            logger.handlers = logger.handlers or [logging.NullHandler()]
