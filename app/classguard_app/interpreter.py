"""Interpreter settings that keep the GUI thread responsive, and free Qt objects only there."""

import gc
import sys

from PySide6.QtCore import QObject, QTimer

LARGE_IMPORT = 50  # modules


def share_the_interpreter(owner: QObject) -> None:
    """Collect garbage from a timer of `owner`, since a worker thread must not free Qt objects."""
    sys.setswitchinterval(0.0005)  # drawing waits this long for the GIL, hundreds of times a frame
    gc.disable()
    modules = 0

    def collect() -> None:
        """Freezing what the imports made keeps each collection to a few milliseconds."""
        nonlocal modules
        if len(sys.modules) > modules + LARGE_IMPORT:
            modules = len(sys.modules)
            gc.freeze()
        else:
            gc.collect()

    collector = QTimer(owner, interval=1000)
    collector.timeout.connect(collect)
    collector.start()
