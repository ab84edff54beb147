"""Settings in a TOML file: one key per flag."""

import tomllib
from collections.abc import Collection, Mapping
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
        if name in PATHS and isinstance(value, str):
            nearby = path.parent / value
            value = str(nearby) if (path.parent / value.partition(":")[0]).exists() else value
        if value != "":
            values[name] = value
    return values


def write_settings(path: Path, values: Mapping[str, Any]) -> None:
    given = {name: value for name, value in values.items() if value is not None}
    with writing(path) as scratch:
        scratch.write_text(tomli_w.dumps(given), "utf-8")
