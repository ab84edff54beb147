"""A DICOM file's pixels as a viewer shows them (PS3.4 N.2), and its patient.

No value of a tag leaves this module, so pydicom's own messages are never passed on.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from classguard.data.formats.image_limits import SEVERAL_FRAMES, check_pixels, silence_decoders
from classguard.data.imageset import Pixels
from classguard.data.scaling import Unscaled, Window, scaled

SUFFIXES = (".dcm", ".dicom", ".ima")
GREY = ("MONOCHROME1", "MONOCHROME2")
COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT", "PALETTE COLOR")
ISSUER = 0x00100021  # the tag that follows the patient's ID


def is_dicom(file: IO[bytes]) -> bool:
    """Older files have no preamble, and start with a tag of group 2 or 8."""
    file.seek(0)
    start = file.read(132)
    if start[128:] == b"DICM":
        return True
    return start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0" and len(start) == 132


def patient_of(file: IO[bytes]) -> tuple[str, str] | None:
    """Reads the header only as far as the patient."""
    from pydicom.filereader import read_partial

    silence_decoders()
    file.seek(0)
    with _failing_as("its DICOM header is damaged"):
        data = read_partial(
            file,  # type: ignore[arg-type]
            lambda tag, *_: tag > ISSUER,
            force=True,
        )
        patient = str(data.get("PatientID") or "").strip()
        return (patient, str(data.get("IssuerOfPatientID") or "")) if patient else None


def lacks_window(file: IO[bytes]) -> bool:
    """Whether it is grey of more than 12 bits, with no table or window to show it by."""
    data = _header(file)
    with _failing_as("its DICOM header is damaged"):
        voi = _module(data, "FrameVOILUTSequence")
        tables = voi.get("VOILUTSequence") or data.get("ModalityLUTSequence")
        deep = data.PhotometricInterpretation in GREY and data.BitsStored > 12
        return deep and not tables and not _own_window(voi)


def read_dicom(file: IO[bytes], window: Window | None) -> Pixels | Unscaled:
    from pydicom.pixels.processing import apply_color_lut

    from classguard.data.formats.dicom_codecs import stored_values

    data = _header(file)
    with _failing_as("it is a DICOM file that holds no image"):
        size, frames = (int(data.Rows), int(data.Columns)), int(data.get("NumberOfFrames") or 1)
        kind = str(data.PhotometricInterpretation).strip().upper()
    if frames > 1:
        raise ValueError(SEVERAL_FRAMES)
    check_pixels(size[0] * size[1])
    if kind not in GREY + COLOUR:
        raise ValueError("its colour space cannot be read; convert it to RGB")
    with _failing_as("its DICOM pixels are damaged, or in a compression that cannot be read"):
        values = stored_values(_header(file, whole=True))
    if values.ndim > (3 if data.get("SamplesPerPixel") == 3 else 2):  # frames that it did not count
        raise ValueError(SEVERAL_FRAMES)
    with _failing_as("its DICOM look-up table or window is damaged"):
        if kind in GREY:
            inverted = kind == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE"
            return _grey(values.reshape(*size, 1), data, window, inverted)
        bits = data.BitsStored
        if kind == "PALETTE COLOR":
            values = apply_color_lut(values, data)[..., :3]
            # Some tables of 8-bit entries keep them in the high byte.
            bits = 16 if values.max() > 255 else data.RedPaletteColorLookupTableDescriptor[2]
        return scaled(values.reshape(*size, 3), 2**bits - 1)


@contextmanager
def _failing_as(reason: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        raise ValueError(reason) from None


def _header(file: IO[bytes], whole: bool = False) -> Any:
    from pydicom import dcmread, uid

    silence_decoders()
    file.seek(0)
    with _failing_as("its DICOM header is damaged"):
        data = dcmread(file, stop_before_pixels=not whole, force=True)
        if not data.file_meta.get("TransferSyntaxUID"):
            implicit = data.original_encoding[0]
            syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            data.file_meta.TransferSyntaxUID = syntax
    return data


def _grey(values: NDArray[Any], data: Any, window: Window | None, inverted: bool) -> Unscaled:
    """A large image is looked up in a table of what `_shown` makes of each possible value."""
    possible = 256**values.itemsize
    if values.dtype.kind == "f" or values.size <= possible:
        return _shown(values, data, window, inverted)
    places = values.view(f"u{values.itemsize}")
    every = np.arange(possible, dtype=places.dtype).view(values.dtype)
    table = _shown(every, data, window, inverted)
    shown = values if table.values is every else table.values.astype(np.float32)[places]
    return replace(table, values=shown)


def _shown(values: NDArray[Any], data: Any, window: Window | None, inverted: bool) -> Unscaled:
    """The modality's table or rescaling, and then the first table or window of interest."""
    modality = _module(data, "PixelValueTransformationSequence")
    voi = _module(data, "FrameVOILUTSequence")
    top, slope, intercept = None, 1.0, 0.0
    if tables := modality.get("ModalityLUTSequence"):
        values, top = _looked_up(values, tables[0], data)
    else:
        slope = float(modality.get("RescaleSlope") or 1)
        intercept = float(modality.get("RescaleIntercept") or 0)
    if not window and (tables := voi.get("VOILUTSequence")):
        values, top = _looked_up(values * slope + intercept, tables[0], data)
    elif chosen := window or _own_window(voi):
        function = "LINEAR" if window else voi.get("VOILUTFunction") or "LINEAR"
        values, top = _windowed(values * slope + intercept, chosen, function), 1
    else:
        inverted ^= slope < 0
        if top is None and values.dtype.kind != "f":
            if values.dtype.kind == "u":
                return Unscaled(values, 2**data.BitsStored - 1, inverted)
            values, top = values + 2.0 ** (data.BitsStored - 1), 2**data.BitsStored - 1
    return Unscaled(values / top, 1, inverted) if top else Unscaled(values, None, inverted)


