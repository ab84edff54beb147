"""Which code this user has agreed to run. A run file or a settings file cannot consent."""

import hashlib
from contextlib import suppress
from pathlib import Path

from classguard.errors import ConsentError
from classguard.files import file_digest, user_folder


def require_consent(path: Path, given: bool | None, what: str) -> None:
    """Pass if consent is `given` now, or was given before to this file with these contents."""
    identity = f"{path.resolve().as_uri()} {file_digest(path)}"
    mark = user_folder("trusted") / hashlib.sha256(identity.encode()).hexdigest()
    if given:
        with suppress(OSError):  # without the mark, the user is only asked again
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    elif not mark.exists():
        raise ConsentError(
            f"'{path.name}' is {what}, and opening it can run any code; "
            "add `trust=True` if you trust its source."
        )
