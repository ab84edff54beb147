"""Keeping this machine's paths, and on request its file names, out of a report."""

import re
from pathlib import PureWindowsPath

from classguard.runs.info import RunInfo
from classguard.settings_file import PATHS

ABSOLUTE = re.compile(r"(?<![\w./:])(?:~?/|[A-Za-z]:[\\/]|\\\\)(?:[^\\/\n]*[^\\/\s][\\/])+")
"""The folders of an absolute path inside a text."""


def file_name(path: str) -> str:
    """A relative path stays as it is."""
    absolute = path.startswith(("/", "~")) or PureWindowsPath(path).is_absolute()
    return PureWindowsPath(path).name if absolute else path


def without_folders(text: str) -> str:
    return ABSOLUTE.sub("", text)


def public(info: RunInfo, names: bool) -> RunInfo:
    """The same run, as a report may describe it."""
    sources = {
        name: value for name in PATHS if isinstance(value := getattr(info.settings, name), str)
    }
    changes = {name: file_name(value) if names else name.upper() for name, value in sources.items()}
    hidden = {
        "model_name": "the model",
        "data_name": "the data",
        "denoiser_name": info.denoiser_name and "unnamed",
    }
    return info.model_copy(
        update={
            "settings": info.settings.model_copy(update=changes),
            "notes": (),
            **({} if names else hidden),
        }
    )
