"""Images in .npy and .npz files, read from disk as they are needed."""

import shutil
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from classguard.data.settings import DataSettings
from classguard.data.sources.arrays import ArrayImages
from classguard.errors import UnreadableError, listing
from classguard.files import check_size, existing, reading

LARGEST_NPZ = 200 * 10**9  # bytes, unpacked
LARGEST_IN_MEMORY = 64 * 10**6
LARGEST_LABELS = 10**9
REMEDY = "it may be cut short, or hold object arrays"

# In order of preference; the later ones are Keras's and MedMNIST's.
IMAGES = ("images", "x", "data", "x_test", "test_images", "arr_0")
LABELS = ("labels", "y", "targets", "y_test", "test_labels", "arr_1")


def read_npy(path: Path, settings: DataSettings) -> ArrayImages:
    labels = None
    if settings.labels:
        with reading(file := existing(settings.labels, "label file"), "an .npy file", REMEDY):
            check_size(file, file.stat().st_size, LARGEST_LABELS)
            labels = np.load(file)
    with reading(path, "an .npy file", REMEDY):
        view = _mapped(path.open("rb"))
    return ArrayImages(view, labels, source=str(path), white=settings.white)


def read_npz(path: Path, source: str, white: float | None = None) -> ArrayImages:
    with reading(path, "an .npz file", REMEDY), zipfile.ZipFile(path) as archive:
        members = {each.filename.lower().removesuffix(".npy"): each for each in archive.infolist()}
        check_size(path, sum(each.file_size for each in members.values()), LARGEST_NPZ)

        def load(*names: str) -> NDArray[Any] | None:
            for member in (members[name] for name in names if name in members):
                check_size(path, member.file_size, LARGEST_LABELS)
                with archive.open(member) as file:
                    return np.lib.format.read_array(file)
            return None

        name = next((name for name in IMAGES if name in members), None)
        if name is None:
            raise UnreadableError(
                f"'{path.name}' holds {listing(members, 5)}; it needs an array named 'images'."
            )
        with archive.open(members[name]) as file:
            view = _unpacked(file, members[name].file_size)
        classes = load("classes")
        names = None if classes is None else classes.astype(str).tolist()
        labels, groups = load("labels", LABELS[IMAGES.index(name)], "label"), load("groups")
    return ArrayImages(view, labels, groups, names, source, white)


def _mapped(file: IO[bytes]) -> Callable[[], NDArray[Any]]:
    """Mapped afresh on each call: pages stay in memory for as long as their mapping does."""
    npy, lock = np.lib.format, threading.Lock()
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    )
    shape, fortran, dtype = read_header(file)
    offset = file.tell()
    if dtype.hasobject:
        raise ValueError("it holds Python objects")

    def view() -> NDArray[Any]:
        with lock:  # memmap moves the file's position
            return np.memmap(file, dtype, "r", offset, shape, "F" if fortran else "C")

    weakref.finalize(view, file.close)
    view()  # fails now if the file is cut short
    return view


def _unpacked(file: IO[bytes], size: int) -> Callable[[], NDArray[Any]]:
    if size <= LARGEST_IN_MEMORY:
        array = np.lib.format.read_array(file)
        return lambda: array
    copy = tempfile.TemporaryFile()  # noqa: SIM115  (it has no name, so even a kill removes it)
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return _mapped(copy)
