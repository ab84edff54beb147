"""Settings in a TOML file: one key per flag."""

import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from classguard.errors import InputError, suggestion
from classguard.files import read_lines, reading, writing

LARGEST = 10**7  # bytes
PATHS = ("model", "weights", "data", "labels", "class_names", "label_map", "denoiser")


def read_settings(path: Path, names: Collection[str]) -> dict[str, Any]:
    """The values of the keys in `names`. A relative path is relative to the file."""
    text = "".join(read_lines(path, LARGEST)).replace("\N{NO-BREAK SPACE}", " ")
    with reading(path, "TOML", 'write each setting as in eps = "8/255"'):
        content = tomllib.loads(text)
    values = {}
    for key, value in content.items():
        name = key.strip("-").lower().replace("-", "_")
        if name not in names:
            raise InputError(f"'{path.name}' cannot set '{key}'; {suggestion(name, names)}")
        if value != "":
            is_path = name in PATHS and isinstance(value, str)
            values[name] = _within(path.parent, name, value) if is_path else value
    return values


def _within(folder: Path, name: str, source: str) -> str:
    """The source as a path in `folder`, if its file is there."""
    with suppress(OSError):  # text that is too long to be a path
        unsplit = source.rpartition(":")[0] if name == "data" else ""  # FOLDER:SPLIT
        if (folder / file_of(source)).exists() or (
            unsplit and any((folder / unsplit).rglob("*.parquet"))
        ):
            return str(folder / source)
    return source


def file_of(source: str) -> str:
    """A source without the function of file.py:function."""
    return re.sub(r"(?i)(?<=\.py):\w*$", "", source)


def write_settings(path: Path, values: Mapping[str, Any]) -> None:
    given = {name: value for name, value in values.items() if value is not None}
    with writing(path) as scratch:
        scratch.write_text(tomli_w.dumps(given), "utf-8")
