"""The real window, set up as `classguard-gui` does it, with nothing remembered."""

import os
import tempfile
import time

import numpy as np
import torch  # noqa: F401  (before Qt)
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from classguard_app.interpreter import share_the_interpreter
from classguard_app.preloading import preload
from classguard_app.window import Window


def open_window(width, height):
    os.environ["XDG_DATA_HOME"] = tempfile.mkdtemp()
    preload()
    application = QApplication.instance() or QApplication([])
    window = Window()
    window.resize(width, height)
    window.show()
    share_the_interpreter(application)
    pause(0.5)
    return window


def wait(condition, tick=1):
    """The seconds until `condition` holds, and the longest gap between ticks of so many ms."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=tick), [time.perf_counter()]
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), condition() and loop.quit()))
    timer.start()
    loop.exec()
    timer.stop()
    return ticks[-1] - ticks[0], np.diff(ticks).max()


def pause(seconds):
    end = time.perf_counter() + seconds
    return wait(lambda: time.perf_counter() > end)