def _module(data: Any, name: str) -> Any:
    """Enhanced files keep a frame's rescaling and window in functional groups."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if data.get(groups) and (items := data.get(groups)[0].get(name)):
            return items[0]
    return data


def _own_window(voi: Any) -> Window | None:
    if None in (both := (voi.get("WindowCenter"), voi.get("WindowWidth"))):
        return None
    centre, width = (float(np.ravel(each)[0]) for each in both)
    return (centre, width) if width > 0 else None


def _windowed(values: NDArray[Any], window: Window, function: str) -> NDArray[Any]:
    """pydicom maps a window to the range of the stored bits, so one bit gives [0, 1]."""
    from pydicom import Dataset
    from pydicom.pixels.processing import apply_windowing

    unit = Dataset()
    unit.PhotometricInterpretation, unit.BitsStored, unit.PixelRepresentation = GREY[1], 1, 0
    unit.WindowCenter, unit.WindowWidth = window
    unit.VOILUTFunction = "LINEAR_EXACT" if function == "LINEAR" and window[1] < 1 else function
    with np.errstate(over="ignore"):  # a sigmoid's far tail
        return apply_windowing(values, unit)


def _looked_up(values: NDArray[Any], item: Any, data: Any) -> tuple[NDArray[Any], int]:
    """The table's entries for the values, and its white (PS3.3 C.11.1.1).

    pydicom's own look-up wraps round where an index does not fit the type of the entries.
    """
    count, first, bits = item.LUTDescriptor
    count, table = count or 2**16, item.LUTData
    if isinstance(table, bytes):
        word = "<u2" if data.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        table = np.frombuffer(table, word if len(table) >= 2 * count else "u1")
    places = np.clip(values - float(first), 0, count - 1).round().astype(np.intp)
    return np.atleast_1d(table)[places], 2**bits - 1
