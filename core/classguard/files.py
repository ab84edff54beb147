"""Finding, fingerprinting and writing the user's files."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_data_path

from classguard.errors import InputError, blaming, summary


def existing(source: str | Path, what: str) -> Path:
    """The absolute path of a file or folder that must be there."""
    with blaming(f"The {what} '{source}' cannot be reached", "check the path"):
        path = Path(source).expanduser().absolute()
        if not str(source) or not path.exists():
            raise InputError(f"The {what} '{source}' does not exist; check the path.")
    return path


def file_digest(path: Path) -> str:
    with blaming(f"'{path}' cannot be read", "check the path"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def user_folder(name: str) -> Path:
    """A folder of classguard's own among the user's application data."""
    return user_data_path("classguard", appauthor=False) / name


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` on success, so that no half-written file is left."""
    scratch = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            scratch.touch()
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        message = f"'{path}' cannot be written ({summary(error)}); choose another place."
        raise InputError(message) from error
