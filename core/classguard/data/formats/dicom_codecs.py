"""A pydicom plug-in for the JPEG family, through imagecodecs.

Of pydicom's own plug-ins for lossless JPEG, one is under the GPL, and the other lacks 12-bit JPEG
and writes to the terminal.
"""

from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder
from pydicom.pixels.utils import pixel_array

NAME = "classguard"
END = b"\xff\xd9"  # the last marker, in the whole family
SYNTAXES = (
    *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1),
    *(uid.JPEGLSLossless, uid.JPEGLSNearLossless, uid.JPEG2000Lossless, uid.JPEG2000),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
)


def stored_values(data: Dataset) -> NDArray[Any]:
    """The plug-in is named, so that the pixels do not depend on which others are installed."""
    plugin = NAME if data.file_meta.TransferSyntaxUID in SYNTAXES else ""
    return pixel_array(data, decoding_plugin=plugin)


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    syntax, colour = runner.transfer_syntax, runner.samples_per_pixel == 3
    if END not in source.rstrip(b"\0")[-16:]:  # a decoder may make up the rest
        raise ValueError("it is cut short")
    if syntax in uid.JPEG2000TransferSyntaxes:
        values = imagecodecs.jpeg2k_decode(source)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    elif syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(source)
    else:
        space = "RGB" if colour else None  # the same both ways: pydicom converts the colours
        values = imagecodecs.jpeg8_decode(source, colorspace=space, outcolorspace=space)
    planar = colour and values.shape[2] != 3
    if (values.shape[1:] if planar else values.shape[:2]) != (runner.rows, runner.columns):
        raise ValueError("its size is not the header's")
    runner.set_option("planar_configuration", int(planar))
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return values.tobytes()


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(NAME, (__name__, decode_frame.__name__))
