"""Catch the images of a class that your classifier must not miss."""

# ruff: noqa: F403, F405  (the names in __all__ are imported on first use)

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from classguard.errors import InputError

if TYPE_CHECKING:
    from classguard.api import *

# onnxruntime reports to Microsoft unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Guard",
    "InputError",
    "Result",
    "Review",
    "RunSettings",
    "bound",
    "certify",
    "check",
    "doctor",
    "open_run",
    "protect",
    "reject",
    "report",
    "resume",
    "resume_training",
    "run",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that `classguard --help` does not wait for it."""
    if name in __all__:
        return getattr(import_module("classguard.api"), name)
    raise AttributeError(f"module 'classguard' has no attribute '{name}'")
