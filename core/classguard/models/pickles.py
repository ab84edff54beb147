"""Reading a PyTorch pickle for its tensors, with every other object in it left inert."""

import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch

MOST_CLASSES = 200


class Inert:
    """Stands in for a class or function that the file names. It keeps nothing and does nothing."""

    def __init__(self, *_arguments: object) -> None: ...

    def __setstate__(self, _state: object) -> None: ...


class InertDict:
    """Stands in for a subclass of dict, which the loader fills only if it is a plain one."""

    def __new__(cls, *_arguments: object) -> Any:
        return OrderedDict()


def read_inert(path: Path) -> object:
    """PyTorch's own restricted loader does the reading; it is only given more stand-ins.

    Raises UnpicklingError if the file cannot be read that way.
    """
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
            stand_ins.append((InertDict if name.lower().endswith("dict") else Inert, name))
