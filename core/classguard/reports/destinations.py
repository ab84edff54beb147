"""Which files a report or an export may replace."""

import mmap
import re
from collections.abc import Callable
from pathlib import Path

from classguard.errors import InputError
from classguard.files import reading
from classguard.runs.settings import RunSettings
from classguard.runs.store.schema import is_run_file
from classguard.settings_file import PATHS, file_of

Recogniser = Callable[[Path], bool]
"""Whether a file is an earlier output of the kind that is about to be written."""


def refuse_to_replace(destination: str | Path, settings: RunSettings) -> None:
    """Refuse a destination that is a run, or a file that this run was made from."""
    path = Path(destination).expanduser().resolve()
    named = (getattr(settings, name) for name in PATHS)
    sources = {Path(file_of(each)).resolve() for each in named if isinstance(each, str)}
    if is_run_file(path) or path in sources:
        raise InputError(f"'{path.name}' is a run or one of its sources; choose another name.")


def check_replaceable(path: Path, is_earlier_output: Recogniser, overwrite: bool) -> None:
    """Only an earlier output or an empty file is replaced unasked, and a run never is."""
    if is_run_file(path):
        raise InputError(f"'{path.name}' is a run; choose another name.")
    with reading(path, "an earlier output", "choose another name"):
        if not path.exists():
            return
        if not path.is_file():
            raise InputError(f"'{path.name}' exists and is not a file; choose another name.")
        if not (overwrite or path.stat().st_size == 0 or is_earlier_output(path)):
            raise InputError(
                f"'{path.name}' exists and is not an earlier output of this kind; choose another "
                "name, or add `overwrite=True`."
            )


def holding(pattern: bytes) -> Recogniser:
    """Recognises the files in which this regular expression is found."""

    def holds(path: Path) -> bool:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return re.search(pattern, data) is not None

    return holds
