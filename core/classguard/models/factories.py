"""Models built by the user's own code, named as `file.py:function`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from torch import nn

from classguard.errors import InputError, blaming
from classguard.files import existing
from classguard.models.consent import require_consent


def locate(source: str) -> tuple[Path, str]:
    file, _, function = source.rpartition(":")
    if not function.isidentifier():
        raise InputError(f"Name the function that returns the model, as in '{source}:build'.")
    return existing(file, "model file"), function


def build(source: str, trust: bool | None) -> nn.Module:
    """Naming the code is consent to run it, unless `trust` is False: a file did the naming."""
    path, function = locate(source)
    require_consent(path, trust is not False, "Python code that is new to you or has changed")
    # Results go to standard output, so whatever the user's code prints must not.
    with blaming(f"'{path.name}:{function}' failed", "mend it"), redirect_stdout(sys.stderr):
        code = ModuleType(f"classguard_user_{path.stem}")
        code.__file__, sys.modules[code.__name__] = str(path), code
        if str(path.parent) not in sys.path:  # as for a script, its neighbours can be imported
            sys.path.append(str(path.parent))
        # Compiled afresh: cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(code))
        if not callable(factory := getattr(code, function, None)):
            raise InputError(f"'{path.name}' has no function '{function}'; check the name.")
        module = factory if isinstance(factory, nn.Module) else factory()
    if not isinstance(module, nn.Module):
        raise InputError(
            f"'{path.name}:{function}' returned {type(module).__name__}; return a torch.nn.Module."
        )
    return module
