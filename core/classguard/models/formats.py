"""Telling what kind of model file a file is, by its contents."""

import zipfile
from pathlib import Path
from typing import Literal

from classguard.errors import UnreadableError
from classguard.files import check_size, reading

Format = Literal["safetensors", "pickle", "torchscript", "export", "onnx"]

LARGEST_MODEL = 20 * 10**9  # bytes, unpacked
OTHER_FORMATS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with 'git lfs pull'",
    b"<": "a web page; download the file itself",
    b"\x89HDF": "a Keras or HDF5 file; export the model to ONNX",
    b"\x1f\x8b": "a gzip archive; unpack it first",
    b"\x93NUMPY": "a NumPy array; give it as `data`",
    b"\x89PNG": "an image; give its folder as `data`",
    b"\xff\xd8\xff": "an image; give its folder as `data`",
}


def model_format(path: Path) -> Format:
    with reading(path, "a model"):
        check_size(path, path.stat().st_size, LARGEST_MODEL)
        with path.open("rb") as file:
            start = file.read(64)
        if start[4:10] == b'\0\0\0\0{"':
            return "safetensors"
        if start.startswith(b"PK"):
            return _archive_format(path)
    if start.startswith(b"\x80"):
        return "pickle"
    if start.startswith(b"\x08"):  # field 1 of the protocol buffer, ir_version
        return "onnx"
    known = (what for magic, what in OTHER_FORMATS.items() if start.lstrip().startswith(magic))
    what = next(known, "no kind of model file; give a checkpoint or an exported model")
    raise UnreadableError(f"'{path.name}' is {what}.")


def _archive_format(path: Path) -> Format:
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()), LARGEST_MODEL)
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    if "constants.pkl" in names:
        return "torchscript"
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "export"
    if "data.pkl" in names:
        return "pickle"
    raise UnreadableError(f"'{path.name}' is an archive of something else; give the model's file.")
