"""Imports that would freeze the window if a worker made them while it is open."""

from contextlib import suppress


def preload() -> None:
    """Each holds the GIL while its extension starts: ml_dtypes, which onnx needs, for 0.4 s."""
    with suppress(ImportError):  # a broken one is reported when a model needs it
        import ml_dtypes  # noqa: F401
        import onnxruntime  # noqa: F401
