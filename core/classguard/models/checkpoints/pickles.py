"""Reading a PyTorch pickle for its tensors, with every other object in it left inert."""

import pickle
import re
from collections import OrderedDict
from io import BufferedReader
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

MOST_CLASSES = 200
STORAGES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class Inert:
    """Stands in for a class or function that the file names. It keeps nothing and does nothing."""

    def __init__(self, *_arguments: object) -> None: ...

    def __setstate__(self, _state: object) -> None: ...


class InertDict:
    """Stands in for a subclass of dict, which the loader fills only if it is a plain one."""

    def __new__(cls, *_arguments: object) -> Any:
        return OrderedDict()


def read_inert(path: Path) -> object:
    """PyTorch's own restricted loader reads a zip file; it is only given more stand-ins.

    Raises UnpicklingError if the file cannot be read without running its code.
    """
    with path.open("rb") as file:
        if file.peek(2)[:2] != b"PK":
            return _read_unzipped(file, path.stat().st_size)
    stand_ins: list[Any] = []
    while True:
        try:
            with torch.serialization.safe_globals(stand_ins), path.open("rb") as file:
                return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            refused = re.search(r"GLOBAL (\S+) was not an allowed global", str(error))
            if refused is None or len(stand_ins) == MOST_CLASSES:
                raise
            name = refused[1] if "." in refused[1] else f"builtins.{refused[1]}"
            stand_ins.append((_stand_in(name), name))


def _stand_in(name: str) -> type:
    return InertDict if name.lower().endswith("dict") else Inert


def _read_unzipped(file: BufferedReader, size: int) -> object:
    """The format before PyTorch 1.6, which its restricted loader no longer takes.

    It is five pickles, of which the fourth is the content, and then each storage's bytes.
    """
    storages: dict[str, Tensor] = {}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == ("collections", "OrderedDict"):
                return OrderedDict
            if module.startswith("torch") and name in STORAGES:
                return STORAGES[name]
            if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
                return lambda data, start, shape, stride, *_: data.as_strided(shape, stride, start)
            if module == "torch._utils" and name == "_rebuild_parameter":
                return lambda tensor, *_: tensor
            return type(name, (_stand_in(name),), {})  # a new one, which the file may alter

        def persistent_load(self, saved: Any) -> Any:
            nonlocal size
            if saved[0] != "storage":
                return saved[1]  # the class of a module
            _, dtype, key, _, count, view = saved
            if view is not None or not isinstance(dtype, torch.dtype):
                raise pickle.UnpicklingError("it has a storage of an unusual kind")
            if key not in storages:
                if (size := size - count * dtype.itemsize) < 0:
                    raise EOFError("its tensors are larger than the file")
                storages[key] = torch.zeros(count, dtype=dtype)
            return storages[key]

    try:
        if Unpickler(file).load() != torch.serialization.MAGIC_NUMBER:
            raise ValueError("it was not written by torch.save")
        _, _, content, keys = (Unpickler(file, encoding="latin1").load() for _ in range(4))
    except (pickle.UnpicklingError, AttributeError, TypeError) as error:
        raise (pickle.UnpicklingError if file.peek(1) else EOFError)(str(error)) from error
    if set(keys) != storages.keys():
        raise ValueError("it lacks some of its tensors")
    for key in keys:
        data = storages[key].view(torch.uint8).numpy()
        if len(file.read(8)) + file.readinto(data.data) != 8 + len(data):  # 8: its length
            raise EOFError("it ends inside a tensor")
    return content
